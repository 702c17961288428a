/*
=c
CheckUDPHeader([keywords])

=s udp
checks the UDP header

=d
For each packet, whose IP header must be marked, checks that it is UDP, that the message is all there, and the
checksum unless that is 0. A bad packet is counted, and leaves by output 1 or is freed. The first is reported.
Fragments are seldom found good: put IPReassembler first.

Keywords:

  CHECKSUM  Check the checksum. Default true.
  VERBOSE   Report every bad packet. Default false.
  DETAILS   Has no effect: drops are always counted by reason.

=h drops r
Bad packets.

=h drop_details r
A line for each reason, with its count.

=e
  Idle -> CheckIPHeader -> IPClassifier(udp) -> CheckUDPHeader -> Discard;
*/
#include "driver/ip/datagram.hh"
#include "driver/ip/header_check.hh"

namespace flowkeel::driver {
namespace {

class CheckUDPHeader final : public HeaderCheck {
 public:
  CheckUDPHeader() : HeaderCheck("UDP", {"not UDP", "bad packet length", "bad UDP checksum"}) {}
  const char* class_name() const override { return "CheckUDPHeader"; }

 private:
  static constexpr int other_protocol = 0, bad_length = 1, bad_checksum = 2;

  int check(Packet* packet) const override {
    const Datagram datagram(packet);
    if (!datagram || datagram.protocol() != ip::kUdp) return other_protocol;
    const Bytes message = datagram.udp_message();
    if (message.empty()) return bad_length;
    const bool summed = _checksum && load<uint16_t>(&message[udp::kChecksum]) != 0;
    return summed && datagram.transport_checksum(message) != 0 ? bad_checksum : no_fault;
  }
};

EXPORT_ELEMENT(CheckUDPHeader)

}  // namespace
}  // namespace flowkeel::driver
