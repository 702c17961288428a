// Ethernet headers, for a firewall that stands in a wire.
#pragma once

#include <flowkeel/firewall/connection.hh>

namespace flowkeel::firewall {

struct Frame {
  // Nothing in `bytes` is trusted.
  explicit Frame(Bytes bytes) : drop(read(bytes)) {}

  // The same header with its addresses swapped.
  static std::vector<uint8_t> reply_to(Bytes header) {
    std::vector<uint8_t> reply(header.begin(), header.end());
    std::rotate(reply.data(), &reply[ether::kSource], &reply[ether::kType]);
    return reply;
  }

  size_t size = ether::kSize;  // of the header, with its tags
  size_t ip_header_size = 0;
  Vlans vlans = 0;
  bool is_arp = false;
  Drop drop;

 private:
  Drop read(Bytes bytes) {
    constexpr Be16 kServiceTag = Be16::of(0x88a8), kOldServiceTag = Be16::of(0x9100);
    Be16 type;
    for (unsigned tags = 0;; tags++, size += 4) {
      if (bytes.size() < size + ip::kSize) return Drop::kTruncated;
      type = load<Be16>(&bytes[size - 2]);
      if (type != ether::kVlan && type != kServiceTag && type != kOldServiceTag) break;
      if (tags == 2) return Drop::kUnsupported;
      // A tag for VLAN 0 carries only a priority, and must not hide the next from the rules.
      vlans |= (load<Be16>(&bytes[size]).value() & 0xfff) << (vlans == 0 ? 0 : 12);
    }
    is_arp = type == ether::kArp;
    if (is_arp) return Drop::kNone;
    if (type != ether::kIpv4 && type != ether::kIpv6) return Drop::kUnsupported;
    Bytes packet = bytes.subspan(size);
    if (is_ipv6(packet) != (type == ether::kIpv6)) return Drop::kMalformed;
    ip_header_size = is_ipv6(packet) ? ip6::kSize : ip::header_size(packet.data());
    return check_ip_lengths(packet);
  }
};

}  // namespace flowkeel::firewall
