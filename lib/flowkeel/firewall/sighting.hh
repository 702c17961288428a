// What a policy can ask about a packet, or about the first packet of a connection.
#pragma once

#include <flowkeel/firewall/connection.hh>
#include <flowkeel/firewall/messages.hh>
#include <flowkeel/firewall/regime.hh>
#include <flowkeel/functions/function.hh>

namespace flowkeel::firewall {

template <class Key>
struct Sighting {
  static constexpr bool kIpv6 = std::is_same_v<Key, FlowKey6>;

  const Regime& regime;
  const Work& work;
  Direction direction;
  Message message;

  const BasicFlow<Key>& flow() const { return work.flow_of<Key>(); }
  size_t length() const { return kIpv6 ? ip6::length(work.ip) : ip::length(work.ip); }
  Segment segment() const { return Segment({work.ip + flow().transport, work.ip + length()}); }

  void describe(policy::Facts& facts, policy::Standing standing, policy::Way way) const {
    using Address = typename Key::Address;
    const uint8_t* header = work.ip;
    auto& of = facts.of;
    if (message.role <= Role::kDatagram) {
      describe_key(facts, flow().key, direction);
    } else {
      // An error's key is that of the packet which it quotes.
      const uint8_t* source = header + (kIpv6 ? ip6::kSource : ip::kSource);
      describe_key(
          facts, Key::of(load<Address>(source), {}, load<Address>(source + sizeof(Address)), {}, Key::kIcmp),
          direction);
    }
    bool is_icmp = of[policy::kProtocol] == ip::kIcmp || of[policy::kProtocol] == ip6::kIcmp;
    bool typed = is_icmp && length() >= flow().transport + size_t{2};
    of[policy::kIcmpType] = typed ? load<Be16>(header + flow().transport).value() : 0;
    of[policy::kFlags] = message.role == Role::kSegment ? flow().tcp_flags : 0;
    of[policy::kState] = standing;
    of[policy::kWay] = way;
    of[policy::kLength] = length();
    of[policy::kTtl] = header[kIpv6 ? ip6::kHopLimit : ip::kTtl];
    of[policy::kDscp] = kIpv6 ? load<Be16>(header).value() >> 6 & 63 : header[1] >> 2;
    of[policy::kNextHeader] = kIpv6 ? header[ip6::kNextHeader] : 0;
  }

  // Of the packet that opened this one's connection.
  policy::Facts first_packet(const Course& course) const {
    const Opening& opening = course.opening;
    policy::Facts facts;
    describe_key(facts, oriented(oriented(flow().key, direction), course.origin()), course.origin());
    auto& of = facts.of;
    of[policy::kFlags] = opening.detail;
    of[policy::kIcmpType] = opening.detail << 8;
    of[policy::kLength] = opening.length;
    of[policy::kTtl] = opening.ttl;
    of[policy::kDscp] = opening.dscp;
    of[policy::kNextHeader] = opening.next_header;
    return facts;
  }

  static Opening opening_of(const policy::Facts& facts) {
    const auto& of = facts.of;
    return {static_cast<uint16_t>(std::min<uint32_t>(of[policy::kLength], UINT16_MAX)),
            static_cast<uint8_t>(of[policy::kTtl]), static_cast<uint8_t>(of[policy::kDscp]),
            static_cast<uint8_t>(of[policy::kFlags] | of[policy::kIcmpType] >> 8),
            static_cast<uint8_t>(of[policy::kNextHeader])};
  }

 private:
  void describe_key(policy::Facts& facts, const Key& key, Direction way) const {
    auto& of = facts.of;
    if constexpr (kIpv6) {
      of[policy::kSource] = regime.program.classifier(true).rank(key.source().value());
      of[policy::kDestination] = regime.program.classifier(true).rank(key.destination().value());
    } else {
      of[policy::kSource] = key.source().value();
      of[policy::kDestination] = key.destination().value();
    }
    of[policy::kVersion] = kIpv6 ? 1 : 0;
    of[policy::kProtocol] = key.protocol();
    of[policy::kSourcePort] = key.source_port().value();
    of[policy::kDestinationPort] = key.destination_port().value();
    of[policy::kDirection] = index(way);
    uint32_t tag = flow().key.rest >> kVlansAt & 0xfff;
    of[policy::kVlan] = tag != 0 ? tag : regime.settings.vlans[index(way)];
  }
};

}  // namespace flowkeel::firewall
