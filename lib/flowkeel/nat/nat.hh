// A NAT for both IP versions, in one shard.
#pragma once

#include <flowkeel/edge/datagrams.hh>
#include <flowkeel/nat/translator.hh>
#include <flowkeel/net/address6.hh>

namespace flowkeel::nat {

class Nat {
 public:
  // The packets of a version that has none pass as they are.
  std::optional<Translator<FlowKey>> four;
  std::optional<Translator<FlowKey6>> six;
  // So do IPv6 packets whose inside or public address is beyond this.
  Prefix6 scope6;

  // Calls visit(translator) for each that there is.
  template <class Visit>
  void for_each(Visit visit) {
    if (four) visit(*four);
    if (six) visit(*six);
  }

  void process(unsigned side, std::span<Work> batch);
  // The ICMP error for a packet from the inside that found no room (RFC 5508, REQ-8). Empty for any other, and beyond
  // kRejectionsPerSecond.
  edge::Datagram rejection_of(const Work& work);

 private:
  static constexpr unsigned kRejectionsPerSecond = 100;

  void process6(unsigned side, std::span<Work> batch);

  Millis second_ = 0;
  unsigned rejections_ = 0;  // in that second; soft
};

}  // namespace flowkeel::nat
