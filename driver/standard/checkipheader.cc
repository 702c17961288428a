/*
=c
CheckIPHeader([OFFSET, I<keywords>])

=d
Checks the version, lengths and checksum of the IPv4 header that starts OFFSET bytes in (default 0). A good packet
has its header marked, its destination annotation set and any link padding removed. A bad one is counted, and
leaves by output 1 or is freed. The first is reported.

=item CHECKSUM
Default true.

=item BADSRC, GOODDST
Lists of addresses. A packet from one of the first is bad, unless it is to one of the second.

=item INTERFACES
A list of ADDRESS/LENGTH. Adds their broadcast addresses, 0.0.0.0 and 255.255.255.255 to BADSRC, and the
addresses themselves to GOODDST (RFC 1812, 5.3.7).

=item VERBOSE
Report every bad packet. Default false.

=item DETAILS
Accepted for Click's sake. Drops are always counted by reason.

=h drops r
=h drop_details r
*/
#include <algorithm>
#include <click/straccum.hh>

#include "driver/api/checksum.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class CheckIPHeader final : public Element {
 public:
  const char* class_name() const override { return "CheckIPHeader"; }
  const char* port_count() const override { return PORTS_1_1X2; }
  const char* processing() const override { return PROCESSING_A_AH; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    String interfaces;
    bool details = false;
    if (Args(conf, this, errh)
            .read_p("OFFSET", _offset)
            .read("CHECKSUM", _checksum)
            .read("BADSRC", _bad_sources)
            .read("GOODDST", _good_destinations)
            .read("INTERFACES", AnyArg(), interfaces)
            .read("VERBOSE", _verbose)
            .read("DETAILS", details)
            .complete() < 0)
      return -1;
    if (interfaces) _bad_sources.insert(_bad_sources.end(), {IPAddress(), IPAddress::make_broadcast()});
    PrefixErrorHandler interface_errors(errh, "INTERFACES: ");
    while (const String prefix = cp_shift_spacevec(interfaces)) {
      IPAddress address, mask;
      if (!IPPrefixArg(true).parse(prefix, address, mask, &interface_errors)) return -1;
      _bad_sources.push_back(address | ~mask);
      _good_destinations.push_back(address);
    }
    return 0;
  }

  void add_handlers() override {
    add_data_handlers("drops", Handler::f_read, &_drops);
    add_getter<&CheckIPHeader::drop_details>(this, "drop_details");
  }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    const uint32_t offset = _offset;
    // While packets are plainly good the list needs no relinking, which is nearly always all of it.
    Packet* packet = batch->first();
    if (_bad_sources.empty())
      while (packet && accept_plain(packet, offset)) packet = packet->next();
    return likely(!packet) ? batch : sort_out(batch);
  }

 private:
  enum Fault { tiny, bad_version, bad_header_length, bad_length, bad_checksum, bad_source, none };
  static constexpr const char* fault_names[] = {"tiny packet",   "bad IP version",  "bad IP header length",
                                                "bad IP length", "bad IP checksum", "bad source address"};

  static uint32_t total_length(const unsigned char* ip) {
    uint16_t length;
    memcpy(&length, ip + 2, sizeof length);
    return ntohs(length);
  }

  static void mark(Packet* packet, const unsigned char* ip, uint32_t header_length) {
    packet->set_network_header(ip, header_length);
    packet->set_dst_ip_anno(IPAddress(ip + 16));
  }

  /// Marks a valid packet that has no options.
  bool accept_plain(Packet* packet, uint32_t offset) const {
    if (unlikely(packet->length() < offset + 20)) return false;
    const unsigned char* ip = packet->data() + offset;
    const uint32_t available = packet->length() - offset, length = total_length(ip);
    if (unlikely(ip[0] != 0x45 || length < 20 || length > available)) return false;
    if (likely(_checksum) && unlikely(fold_sum(sum_words(ip, 20)) != 0xFFFF)) return false;
    if (length < available) packet->take(available - length);
    mark(packet, ip, 20);
    return true;
  }

  Fault check(Packet* packet) const {
    if (packet->length() < _offset + 20U) return tiny;
    const unsigned char* ip = packet->data() + _offset;
    const uint32_t available = packet->length() - _offset, length = total_length(ip),
                   header_length = (ip[0] & 0xF) * 4;
    if (ip[0] >> 4 != 4) return bad_version;
    if (header_length < 20) return bad_header_length;
    if (length < header_length || length > available) return bad_length;
    if (_checksum && fold_sum(sum_words(ip, header_length)) != 0xFFFF) return bad_checksum;
    if (lists(_bad_sources, ip + 12) && !lists(_good_destinations, ip + 16)) return bad_source;
    packet->take(available - length);
    mark(packet, ip, header_length);
    return none;
  }

  static bool lists(const Vector<IPAddress>& addresses, const unsigned char* address) {
    return std::find(addresses.begin(), addresses.end(), IPAddress(address)) != addresses.end();
  }

  [[gnu::noinline]] PacketBatch* sort_out(PacketBatch* batch) {
    BatchBuilder bad;
    PacketBatch* good = map_batch(batch, [&](Packet* packet) -> Packet* {
      const Fault fault = check(packet);
      if (fault == none) return packet;
      if (_drops++ == 0 || _verbose)
        click_chatter("%s: IP header check failed: %s", name().c_str(), fault_names[fault]);
      ++_drops_by_fault[fault];
      bad.append(packet);
      return nullptr;
    });
    if (PacketBatch* rejected = bad.finish()) checked_output_push_batch(1, rejected);
    return good;
  }

  String drop_details() const {
    StringAccum text;
    for (int fault = 0; fault < none; ++fault)
      text << _drops_by_fault[fault] << '\t' << fault_names[fault] << '\n';
    return text.take_string();
  }

  uint16_t _offset = 0;
  bool _checksum = true, _verbose = false;
  Vector<IPAddress> _bad_sources, _good_destinations;
  uint64_t _drops = 0, _drops_by_fault[none] = {};
};

EXPORT_ELEMENT(CheckIPHeader)

}  // namespace
}  // namespace flowkeel::driver
