/*
=c
CheckIPHeader([OFFSET, keywords])

=s ip
checks and marks the IPv4 header

=d
Checks the version, lengths and checksum of the IPv4 header. A good packet has its header marked, its destination
annotation set and any link padding removed. A bad one is counted, and leaves by output 1 or is freed. The first
is reported.

In the older form CheckIPHeader(BADSRC, OFFSET), 0.0.0.0 and 255.255.255.255 are bad sources too.

Keywords:

  OFFSET      Where the header starts. Default 0.
  CHECKSUM    Check the checksum. Default true, as in Click; FastClick's default is false.
  BADSRC      A list of addresses. A packet from one of them is bad.
  GOODDST     A list of addresses. A packet to one of them is exempt from BADSRC.
  INTERFACES  A list of ADDRESS/LENGTH. Adds their broadcast addresses, 0.0.0.0 and 255.255.255.255 to BADSRC,
              and the addresses themselves to GOODDST (RFC 1812, 5.3.7).
  VERBOSE     Report every bad packet. Default false.
  DETAILS     Has no effect: drops are always counted by reason.

=h drops r
Bad packets.

=h drop_details r
A line for each reason, with its count.

=e
  FromDevice(eth0) -> Classifier(12/0800) -> Strip(14) -> CheckIPHeader(INTERFACES 198.18.1.254/24) -> Discard;
*/
#include "driver/ip/datagram.hh"
#include "driver/ip/header_check.hh"

namespace flowkeel::driver {
namespace {

class CheckIPHeader final : public HeaderCheck {
 public:
  CheckIPHeader()
      : HeaderCheck("IP", {"tiny packet", "bad IP version", "bad IP header length", "bad IP length",
                           "bad IP checksum", "bad source address"}) {}
  const char* class_name() const override { return "CheckIPHeader"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    Vector<IPAddress> listed;
    const bool older_form = take_older_form(conf, listed);
    String interfaces;
    Args args(conf, this, errh);
    args.read_p("OFFSET", _offset).read("BADSRC", _bad_sources).read("GOODDST", _good_destinations);
    if (complete(args.read("INTERFACES", AnyArg(), interfaces)) < 0) return -1;
    if (interfaces || older_form) listed.insert(listed.end(), {IPAddress(), IPAddress::make_broadcast()});
    _bad_sources.insert(_bad_sources.end(), listed.begin(), listed.end());
    PrefixErrorHandler interface_errors(errh, "INTERFACES: ");
    while (const String prefix = cp_shift_spacevec(interfaces)) {
      IPAddress address, mask;
      if (!IPPrefixArg(true).parse(prefix, address, mask, {this, &interface_errors})) return -1;
      _bad_sources.push_back(address | ~mask);
      _good_destinations.push_back(address);
    }
    return 0;
  }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    const uint32_t offset = _offset;
    // While packets are plainly good the list needs no relinking, which is nearly always all of it.
    Packet* packet = batch->first();
    if (_bad_sources.empty())
      while (packet && accept_plain(packet, offset)) packet = packet->next();
    return likely(!packet) ? batch : HeaderCheck::simple_action_batch(batch);
  }

 private:
  enum Fault { tiny, bad_version, bad_header_length, bad_length, bad_checksum, bad_source };

  bool take_older_form(Vector<String>& conf, Vector<IPAddress>& sources) const {
    if (conf.empty()) return false;
    int offset = 0;
    const bool older = conf[0]
                           ? !IntArg().parse(conf[0], offset) && IPAddressArg::parse(conf[0], sources, this)
                           : conf.size() > 1 && IntArg().parse(conf[1], offset);
    if (older) conf.pop_front();
    return older;
  }

  static void mark(Packet* packet, const uint8_t* header, uint32_t header_size) {
    packet->set_network_header(header, header_size);
    packet->set_dst_ip_anno(IPAddress(header + ip::kDestination));
  }

  /// Marks a valid packet that has no options.
  bool accept_plain(Packet* packet, uint32_t offset) const {
    if (unlikely(packet->length() < offset + ip::kSize)) return false;
    const uint8_t* header = packet->data() + offset;
    const uint32_t available = packet->length() - offset, length = ip::length(header);
    if (unlikely(header[0] != 0x45 || length < ip::kSize || length > available)) return false;
    const auto word = [header](int at) -> uint64_t { return load<uint32_t>(header + at); };
    if (likely(_checksum) && unlikely(fold(word(0) + word(4) + word(8) + word(12) + word(16)) != 0xFFFF))
      return false;
    if (length < available) packet->take(available - length);
    mark(packet, header, ip::kSize);
    return true;
  }

  int check(Packet* packet) const override {
    if (packet->length() < _offset + ip::kSize) return tiny;
    const Bytes bytes(packet->data() + _offset, packet->end_data());
    const Datagram datagram(bytes);
    if (bytes[0] >> 4 != 4) return bad_version;
    if (datagram.header_size() < ip::kSize) return bad_header_length;
    if (!datagram.whole()) return bad_length;
    if (_checksum && checksum(datagram.header()) != 0) return bad_checksum;
    if (std::ranges::count(_bad_sources, datagram.source()) &&
        !std::ranges::count(_good_destinations, datagram.destination()))
      return bad_source;
    packet->take(bytes.size() - datagram.length());
    mark(packet, bytes.data(), datagram.header_size());
    return no_fault;
  }

  uint16_t _offset = 0;
  Vector<IPAddress> _bad_sources, _good_destinations;
};

EXPORT_ELEMENT(CheckIPHeader)

}  // namespace
}  // namespace flowkeel::driver
