/*
=c
ICMPError(SRC, TYPE [, CODE, BADADDRS, MTU, PMTU, keywords])

=s icmp
answers packets with an ICMP error

=d
Replaces each packet, whose IP header must be marked, by an ICMP error to its source that quotes as much of it as
fits. The error has its header marked and its destination annotation set, ready for the routing table. A source
route is reversed as far as it was followed.

A packet is freed with no answer where RFC 1812, 4.3.2.7 forbids one: if it is an ICMP error, a fragment other
than the first, a broadcast or multicast at the link or IP level, or from an address that names no one host. A
source-routed packet gets no redirect. The element does not limit its rate.

A redirect names the packet's destination annotation as the gateway. A parameter problem with code 0 points at the
byte in the ICMP_PARAMPROB annotation.

Keywords:

  SRC           The error's source address.
  TYPE          'unreachable', 'sourcequench', 'redirect', 'timeexceeded' or 'parameterproblem', or its number.
  CODE          A number, or a name such as 'host', 'port', 'needfrag' or 'reassembly'. Default 0.
  BADADDRS      A list of addresses, usually the subnets' broadcasts. Packets from or to them get no answer.
  MTU           The longest error, at least 28. Default 576.
  PMTU          The next hop's MTU, for 'unreachable', 'needfrag'. Default 0.
  USE_FIX_ANNO  Set the FIX_IP_SRC annotation, for FixIPSrc. Default true.
  SET_FIX_ANNO  The same. Click's manual has the first name, and its program this one.

=h src rw

=h mtu rw

=h pmtu rw

=h config rw
Writing replaces all the arguments.

=e
  Idle -> CheckIPHeader -> ICMPError(198.18.1.254, unreachable, port) -> Discard;
*/
#include <clicknet/icmp.h>

#include <click/nameinfo.hh>
#include <click/packet_anno.hh>
#include <flowkeel/state/journal.hh>

#include "driver/api/ip_options.hh"
#include "driver/ip/datagram.hh"
#include "driver/standard/batches.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class ICMPError final : public Element {
 public:
  const char* class_name() const override { return "ICMPError"; }
  const char* port_count() const override { return PORTS_1_1; }
  bool can_live_reconfigure() const override { return true; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    Settings given;
    String code = "0";
    if (Args(conf, this, errh)
            .read_mp("SRC", given.source)
            .read_mp("TYPE", NamedIntArg(NameInfo::T_ICMP_TYPE), given.type)
            .read_p("CODE", WordArg(), code)
            .read_p("BADADDRS", given.bad_addresses)
            .read_p("MTU", mtu_range(), given.mtu)
            .read_p("PMTU", given.path_mtu)
            .read("USE_FIX_ANNO", given.fix_source)
            .read("SET_FIX_ANNO", given.fix_source)
            .complete() < 0)
      return -1;
    if (!is_icmp_error(given.type)) return errh->error("TYPE: %d is not a type of ICMP error", given.type);
    if (!NamedIntArg(NameInfo::T_ICMP_CODE + given.type).parse(code, given.code, this) || given.code < 0 ||
        given.code > 255)
      return errh->error("CODE: expected 0 to 255 or a name for type %d, not '%s'", given.type, code.c_str());
    _settings = std::move(given);
    return 0;
  }

  void add_handlers() override {
    add_data_handlers("src", Handler::f_read | Handler::f_write, &_settings.source);
    add_data_handlers("pmtu", Handler::f_read | Handler::f_write, &_settings.path_mtu);
    add_data_handlers("mtu", Handler::f_read, &_settings.mtu);
    add_setter<&ICMPError::set_mtu>(this, "mtu");
  }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    return map_batch(batch, [this](Packet* packet) {
      Packet* error = deserves_answer(packet) ? answer(packet) : nullptr;
      packet->kill();
      return error;
    });
  }

 private:
  struct Settings {
    IPAddress source;
    int type = 0, code = 0;
    Vector<IPAddress> bad_addresses;
    uint16_t mtu = 576, path_mtu = 0;
    bool fix_source = true;
  };

  static BoundedIntArg mtu_range() { return {ip::kSize + icmp::kSize, UINT16_MAX}; }
  int set_mtu(const String& text, ErrorHandler* errh) {
    return mtu_range().parse(text, _settings.mtu, errh) ? 0 : -1;
  }

  static Bytes source_route(const Datagram& datagram) {
    for (IpOptions options(datagram.header()); options.next();)
      if (options.is_source_route()) return options.bytes();
    return {};
  }

  bool deserves_answer(const Packet* packet) const {
    const Datagram datagram(packet);
    if (!datagram || datagram.fragment_offset() != 0 || is_link_broadcast(packet)) return false;
    if (datagram.protocol() == ip::kIcmp &&
        (datagram.payload().empty() || is_icmp_error(datagram.payload()[0])))
      return false;
    const IPAddress from = datagram.source(), to = datagram.destination();
    if (!Ipv4{from}.routable() || to.is_multicast() || to == IPAddress::make_broadcast()) return false;
    if (std::ranges::count(_settings.bad_addresses, from) || std::ranges::count(_settings.bad_addresses, to))
      return false;
    return _settings.type != ICMP_REDIRECT || source_route(datagram).empty();
  }

  /// Writes the way back along the hops that `route` has recorded, and returns its padded size.
  static size_t reverse_route(Bytes route, uint8_t* option) {
    if (route.size() < 3 || route[2] < 4) return 0;
    const size_t hops = std::min<size_t>(route[2] - 4, route.size() - 3) / 4, size = 3 + 4 * hops;
    option[0] = route[0];
    option[1] = size;
    option[2] = 4;
    for (size_t hop = 0; hop < hops; ++hop) memcpy(option + 3 + 4 * hop, &route[size - 4 - 4 * hop], 4);
    option[size] = IPOPT_EOL;
    return size + 1;
  }

  void write_message_header(const Packet* cause, uint8_t* message) const {
    memset(message, 0, icmp::kSize);
    message[0] = _settings.type;
    message[1] = _settings.code;
    if (_settings.type == ICMP_REDIRECT) store(message + 4, cause->dst_ip_anno().addr());
    if (_settings.type == ICMP_PARAMPROB && _settings.code == 0) message[4] = ICMP_PARAMPROB_ANNO(cause);
    if (_settings.type == ICMP_UNREACH && _settings.code == ICMP_UNREACH_NEEDFRAG)
      store_be16(message + 6, _settings.path_mtu);
  }

  Packet* answer(const Packet* cause) {
    const Datagram quoted(cause);
    uint8_t header[60] = {};
    const size_t header_size = ip::kSize + reverse_route(source_route(quoted), header + ip::kSize);
    const size_t overhead = header_size + icmp::kSize;
    if (overhead > _settings.mtu) return nullptr;
    const size_t length = std::min<size_t>(overhead + quoted.bytes().size(), _settings.mtu);
    WritablePacket* error = Packet::make(length);
    if (!error) return nullptr;

    header[0] = 0x40 | header_size / 4;
    store_be16(header + ip::kLength, length);
    store_be16(header + 4, observed(static_cast<uint16_t>(count_up(_next_id))));
    header[ip::kTtl] = 200;
    header[ip::kProtocol] = ip::kIcmp;
    store(header + ip::kSource, _settings.source.addr());
    store(header + ip::kDestination, quoted.source().addr());
    set_header_checksum(header);
    uint8_t* message = std::copy_n(header, header_size, error->data());
    write_message_header(cause, message);
    memcpy(message + icmp::kSize, quoted.bytes().data(), length - overhead);
    set_checksum({message, error->end_data()}, icmp::kChecksum);

    error->set_network_header(error->data(), header_size);
    error->set_dst_ip_anno(quoted.source());
    error->set_timestamp_anno(Timestamp::recent());
    SET_FIX_IP_SRC_ANNO(error, _settings.fix_source);
    return error;
  }

  Settings _settings;
  uint64_t _next_id = 1;
};

EXPORT_ELEMENT(ICMPError)

}  // namespace
}  // namespace flowkeel::driver
