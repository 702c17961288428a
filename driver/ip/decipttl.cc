/*
=c
DecIPTTL([keywords])

=s ip
lowers the time to live

=d
Takes one from the TTL in the marked IP header, and adjusts the checksum. A packet that arrives with a TTL of 0
or 1, or with no whole header, is counted, and leaves unchanged by output 1 or is freed.

Keywords:

  ACTIVE     If false, every packet passes unchanged. Default true.
  MULTICAST  If false, multicast packets pass unchanged. Default true.

=h drops r
Packets that were turned away.

=h active rw

=e
  Idle -> CheckIPHeader -> ttl :: DecIPTTL -> Discard;
  ttl[1] -> ICMPError(198.18.1.254, timeexceeded) -> Discard;
*/
#include <click/args.hh>

#include "driver/ip/datagram.hh"
#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class DecIPTTL final : public Screen<DecIPTTL> {
 public:
  const char* class_name() const override { return "DecIPTTL"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh).read("ACTIVE", _active).read("MULTICAST", _multicast).complete();
  }

  void add_handlers() override {
    add_data_handlers("drops", Handler::f_read, &_drops);
    add_data_handlers("active", Handler::f_read | Handler::f_write, &_active);
  }

  Packet* screen(Packet* packet, Rejects& rejects) {
    const Datagram datagram(packet);
    if (!_active || (!_multicast && datagram && datagram.destination().is_multicast())) return packet;
    if (unlikely(!datagram || datagram.bytes()[ip::kTtl] <= 1)) {
      count_up(_drops);
      return rejects.take(packet);
    }
    WritablePacket* own = packet->uniqueify();
    if (!own) return nullptr;
    uint8_t* header = own->network_header();
    --header[ip::kTtl];
    // The TTL is the low byte of its word as that lies in memory.
    adjust_checksum(header + ip::kChecksum, difference(1, 0));
    return own;
  }

 private:
  bool _active = true, _multicast = true;
  uint64_t _drops = 0;
};

EXPORT_ELEMENT(DecIPTTL)

}  // namespace
}  // namespace flowkeel::driver
