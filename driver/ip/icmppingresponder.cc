/*
=c
ICMPPingResponder

=s icmp
answers pings

=d
Turns each ICMP echo request, whose IP header must be marked, into its reply. The reply has a TTL of 255, its
destination annotation set, its paint cleared and the present time. IP options come back as they were.

Any other packet leaves by output 1, or is freed. So does a fragment: put IPReassembler first to answer long pings.

=e
  Idle -> CheckIPHeader -> IPClassifier(dst host 198.18.1.254) -> ICMPPingResponder -> Discard;
*/
#include <click/packet_anno.hh>

#include "driver/ip/datagram.hh"
#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class ICMPPingResponder final : public Screen<ICMPPingResponder> {
 public:
  const char* class_name() const override { return "ICMPPingResponder"; }

  Packet* screen(Packet* packet, Rejects& rejects) const {
    const Datagram request(packet);
    if (!request || request.protocol() != ip::kIcmp || request.is_fragment() ||
        request.payload().size() < icmp::kSize || request.payload()[0] != icmp::kEcho)
      return rejects.take(packet);
    const IPAddress asker = request.source(), asked = request.destination();
    WritablePacket* reply = packet->uniqueify();
    if (!reply) return nullptr;

    uint8_t* header = reply->network_header();
    store(header + ip::kSource, asked.addr());
    store(header + ip::kDestination, asker.addr());
    store_be16(header + ip::kFragment, 0);
    header[ip::kTtl] = 255;
    set_header_checksum(header);

    // Adjusted and not computed, so that a damaged request gets a reply that is seen to be damaged.
    uint8_t* message = header + ip::header_size(header);
    const auto type_and_code = load<uint16_t>(message);
    store<uint16_t>(message, icmp::kEchoReply);
    adjust_checksum(message + icmp::kChecksum, difference(type_and_code, icmp::kEchoReply));
    // Only a message of nothing but zeros tells the two forms of a zero sum apart (RFC 1624, 3).
    if (std::ranges::all_of(Datagram(reply).payload(), [](uint8_t byte) { return byte == 0; }))
      store<uint16_t>(message + icmp::kChecksum, 0xFFFF);

    reply->set_dst_ip_anno(asker);
    reply->set_timestamp_anno(Timestamp::recent());
    SET_PAINT_ANNO(reply, 0);
    return reply;
  }
};

EXPORT_ELEMENT(ICMPPingResponder)

}  // namespace
}  // namespace flowkeel::driver
