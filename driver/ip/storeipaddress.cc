/*
=c
StoreIPAddress([ADDR,] OFFSET)

=s ip
writes an address into the packet

=d
Writes four bytes at OFFSET. A packet that is too short for that leaves by output 1, or is freed.

Keywords:

  ADDR    The address. By default the destination annotation; a packet passes unchanged if that is 0.0.0.0.
  OFFSET  A number, and then no checksum is changed. Or 'src' or 'dst', for that field of the marked IP header;
          then the IP checksum and any TCP or UDP checksum follow the change.

=e
  Idle -> CheckIPHeader -> StoreIPAddress(198.18.2.254, src) -> Discard;
*/
#include <click/args.hh>

#include "driver/ip/datagram.hh"
#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class StoreIPAddress final : public Screen<StoreIPAddress> {
 public:
  const char* class_name() const override { return "StoreIPAddress"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    String offset;
    Args args(conf, this, errh);
    conf.size() > 1 ? args.read_mp("ADDR", _address) : args.read("ADDR", _address);
    if (args.read_status(_has_address).read_mp("OFFSET", WordArg(), offset).complete() < 0) return -1;
    _in_header = offset == "src" || offset == "dst";
    _offset = offset == "src" ? ip::kSource : ip::kDestination;
    if (_in_header || IntArg().parse(offset, _offset)) return 0;
    return errh->error("OFFSET: expected a number up to 65535, src or dst, not '%s'", offset.c_str());
  }

  Packet* screen(Packet* packet, Rejects& rejects) const {
    const IPAddress address = _has_address ? _address : packet->dst_ip_anno();
    if (!_has_address && address.empty()) return packet;
    if (_in_header ? !Datagram(packet) : packet->length() < _offset + 4U) return rejects.take(packet);
    WritablePacket* own = packet->uniqueify();
    if (!own) return nullptr;
    uint8_t* field = (_in_header ? own->network_header() : own->data()) + _offset;
    if (_in_header) adjust_checksums(own, difference(load<uint32_t>(field), address.addr()));
    store(field, address.addr());
    return own;
  }

 private:
  static void adjust_checksums(WritablePacket* packet, uint64_t change) {
    const Datagram datagram(packet);
    adjust_checksum(packet->network_header() + ip::kChecksum, change);
    if (datagram.fragment_offset() != 0) return;
    uint8_t* payload = packet->network_header() + datagram.header_size();
    const size_t size = datagram.payload().size();
    if (datagram.protocol() == ip::kTcp && size >= tcp::kChecksum + 2) {
      adjust_checksum(payload + tcp::kChecksum, change);
    } else if (datagram.protocol() == ip::kUdp && size >= udp::kSize) {
      uint8_t* field = payload + udp::kChecksum;
      if (load<uint16_t>(field) == 0) return;
      adjust_checksum(field, change);
      store_udp_checksum(field, load<uint16_t>(field));
    }
  }

  IPAddress _address;
  uint16_t _offset = 0;
  bool _has_address = false, _in_header = false;
};

EXPORT_ELEMENT(StoreIPAddress)

}  // namespace
}  // namespace flowkeel::driver
