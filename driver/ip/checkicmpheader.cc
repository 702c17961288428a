/*
=c
CheckICMPHeader([keywords])

=s icmp
checks the ICMP header

=d
For each packet, whose IP header must be marked, checks that it is ICMP, that the message is all there with a
length that suits its type, and the checksum. A bad packet is counted, and leaves by output 1 or is freed. The
first is reported. Fragments are seldom found good: put IPReassembler first.

Keywords:

  CHECKSUM  Check the checksum. Default true.
  VERBOSE   Report every bad packet. Default false.
  DETAILS   Has no effect: drops are always counted by reason.

=h drops r
Bad packets.

=h drop_details r
A line for each reason, with its count.

=e
  Idle -> CheckIPHeader -> IPClassifier(icmp) -> CheckICMPHeader -> Discard;
*/
#include "driver/ip/datagram.hh"
#include "driver/ip/header_check.hh"

namespace flowkeel::driver {
namespace {

class CheckICMPHeader final : public HeaderCheck {
 public:
  CheckICMPHeader() : HeaderCheck("ICMP", {"not ICMP", "bad packet length", "bad ICMP checksum"}) {}
  const char* class_name() const override { return "CheckICMPHeader"; }

 private:
  static constexpr int other_protocol = 0, bad_length = 1, bad_checksum = 2;

  /// RFC 792.
  static bool suits(uint8_t type, size_t size) {
    if (is_icmp_error(type)) return size >= icmp::kSize + ip::kSize + 8;
    if (type == ICMP_TSTAMP || type == ICMP_TSTAMPREPLY) return size == icmp::kSize + 12;
    return type == ICMP_IREQ || type == ICMP_IREQREPLY ? size == icmp::kSize : size >= icmp::kSize;
  }

  int check(Packet* packet) const override {
    const Datagram datagram(packet);
    if (!datagram || datagram.protocol() != ip::kIcmp) return other_protocol;
    const Bytes message = datagram.payload();
    if (!datagram.whole() || message.empty() || !suits(message[0], message.size())) return bad_length;
    return _checksum && checksum(message) != 0 ? bad_checksum : no_fault;
  }
};

EXPORT_ELEMENT(CheckICMPHeader)

}  // namespace
}  // namespace flowkeel::driver
