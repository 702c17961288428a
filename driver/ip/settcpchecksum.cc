/*
=c
SetTCPChecksum([FIXOFF])

=s tcp
computes the TCP checksum

=d
Sets the TCP checksum of packets whose IP header is marked. It does not look at the protocol field. A fragment
passes unchanged, since the checksum covers bytes that it does not hold. A packet that is cut short, or has no
room for a TCP header, is counted and freed.

Keywords:

  FIXOFF  First bring the header length field within 20 bytes and the segment's length. Default false.

=h drops r
Packets that were too short.

=e
  Idle -> CheckIPHeader -> IPClassifier(tcp) -> SetTCPChecksum -> Discard;
*/
#include <click/args.hh>

#include "driver/ip/datagram.hh"
#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class SetTCPChecksum final : public Screen<SetTCPChecksum> {
 public:
  const char* class_name() const override { return "SetTCPChecksum"; }
  const char* port_count() const override { return PORTS_1_1; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh).read_p("FIXOFF", _fix_offset).complete();
  }

  void add_handlers() override { add_data_handlers("drops", Handler::f_read, &_drops); }

  Packet* screen(Packet* packet, Rejects& rejects) {
    const Datagram given(packet);
    if (given && given.is_fragment()) return packet;
    if (!given || !given.whole() || given.payload().size() < tcp::kSize) {
      if (count_up(_drops) == 0) click_chatter("%s: a packet has no whole TCP segment", name().c_str());
      return rejects.take(packet);
    }
    WritablePacket* own = packet->uniqueify();
    if (!own) return nullptr;
    const Datagram datagram(own);
    uint8_t* segment = own->network_header() + datagram.header_size();
    if (_fix_offset) {
      const size_t words =
          std::clamp<size_t>(segment[tcp::kOffset] >> 4, tcp::kSize / 4, datagram.payload().size() / 4);
      segment[tcp::kOffset] = words << 4 | (segment[tcp::kOffset] & 0xF);
    }
    store<uint16_t>(segment + tcp::kChecksum, 0);
    store(segment + tcp::kChecksum, datagram.transport_checksum(datagram.payload()));
    return own;
  }

 private:
  bool _fix_offset = false;
  uint64_t _drops = 0;
};

EXPORT_ELEMENT(SetTCPChecksum)

}  // namespace
}  // namespace flowkeel::driver
