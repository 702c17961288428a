/*
=c
IPFragmenter(MTU [, HONOR_DF, VERBOSE, keywords])

=s ip
cuts IP packets to fit a link

=d
Emits each packet whose marked IP header and payload fit in MTU bytes, and the fragments of each other one in
order (RFC 791, 3.2). Fragments get the packet's annotations, and the options that are marked for copying. Only
the first keeps what lay before the IP header.

A packet that is too long and cannot be cut is counted, and leaves by output 1 or is freed: it has the DF bit, is
cut short already, or has a header that leaves no room for 8 bytes.

Keywords:

  MTU       At least 8.
  HONOR_DF  If false, packets with the DF bit are cut too, and lose that bit. Default true.
  VERBOSE   Report every packet that cannot be cut, and not just the first five. Default false.
  HEADROOM  Of the fragments after the first. Default 128.

=h fragments r
Fragments made.

=h drops r
Packets that could not be cut.

=e
  Idle -> CheckIPHeader -> cut :: IPFragmenter(1400) -> Discard;
  cut[1] -> ICMPError(198.18.1.254, unreachable, needfrag, PMTU 1400) -> Discard;
*/
#include <click/args.hh>

#include "driver/api/ip_options.hh"
#include "driver/ip/datagram.hh"
#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class IPFragmenter final : public Element {
 public:
  const char* class_name() const override { return "IPFragmenter"; }
  const char* port_count() const override { return PORTS_1_1X2; }
  const char* processing() const override { return PUSH; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh)
        .read_mp("MTU", BoundedIntArg(8, INT32_MAX), _mtu)
        .read_p("HONOR_DF", _honor_df)
        .read_p("VERBOSE", _verbose)
        .read("HEADROOM", _headroom)
        .complete();
  }

  void add_handlers() override {
    add_data_handlers("fragments", Handler::f_read, &_fragments);
    add_data_handlers("drops", Handler::f_read, &_drops);
  }

  void push_batch(int, PacketBatch* batch) override {
    Sorter sorter(this);
    FOR_EACH_PACKET_SAFE (batch, packet) {
      const Datagram datagram(packet);
      if (likely(datagram.bytes().size() <= _mtu)) {
        sorter.add(0, packet);
      } else if (datagram && datagram.whole() && datagram.length() <= _mtu) {
        packet->take(datagram.bytes().size() - datagram.length());
        sorter.add(0, packet);
      } else if (const char* obstacle = obstacle_to_cutting(datagram)) {
        if (count_up(_drops) < 5 || _verbose)
          click_chatter("%s: cannot fit a packet of %u bytes in %u: %s", name().c_str(),
                        unsigned(datagram.bytes().size()), _mtu, obstacle);
        sorter.add(1, packet);
      } else if (WritablePacket* own = packet->uniqueify()) {
        cut(own, sorter);
      }
    }
  }

 private:
  const char* obstacle_to_cutting(const Datagram& datagram) const {
    if (!datagram || !datagram.whole() || datagram.fragment_offset() + datagram.length() > UINT16_MAX)
      return "its lengths are wrong";
    if (_honor_df && datagram.has_flag(ip::kDontFragment)) return "it has the DF bit";
    return datagram.header_size() + 8 > _mtu ? "its header leaves no room" : nullptr;
  }

  /// Writes the header for fragments after the first, and returns its size.
  static size_t copy_header(const Datagram& datagram, uint8_t* header) {
    uint8_t* end = std::copy_n(datagram.bytes().data(), ip::kSize, header);
    for (IpOptions options(datagram.header()); options.next();)
      if (options.type() & IPOPT_COPY) end = std::ranges::copy(options.bytes(), end).out;
    while ((end - header) % 4) *end++ = IPOPT_EOL;
    header[0] = (header[0] & 0xF0) | (end - header) / 4;
    return end - header;
  }

  static void describe_fragment(uint8_t* header, size_t offset, size_t size, bool more) {
    store_be16(header + ip::kLength, ip::header_size(header) + size);
    const uint16_t reserved = ip::fragment_field(header) & IP_RF;
    store_be16(header + ip::kFragment, reserved | (more ? ip::kMoreFragments : 0) | offset / 8);
    set_header_checksum(header);
  }

  void cut(WritablePacket* packet, Sorter& sorter) {
    const Datagram datagram(packet);
    const Bytes payload = datagram.payload();
    const size_t base = datagram.fragment_offset(), first_size = (_mtu - datagram.header_size()) / 8 * 8;
    const bool more_follow = datagram.has_flag(ip::kMoreFragments);
    uint8_t header[60];
    const size_t header_size = copy_header(datagram, header), room = (_mtu - header_size) / 8 * 8;

    // The packet itself becomes the first fragment. The sorter holds it back while the others are copied out.
    describe_fragment(packet->network_header(), base, first_size, true);
    packet->take(packet->end_data() - &payload[first_size]);
    sorter.add(0, packet);
    uint64_t made = 1;
    for (size_t at = first_size, size = 0; at < payload.size(); at += size, ++made) {
      size = std::min(room, payload.size() - at);
      WritablePacket* fragment = Packet::make(_headroom, nullptr, header_size + size, 0);
      if (!fragment) break;
      describe_fragment(header, base + at, size, more_follow || at + size < payload.size());
      memcpy(fragment->data(), header, header_size);
      memcpy(fragment->data() + header_size, &payload[at], size);
      fragment->set_network_header(fragment->data(), header_size);
      fragment->copy_annotations(packet);
      sorter.add(0, fragment);
    }
    count_up(_fragments, made);
  }

  uint32_t _mtu = 0;
  uint16_t _headroom = Packet::default_headroom;
  bool _honor_df = true, _verbose = false;
  uint64_t _fragments = 0, _drops = 0;
};

EXPORT_ELEMENT(IPFragmenter)

}  // namespace
}  // namespace flowkeel::driver
