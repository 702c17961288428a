/*
=c
IPGWOptions(MYADDR [, OTHERADDRS])

=s ip
fills in the Record Route and Timestamp options

=d
Does what every router on the path must do to the options of the marked IP header (RFC 791; RFC 1812, 4.2.2.1),
and sets the checksum anew. It belongs on an interface's output path. Source routes are left alone.

A packet with a malformed option is counted, and leaves by output 1 or is freed. Its ICMP_PARAMPROB annotation
points at the bad byte, for ICMPError.

Keywords:

  MYADDR      The address to record: that of the outgoing interface.
  OTHERADDRS  The router's other addresses. A Timestamp option may ask for any of them.

=h drops r
Packets with a malformed option.

=e
  Idle -> CheckIPHeader -> options :: IPGWOptions(198.18.1.254) -> Discard;
  options[1] -> ICMPError(198.18.1.254, parameterproblem) -> Discard;
*/
#include <click/args.hh>
#include <click/packet_anno.hh>
#include <flowkeel/state/journal.hh>
#include <optional>

#include "driver/api/ip_options.hh"
#include "driver/ip/datagram.hh"
#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class IPGWOptions final : public Screen<IPGWOptions> {
 public:
  const char* class_name() const override { return "IPGWOptions"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    if (Args(conf, this, errh).read_mp("MYADDR", _address).read_p("OTHERADDRS", _addresses).complete() < 0)
      return -1;
    _addresses.push_back(_address);
    return 0;
  }

  void add_handlers() override { add_data_handlers("drops", Handler::f_read, &_drops); }

  Packet* screen(Packet* packet, Rejects& rejects) {
    const Datagram given(packet);
    if (likely(given && given.header_size() == ip::kSize)) return packet;
    Fault fault = 0;
    if (given) {
      // A copy is changed, so that an error quotes the header as it came.
      uint8_t header[60];
      const size_t size = given.header_size();
      memcpy(header, given.bytes().data(), size);
      fault = process({header, size});
      if (!fault)
        return std::ranges::equal(Bytes(header, size), given.header()) ? packet : replace(packet, header);
    }
    count_up(_drops);
    SET_ICMP_PARAMPROB_ANNO(packet, *fault);
    return rejects.take(packet);
  }

 private:
  using Option = std::span<uint8_t>;
  /// The offset of a bad byte.
  using Fault = std::optional<size_t>;
  static constexpr size_t length_at = 1, pointer_at = 2, flags_at = 3;

  static Packet* replace(Packet* packet, uint8_t* header) {
    set_header_checksum(header);
    WritablePacket* own = packet->uniqueify();
    if (own) memcpy(own->network_header(), header, ip::header_size(header));
    return own;
  }

  Fault process(std::span<uint8_t> header) const {
    IpOptions options(header);
    while (options.next()) {
      const Option option = header.subspan(options.offset(), options.bytes().size());
      const Fault fault = options.type() == IPOPT_RR   ? record_route(option)
                          : options.type() == IPOPT_TS ? record_time(option)
                                                       : Fault();
      if (fault) return options.offset() + *fault;
    }
    return options.malformed() ? Fault(options.offset() + length_at) : Fault();
  }

  /// The pointer counts from 1.
  static void append(Option option, uint32_t word) {
    store(&option[option[pointer_at] - 1], word);
    option[pointer_at] += 4;
  }

  Fault record_route(Option option) const {
    if (option.size() <= pointer_at) return length_at;
    const size_t pointer = option[pointer_at];
    if (pointer > option.size()) return {};
    if (pointer < 4 || pointer + 3 > option.size()) return pointer_at;
    append(option, _address.addr());
    return {};
  }

  Fault record_time(Option option) const {
    if (option.size() <= flags_at) return length_at;
    const size_t pointer = option[pointer_at];
    const int kind = option[flags_at] & 0xF, overflows = option[flags_at] >> 4;
    if (pointer < 5) return pointer_at;
    if (kind != IPOPT_TS_TSONLY && kind != IPOPT_TS_TSANDADDR && kind != IPOPT_TS_PRESPEC) return flags_at;
    if (pointer > option.size()) {
      if (kind == IPOPT_TS_PRESPEC) return {};
      if (overflows == 15) return flags_at;
      option[flags_at] += 0x10;
      return {};
    }
    if (pointer + (kind == IPOPT_TS_TSONLY ? 3 : 7) > option.size()) return pointer_at;
    if (kind == IPOPT_TS_TSANDADDR) append(option, _address.addr());
    if (kind == IPOPT_TS_PRESPEC) {
      if (!std::ranges::count(_addresses, IPAddress(&option[pointer - 1]))) return {};
      option[pointer_at] += 4;
    }
    constexpr int64_t milliseconds_per_day = 86'400'000;
    append(option, observed(htonl(Timestamp::recent().msecval() % milliseconds_per_day)));
    return {};
  }

  IPAddress _address;
  Vector<IPAddress> _addresses;
  uint64_t _drops = 0;
};

EXPORT_ELEMENT(IPGWOptions)

}  // namespace
}  // namespace flowkeel::driver
