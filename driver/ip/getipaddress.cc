/*
=c
GetIPAddress(OFFSET [, ANNO, keywords])

=s ip
copies an address from the packet to an annotation

=d
Sets the destination annotation, which routing tables and ARPQuerier go by, from four bytes of the packet. A
packet that does not have them passes unchanged.

Keywords:

  OFFSET  Where the address is. 16 is the destination in a packet that starts with its IP header.
  IP      'src' or 'dst': instead of OFFSET, that field of the marked IP header.
  ANNO    A four-byte annotation to set instead.

=e
  Idle -> GetIPAddress(16) -> StaticIPLookup(0.0.0.0/0 198.18.2.1 0) -> Discard;
*/
#include "driver/ip/datagram.hh"
#include "driver/standard/annotation.hh"

namespace flowkeel::driver {
namespace {

class GetIPAddress final : public Element {
 public:
  const char* class_name() const override { return "GetIPAddress"; }
  const char* port_count() const override { return PORTS_1_1; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    bool has_offset = false;
    String field;
    if (Args(conf, this, errh)
            .read_p("OFFSET", _offset)
            .read_status(has_offset)
            .read_p("ANNO", WritableAnnoArg{4}, _anno)
            .read("IP", WordArg(), field)
            .complete() < 0)
      return -1;
    _in_header = !field.empty();
    if (has_offset == _in_header) return errh->error("give either OFFSET or IP");
    if (has_offset) return 0;
    _offset = field == "src" ? ip::kSource : ip::kDestination;
    return field == "src" || field == "dst" ? 0
                                            : errh->error("IP: expected src or dst, not '%s'", field.c_str());
  }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    FOR_EACH_PACKET (batch, packet) {
      const Bytes bytes = bytes_from(packet, _in_header ? packet->network_header() : packet->data());
      if (likely(bytes.size() >= _offset + 4U)) packet->set_anno_u32(_anno, load<uint32_t>(&bytes[_offset]));
    }
    return batch;
  }

 private:
  uint16_t _offset = 0;
  int _anno = DST_IP_ANNO_OFFSET;
  bool _in_header = false;
};

EXPORT_ELEMENT(GetIPAddress)

}  // namespace
}  // namespace flowkeel::driver
