// What a gateway remembers of a flow. Names can always be worked out again, so this is a cache, but for two things.
// After a rule update it pins a connection to the names that the provider knows it by. And it ends the connection
// if the rules admitted it once and no longer do.
#pragma once

#include <flowkeel/privacy/gateway/format.hh>
#include <flowkeel/privacy/gateway/setup.hh>

namespace flowkeel::privacy {

// A packet of the flow. A pin's key and names are those of an outbound packet.
struct Sighting {
  const Setup& setup;
  uint32_t generation;  // of the setup
  uint32_t now;
  const Clear& clear;
  const FlowKey6& key;
  Direction direction;
};

inline FlowKey6 turned(const FlowKey6& key, Direction direction) {
  return direction == Direction::kForward ? key : key.reversed();
}

// Names are a key with addresses and ports, and no protocol.
FlowKey6 labels_for(const Setup& setup, const FlowKey6& key);
// Gives suffixes to addresses that have their labels.
FlowKey6 names_for(const Setup& setup, const Namer& namer, const FlowKey6& key, const FlowKey6& labelled);

class Pin {
 public:
  // For a packet that is to be sealed. Afterwards names() are its names.
  void send(const Sighting& sighting, const Namer& namer) {
    if (!is_routine(sighting) || !sent_[index(sighting.direction)] || sent_at_ != sighting.now) [[unlikely]]
      revise(sighting, namer);
  }
  // For one that came from the provider, with names that are genuine.
  void hear(const Sighting& sighting, const FlowKey6& names) {
    if (!is_routine(sighting) || !heard_[index(sighting.direction)] || heard_at_ != sighting.now ||
        !is_called(names)) [[unlikely]]
      learn(sighting, names);
  }
  // For a flow that only the provider's firewall sees as such.
  void overhear(const Sighting& sighting) { follow(sighting, heard_); }

  FlowKey6 names() const { return {load<std::array<Ipv6, 2>>(addresses_.data()), ports_}; }
  bool is_called(const FlowKey6& names) const {
    return ports_ == names.ports() && same_addresses(this->names(), names);
  }
  bool sent_at(uint32_t now) const { return sent_at_ == now; }
  bool holds_port(uint32_t now) const { return heard_[0] && static_cast<int32_t>(expiry_ - now) > 0; }
  bool ended() const { return ended_; }
  uint32_t expiry() const { return expiry_; }

 private:
  bool is_routine(const Sighting& sighting) const {
    return generation_ == sighting.generation && !ended_ &&
           (sighting.clear.flow.tcp_flags & (tcp::kSyn | tcp::kFin | tcp::kRst)) == 0;
  }
  bool answered() const { return (sent_[0] || heard_[0]) && (sent_[1] || heard_[1]); }
  bool is_begun_anew(const Sighting& sighting) const;
  void revise(const Sighting& sighting, const Namer& namer);
  void learn(const Sighting& sighting, const FlowKey6& names);
  void follow(const Sighting& sighting, std::array<bool, 2>& seen);
  void call(const FlowKey6& names);
  void doubt_names() {
    current_ = false;
    sent_at_ = 0;
  }

  std::array<uint8_t, 2 * sizeof(Ipv6)> addresses_{};
  uint32_t ports_ = 0;
  uint32_t generation_ = 0;  // none at first
  uint32_t sent_at_ = 0;
  uint32_t heard_at_ = 0;
  uint32_t expiry_ = 0;
  std::array<bool, 2> sent_{};  // by direction
  std::array<bool, 2> heard_{};
  Direction origin_ = Direction::kForward;
  uint8_t ttl_ = 0;  // of the first packet
  uint8_t dscp_ = 0;
  uint8_t unheard_ = 0;   // seconds in which packets were sent, since one was heard
  bool current_ = false;  // the names have this generation's labels
  bool admitted_ = false;
  bool ended_ = false;
  bool closed_ = false;
};

}  // namespace flowkeel::privacy
