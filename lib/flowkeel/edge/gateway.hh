// One side of a chain, as the hosts there see it: a router interface whose addresses move between servers.
#pragma once

#include <flowkeel/edge/neighbours.hh>
#include <flowkeel/edge/reassembler.hh>
#include <flowkeel/edge/subnets.hh>

namespace flowkeel::edge {

class Gateway {
 public:
  using Clock = Neighbours<Ipv4>::Clock;

  struct Settings {
    // A version with no address is not spoken. IPv6 also gets a link-local address, made from `ether`.
    Subnets<Ipv4> ipv4;
    Subnets<Ipv6> ipv6;
    Mac ether{};     // virtual
    Mac physical{};  // data is sent from it, so a deposed node's last packets cannot attract the virtual one
    uint16_t mtu = 1500;
    uint16_t vlan = 0;
    bool reassembles = false;
  };

  class Host {
   public:
    virtual ~Host() = default;
    virtual void send_frame(Bytes frame) = 0;
    // An IP packet that was to leave should enter the chain again.
    virtual void turn_back(Bytes packet) = 0;
    // Whether this node may speak for the virtual addresses at this moment.
    virtual bool active() = 0;
    virtual Clock now() = 0;
  };

  Gateway(Settings settings, Host& host);

  // The other side's MTU. A packet that will not fit there is refused here, before a NAT changes it.
  uint16_t onward_mtu = UINT16_MAX;
  // Whether packets for the virtual addresses, pings apart, enter the chain. A NAT's replies must.
  bool passes_own = true;
  // Whether the virtual addresses count as hairpins.
  bool turns_own = false;

  size_t header_size() const { return settings_.vlan == 0 ? ether::kSize : ether::kTaggedSize; }

  // Returns the IP packet that should enter the chain, if there is one. It lies in `frame`, at header_size(), unless
  // it was reassembled; then it is valid until the next call.
  Bytes receive(std::span<uint8_t> frame);
  // True if the packet should be sent with the header_size() bytes at `header` before it. Otherwise it has
  // been copied to be sent later or in pieces, or turned back, or dropped.
  bool prepare(Bytes packet, uint8_t* header);

  // This node has just taken the addresses.
  void take_over();
  // Every kTick milliseconds.
  static constexpr Clock kTick = 20;
  void tick();

  const Settings& settings() const { return settings_; }
  size_t neighbours() const { return neighbours4_.size() + neighbours6_.size(); }
  size_t incomplete_datagrams() const { return reassembler_.datagrams(); }

  DropCounters drops;

 private:
  static constexpr size_t kShortestFrame = 60;

  template <class Address, class Four, class Six>
  static auto& choose(Four& four, Six& six) {
    if constexpr (std::is_same_v<Address, Ipv4>) {
      return four;
    } else {
      return six;
    }
  }
  template <class Address>
  const Subnets<Address>& subnets() const {
    return choose<Address>(settings_.ipv4, settings_.ipv6);
  }
  template <class Address>
  Neighbours<Address>& cache() {
    return choose<Address>(neighbours4_, neighbours6_);
  }

  // gateway.cc: what both versions' neighbours and timers share.
  void write_header(uint8_t* header, const Mac& to, const Mac& from, Be16 type) const;
  void send_as_virtual(const Mac& to, Be16 type, Bytes body);
  template <class Address>
  void learn(const Address& address, const Mac& mac, bool asked_us);
  template <class Address>
  void resolve_sender(const Address& address);
  template <class Address>
  void age();
  void announce();

  // gateway_input.cc: from the wire into the chain.
  template <class Address>
  Bytes admit(std::span<uint8_t> packet);
  template <class Address>
  Bytes forward(std::span<uint8_t> packet, bool in_one_piece);
  template <class Address>
  Bytes reassemble(Bytes fragment);
  template <class Address>
  bool may_end_here(Bytes packet) const;
  template <class Address>
  bool answer_ping(Bytes packet);
  template <class Address>
  bool may_go_on(Bytes packet, bool in_one_piece);
  template <class Address>
  void refuse(Bytes packet, uint8_t type, uint8_t code, uint16_t mtu);
  void enter_again(Bytes packet);
  Bytes dropped(Drop reason);

  // gateway_output.cc: from the chain onto the wire.
  template <class Address>
  bool route(Bytes packet, uint8_t* header);
  template <class Address>
  void send_later(Bytes packet);
  template <class Address>
  void send_long(Bytes packet);
  template <class Address>
  bool turned_back(Bytes packet);
  void send(Bytes packet);

  // gateway_arp.cc
  void receive_arp(Bytes message, bool to_us);
  void send_arp(uint16_t operation, Ipv4 own, const Mac& to, Ipv4 target);
  void ask(Ipv4 address);
  void announce(Ipv4 own);

  // gateway_ndp.cc: Neighbor Discovery, and the multicast groups that it needs.
  bool receive_discovery(Bytes packet, const Mac& from);
  void on_solicitation(Bytes packet, Bytes message, const Mac& from);
  void on_advertisement(Bytes packet, Bytes message);
  void on_listener_query(Bytes packet, Bytes message);
  void send_discovery(uint8_t type, uint8_t flags, const Ipv6& target, const Ipv6& source,
                      const Ipv6& destination, const Mac& to);
  void ask(const Ipv6& address);
  void announce(const Ipv6& own);
  void report_groups();

  Settings settings_;
  Host& host_;
  Neighbours<Ipv4> neighbours4_;
  Neighbours<Ipv6> neighbours6_;
  Reassembler reassembler_{drops};
  Datagram reassembled_;
  uint32_t next_identification_;
  Clock announce_at_ = 0;
  unsigned announcements_ = 0;
  unsigned errors_allowed_;
  bool report_due_ = false;
  Clock old_querier_until_ = 0;
};

}  // namespace flowkeel::edge
