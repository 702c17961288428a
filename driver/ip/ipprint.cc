/*
=c
IPPrint([LABEL, keywords])

=s ip
prints IP packets in the manner of tcpdump

=d
Prints a line for each packet whose IP header is marked, and passes every packet on. TCP, UDP and ICMP headers are
decoded as far as they are there. For TCP, the three numbers in parentheses are the sequence numbers used, the
packet's length and the IP length.

Keywords:

  LABEL      Text to start each line with.
  CONTENTS   Also show the packet's bytes: 'HEX', 'ASCII' or 'NONE'. Default 'NONE'.
  PAYLOAD    The same for the bytes after the TCP or UDP header, or else after the IP header. Not with CONTENTS.
  MAXLENGTH  How many of those bytes to show; all if negative. Default 1500.
  ID         Show the IP ID. Default false.
  TTL        Show the time to live. Default false.
  TOS        Show the type of service. Default false.
  LENGTH     Show the IP length. Default false.
  TIMESTAMP  Show the timestamp. Default true.
  AGGREGATE  Show the aggregate annotation. Default false.
  PAINT      Show the paint annotation. Default false.
  SWAP       Read a ping's ID and sequence number in network byte order. Default true.
  OUTFILE    Write to this file and not to standard error.
  ACTIVE     If false, print nothing. Default true.

=h active rw

=e
  Idle -> CheckIPHeader -> IPPrint(in, TTL true, PAYLOAD ASCII) -> Discard;
*/
#include <clicknet/tcp.h>

#include <click/nameinfo.hh>
#include <click/packet_anno.hh>

#include "driver/ip/datagram.hh"
#include "driver/standard/printer.hh"

namespace flowkeel::driver {
namespace {

class IPPrint final : public HeaderPrinter {
 public:
  const char* class_name() const override { return "IPPrint"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    Contents payload = Contents::none;
    Args args(conf, this, errh);
    args.read_p("LABEL", _label)
        .read("CONTENTS", ContentsArg(), _contents)
        .read("PAYLOAD", ContentsArg(), payload)
        .read("MAXLENGTH", _max_length)
        .read("ID", _id)
        .read("TTL", _ttl)
        .read("TOS", _tos)
        .read("LENGTH", _length)
        .read("AGGREGATE", _aggregate)
        .read("PAINT", _paint)
        .read("SWAP", _swap);
    if (complete(args) < 0) return -1;
    _payload_only = payload != Contents::none;
    if (_payload_only && _contents != Contents::none)
      return errh->error("give CONTENTS or PAYLOAD, not both");
    if (_payload_only) _contents = payload;
    return 0;
  }

 private:
  static String name_of(uint32_t type, int value, const char* otherwise) {
    const String name = NameInfo::revquery_int(type, nullptr, value);
    return name ? name : otherwise + String(value);
  }

  static String protocol_name(uint8_t protocol) {
    if (protocol == ip::kIcmp) return "icmp";
    return protocol == ip::kTcp ? "tcp" : protocol == ip::kUdp ? "udp" : "ip-proto-" + String(int{protocol});
  }

  static Bytes after_header(const Datagram& datagram) {
    return datagram.bytes().subspan(datagram.header_size());
  }

  bool describe(const Packet& packet, StringAccum& line) const override {
    if (!packet.has_network_header()) return false;
    if (_aggregate) line << '#' << AGGREGATE_ANNO(&packet);
    if (_paint) line << (_aggregate ? "." : "paint ") << int{PAINT_ANNO(&packet)};
    if (_aggregate || _paint) line << ": ";
    const Datagram datagram(&packet);
    if (!datagram) return line << "truncated-ip", true;
    if (_id) line << "id " << datagram.id() << ' ';
    if (_ttl) line << "ttl " << int{datagram.bytes()[ip::kTtl]} << ' ';
    if (_tos) line << "tos " << int{datagram.bytes()[1]} << ' ';
    if (_length) line << "length " << datagram.length() << ' ';

    const size_t header_size = describe_transport(datagram, packet.length(), line);
    if (datagram.is_fragment())
      line << " (frag " << datagram.id() << ':' << int(datagram.length() - datagram.header_size()) << '@'
           << datagram.fragment_offset() << (datagram.has_flag(ip::kMoreFragments) ? "+)" : ")");

    const Bytes rest = after_header(datagram);
    const Bytes shown = _payload_only ? rest.subspan(std::min(header_size, rest.size()))
                                      : Bytes(packet.data(), packet.length());
    if (_contents != Contents::none && _max_length && !shown.empty())
      append_contents(line << "\n  ", shown, _max_length, _contents, "\n  ");
    return true;
  }

  /// Returns the size of a TCP or UDP header, and otherwise 0.
  size_t describe_transport(const Datagram& datagram, uint32_t packet_length, StringAccum& line) const {
    const Bytes header = after_header(datagram);
    const int protocol = datagram.fragment_offset() == 0 ? datagram.protocol() : -1;
    if ((protocol == ip::kTcp || protocol == ip::kUdp) && header.size() >= 4)
      line << datagram.source() << '.' << load_be16(&header[0]) << " > " << datagram.destination() << '.'
           << load_be16(&header[2]) << ": ";
    else
      line << datagram.source() << " > " << datagram.destination() << ": ";

    if (protocol == ip::kTcp) {
      if (!describe_tcp(datagram, packet_length, line)) line << "truncated-tcp";
      return header.size() > tcp::kOffset ? (header[tcp::kOffset] >> 4) * size_t{4} : tcp::kSize;
    }
    if (protocol == ip::kUdp) {
      header.size() < udp::kSize ? line << "truncated-udp"
                                 : line << "udp " << load_be16(&header[udp::kLength]);
      return udp::kSize;
    }
    if (protocol != ip::kIcmp)
      line << protocol_name(datagram.protocol());
    else if (!describe_icmp(header, line))
      line << "truncated-icmp";
    return 0;
  }

  // These return false where the header is cut short.

  static bool describe_tcp(const Datagram& datagram, uint32_t packet_length, StringAccum& line) {
    const Bytes header = after_header(datagram);
    if (header.size() <= tcp::kFlags) return false;
    const uint8_t flags = header[tcp::kFlags];
    for (const auto& [flag, letter] : {std::pair{TH_SYN, 'S'}, {TH_FIN, 'F'}, {TH_RST, 'R'}, {TH_PUSH, 'P'}})
      if (flags & flag) line << letter;
    if (!(flags & (TH_SYN | TH_FIN | TH_RST | TH_PUSH))) line << '.';
    const uint32_t first = ntohl(load<uint32_t>(&header[4]));
    const int used = int(datagram.length() - datagram.header_size()) - (header[tcp::kOffset] >> 4) * 4 +
                     !!(flags & TH_SYN) + !!(flags & TH_FIN);
    line << ' ' << first << ':' << first + used << '(' << used << ',' << packet_length << ','
         << datagram.length() << ')';
    if (flags & TH_ACK) line << " ack " << ntohl(load<uint32_t>(&header[8]));
    if (header.size() < 16) return false;
    line << " win " << load_be16(&header[14]);
    return true;
  }

  bool describe_icmp(Bytes message, StringAccum& line) const {
    if (message.size() < 2) return false;
    const uint8_t type = message[0], code = message[1];
    const String type_name = name_of(NameInfo::T_ICMP_TYPE, type, "type ");
    line << "icmp ";
    if (type == ICMP_UNREACH) return describe_unreachable(message, line);
    line << type_name;
    if (type == ICMP_ECHO || type == ICMP_ECHOREPLY) {
      line << ' ';
      if (message.size() < icmp::kSize) return false;
      const auto number = [&](size_t at) {
        return _swap ? load_be16(&message[at]) : load<uint16_t>(&message[at]);
      };
      line << '(' << number(4) << ", " << number(6) << ')';
    } else if (code || NameInfo::revquery_int(NameInfo::T_ICMP_CODE + type, nullptr, code)) {
      line << ' ' << name_of(NameInfo::T_ICMP_CODE + type, code, "code ");
    }
    return true;
  }

  static bool describe_unreachable(Bytes message, StringAccum& line) {
    const uint8_t code = message[1];
    const Datagram quoted(message.subspan(std::min(icmp::kSize, message.size())));
    const bool has_quote = quoted.bytes().size() >= ip::kSize;
    if (has_quote) line << quoted.destination() << ' ';
    line << "unreachable " << name_of(NameInfo::T_ICMP_CODE + ICMP_UNREACH, code, "code ");
    if (!has_quote) return line << ' ', false;
    if (code == ICMP_UNREACH_NEEDFRAG && load_be16(&message[6]))
      line << " (mtu " << load_be16(&message[6]) << ')';
    if (code == ICMP_UNREACH_PROTOCOL || code == ICMP_UNREACH_PORT)
      line << ' ' << name_of(NameInfo::T_IP_PROTO, quoted.protocol(), "");
    if (code != ICMP_UNREACH_PORT) return true;
    if (!quoted || after_header(quoted).size() < 4) return false;
    line << '/' << load_be16(&after_header(quoted)[2]);
    return true;
  }

  Contents _contents = Contents::none;
  int _max_length = 1500;
  bool _payload_only = false, _swap = true;
  bool _id = false, _ttl = false, _tos = false, _length = false, _aggregate = false, _paint = false;
};

EXPORT_ELEMENT(IPPrint)

}  // namespace
}  // namespace flowkeel::driver
