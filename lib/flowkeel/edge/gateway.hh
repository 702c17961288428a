// One side of a chain, as the hosts there see it: a router interface whose addresses move between servers.
#pragma once

#include <flowkeel/edge/datagrams.hh>
#include <flowkeel/edge/neighbours.hh>

namespace flowkeel::edge {

class Gateway {
 public:
  using Clock = Neighbours::Clock;

  struct Route {
    Prefix prefix;
    Ipv4 next_hop;  // zero: on this link
  };

  struct Settings {
    std::vector<Prefix> addresses;
    std::vector<Route> routes;
    Mac ether{};     // virtual
    Mac physical{};  // data is sent from it, so a deposed node's last packets cannot attract the virtual one
    uint16_t mtu = 1500;
    uint16_t vlan = 0;
  };

  class Host {
   public:
    virtual ~Host() = default;
    virtual void send_frame(Bytes frame) = 0;
    // Whether this node may speak for the virtual addresses at this moment.
    virtual bool active() = 0;
    virtual Clock now() = 0;
  };

  Gateway(Settings settings, Host& host);

  // The other side's MTU. A packet that will not fit there is refused here, before a NAT changes it.
  uint16_t onward_mtu = UINT16_MAX;
  // Whether packets for the virtual addresses, pings apart, enter the chain. A NAT's replies must.
  bool passes_own = true;

  size_t header_size() const { return settings_.vlan == 0 ? ether::kSize : ether::kTaggedSize; }

  // Returns the length of the IP packet, at header_size(), that should enter the chain; 0 if there is none.
  size_t receive(std::span<uint8_t> frame);
  // True if the packet should be sent with the header_size() bytes at `header` before it. Otherwise it has
  // been copied to be sent later or in pieces, or dropped.
  bool prepare(Bytes packet, uint8_t* header);

  // This node has just taken the addresses.
  void take_over();
  // Every kTick milliseconds.
  static constexpr Clock kTick = 20;
  void tick();

  const Settings& settings() const { return settings_; }
  size_t neighbours() const { return neighbours_.size(); }

  DropCounters drops;

 private:
  Drop check(std::span<uint8_t>& packet, bool& answered);
  bool is_own(Ipv4 address) const;
  Ipv4 own_address_for(Ipv4 other) const;
  std::optional<Ipv4> next_hop(Ipv4 destination) const;
  void receive_arp(Bytes message, bool to_us);
  void send_arp(uint16_t operation, Ipv4 own, const Mac& to, Ipv4 target);
  void ask(Ipv4 address);
  void announce();
  void send(Bytes packet);
  void refuse(Bytes packet, uint8_t type, uint8_t code, uint16_t mtu);
  void write_header(uint8_t* header, const Mac& to, const Mac& from, Be16 type) const;

  Settings settings_;
  Host& host_;
  Neighbours neighbours_;
  Clock announce_at_ = 0;
  Clock announce_gap_ = kTick;
  unsigned errors_allowed_;
};

}  // namespace flowkeel::edge
