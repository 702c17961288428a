/*
=c
CheckTCPHeader([keywords])

=s tcp
checks the TCP header

=d
For each packet, whose IP header must be marked, checks that it is TCP, that the segment is all there and holds
its header, and the checksum. A bad packet is counted, and leaves by output 1 or is freed. The first is
reported. Fragments are seldom found good: put IPReassembler first.

Keywords:

  CHECKSUM  Check the checksum. Default true.
  VERBOSE   Report every bad packet. Default false.
  DETAILS   Has no effect: drops are always counted by reason.

=h drops r
Bad packets.

=h drop_details r
A line for each reason, with its count.

=e
  Idle -> CheckIPHeader -> IPClassifier(tcp) -> CheckTCPHeader -> Discard;
*/
#include "driver/ip/datagram.hh"
#include "driver/ip/header_check.hh"

namespace flowkeel::driver {
namespace {

class CheckTCPHeader final : public HeaderCheck {
 public:
  CheckTCPHeader() : HeaderCheck("TCP", {"not TCP", "bad packet length", "bad TCP checksum"}) {}
  const char* class_name() const override { return "CheckTCPHeader"; }

 private:
  static constexpr int other_protocol = 0, bad_length = 1, bad_checksum = 2;

  int check(Packet* packet) const override {
    const Datagram datagram(packet);
    if (!datagram || datagram.protocol() != ip::kTcp) return other_protocol;
    const Bytes segment = datagram.payload();
    if (!datagram.whole() || segment.size() < tcp::kSize) return bad_length;
    const size_t header_size = (segment[tcp::kOffset] >> 4) * size_t{4};
    if (header_size < tcp::kSize || header_size > segment.size()) return bad_length;
    return _checksum && datagram.transport_checksum(segment) != 0 ? bad_checksum : no_fault;
  }
};

EXPORT_ELEMENT(CheckTCPHeader)

}  // namespace
}  // namespace flowkeel::driver
