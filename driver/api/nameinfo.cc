#include <netdb.h>

#include <algorithm>
#include <click/nameinfo.hh>
#include <click/packet_anno.hh>
#include <click/router.hh>
#include <click/standard/scheduleinfo.hh>
#include <map>
#include <optional>
#include <span>

#include "driver/api/compound_names.hh"

struct flowkeel::driver::DefinedNames : std::map<std::tuple<uint32_t, String, String>, String> {};

using flowkeel::driver::compound_prefix;

namespace {

struct BuiltInName {
  std::string_view name;
  int32_t value;
};

// clang-format off
// `tcpudp`, `transp` and `payload` are IPFilter's pseudo-protocols.
constexpr BuiltInName protocol_names[] = {
    {"icmp", 1}, {"igmp", 2}, {"ipip", 4}, {"tcp", 6}, {"udp", 17}, {"dccp", 33}, {"sctp", 132},
    {"tcpudp", 256}, {"transp", 257}, {"payload", 258}};

// These work without /etc/services, which containers often lack.
constexpr BuiltInName port_names[] = {
    {"echo", 7}, {"discard", 9}, {"daytime", 13}, {"chargen", 19}, {"ftp-data", 20}, {"ftp", 21}, {"ssh", 22},
    {"telnet", 23}, {"smtp", 25}, {"domain", 53}, {"dns", 53}, {"bootps", 67}, {"bootpc", 68}, {"tftp", 69},
    {"finger", 79}, {"www", 80}, {"http", 80}, {"pop3", 110}, {"sunrpc", 111}, {"auth", 113}, {"nntp", 119},
    {"ntp", 123}, {"netbios-ns", 137}, {"netbios-dgm", 138}, {"netbios-ssn", 139}, {"snmp", 161},
    {"snmp-trap", 162}, {"irc", 194}, {"imap3", 220}, {"https", 443}, {"route", 520}, {"rip", 520},
    {"imaps", 993}, {"pop3s", 995}};

constexpr BuiltInName icmp_type_names[] = {
    {"echo-reply", 0}, {"unreachable", 3}, {"sourcequench", 4}, {"redirect", 5}, {"echo", 8},
    {"routeradvert", 9}, {"routersolicit", 10}, {"timeexceeded", 11}, {"parameterproblem", 12},
    {"timestamp", 13}, {"timestamp-reply", 14}, {"inforeq", 15}, {"inforeq-reply", 16}, {"maskreq", 17},
    {"maskreq-reply", 18}};
constexpr BuiltInName unreachable_names[] = {
    {"net", 0}, {"host", 1}, {"protocol", 2}, {"port", 3}, {"needfrag", 4}, {"srcroutefail", 5},
    {"netunknown", 6}, {"hostunknown", 7}, {"isolated", 8}, {"netprohibited", 9}, {"hostprohibited", 10},
    {"tosnet", 11}, {"toshost", 12}, {"filterprohibited", 13}, {"hostprecedence", 14},
    {"precedencecutoff", 15}};
constexpr BuiltInName redirect_names[] = {{"net", 0}, {"host", 1}, {"tosnet", 2}, {"toshost", 3}};
constexpr BuiltInName time_exceeded_names[] = {{"transit", 0}, {"reassembly", 1}};
constexpr BuiltInName parameter_problem_names[] = {{"erroratptr", 0}, {"missingopt", 1}, {"length", 2}};

#define ANNO(name) {#name, name##_ANNO_OFFSET | name##_ANNO_SIZE << 16}
constexpr BuiltInName annotation_names[] = {
    ANNO(AGGREGATE), ANNO(DST_IP), ANNO(DST_IP6), ANNO(EXTRA_LENGTH), ANNO(EXTRA_PACKETS),
    ANNO(FIRST_TIMESTAMP), ANNO(FIX_IP_SRC), ANNO(ICMP_PARAMPROB), ANNO(MISC_IP), ANNO(PACKET_NUMBER),
    ANNO(PAINT), ANNO(SEQUENCE_NUMBER), ANNO(VLAN_TCI), {"VLAN", VLAN_TCI_ANNO_OFFSET | 2 << 16}};
#undef ANNO
// clang-format on

bool is_port_type(uint32_t type) { return (type & ~0xFFFFU) == NameInfo::T_IP_PORT; }

std::span<const BuiltInName> built_in_names(uint32_t type) {
  if (is_port_type(type)) return port_names;
  switch (type) {
    case NameInfo::T_IP_PROTO:
      return protocol_names;
    case NameInfo::T_ANNOTATION:
      return annotation_names;
    case NameInfo::T_ICMP_TYPE:
      return icmp_type_names;
    case NameInfo::T_ICMP_CODE + 3:
      return unreachable_names;
    case NameInfo::T_ICMP_CODE + 5:
      return redirect_names;
    case NameInfo::T_ICMP_CODE + 11:
      return time_exceeded_names;
    case NameInfo::T_ICMP_CODE + 12:
      return parameter_problem_names;
    default:
      return {};
  }
}

std::optional<int32_t> built_in_value(uint32_t type, const String& name) {
  for (const BuiltInName& entry : built_in_names(type))
    if (entry.name == name.view()) return entry.value;
  if (!cp_is_word(name)) return std::nullopt;
  if (type == NameInfo::T_IP_PROTO)
    if (const protoent* protocol = getprotobyname(name.c_str())) return protocol->p_proto;
  if (is_port_type(type)) {
    const char* protocol = type == NameInfo::T_TCP_PORT   ? "tcp"
                           : type == NameInfo::T_UDP_PORT ? "udp"
                                                          : nullptr;
    if (const servent* service = getservbyname(name.c_str(), protocol)) return ntohs(service->s_port);
  }
  return std::nullopt;
}

template <typename T>
bool query_number(uint32_t type, const Element* context, const String& name, T* value) {
  return IntArg().parse(name, *value) || NameInfo::query(type, context, name, value, sizeof *value);
}

}  // namespace

bool NameInfo::define(uint32_t type, const Element* context, const String& name, const void* value,
                      size_t size) {
  if (!context) return false;
  auto& names = context->router()->_defined_names;
  if (!names) names = std::make_shared<flowkeel::driver::DefinedNames>();
  (*names)[{type, compound_prefix(context->name()), name}] =
      String(static_cast<const char*>(value), static_cast<int>(size));
  return true;
}

const String* NameInfo::defined(uint32_t type, const Element* context, const String& prefix,
                                const String& name) {
  const auto& names = context->router()->_defined_names;
  if (!names) return nullptr;
  const auto found = names->find({type, prefix, name});
  return found == names->end() ? nullptr : &found->second;
}

bool NameInfo::query(uint32_t type, const Element* context, const String& name, void* value, size_t size) {
  if (context) {
    String prefix = context->name();
    do {
      prefix = compound_prefix(prefix);
      if (const String* bytes = defined(type, context, prefix, name); bytes && bytes->view().size() == size) {
        memcpy(value, bytes->data(), size);
        return true;
      }
    } while (prefix);
  }
  const std::optional<int32_t> built_in = built_in_value(type, name);
  if (!built_in || size != sizeof *built_in) return false;
  memcpy(value, &*built_in, size);
  return true;
}

bool NameInfo::query_int(uint32_t type, const Element* context, const String& name, int32_t* value) {
  return query_number(type, context, name, value);
}

bool NameInfo::query_int(uint32_t type, const Element* context, const String& name, uint32_t* value) {
  return query_number(type, context, name, value);
}

String NameInfo::revquery_int(uint32_t type, const Element*, int32_t value) {
  for (const BuiltInName& entry : built_in_names(type))
    if (entry.value == value) return String(entry.name);
  return {};
}

bool NamedIntArg::parse(const String& text, int& result, const ArgContext& args) const {
  return NameInfo::query_int(type, args.context(), text, &result) ||
         args.expected("an integer or a known name", text);
}

bool IPPortArg::parse(const String& text, uint16_t& result, const ArgContext& args) const {
  uint32_t port = 0;
  if (!NameInfo::query_int(NameInfo::T_IP_PORT + ip_p, args.context(), text, &port) || port > UINT16_MAX)
    return args.expected("a port from 0 to 65535, or a service's name", text);
  result = static_cast<uint16_t>(port);
  return true;
}

bool AnnoArg::parse(const String& text, int& result, const ArgContext& args) const {
  int found = 0;
  const bool named = NameInfo::query(NameInfo::T_ANNOTATION, args.context(), text, &found, sizeof found);
  if (!named && !BoundedIntArg(0, UINT16_MAX).parse(text, found))
    return args.expected("an annotation's name or offset", text);
  const int offset = found & 0xFFFF, length = found >> 16;
  if ((size > 0 && length && length != size) || offset + std::max(size, 1) > Packet::anno_size)
    return args.expected(ErrorHandler::xformat("a %d-byte annotation within the packet's %d bytes",
                                               std::max(size, 1), int{Packet::anno_size})
                             .c_str(),
                         text);
  result = size > 0 ? offset : found;
  return true;
}

int ScheduleInfo::query(const Element* element, ErrorHandler*) {
  double share = 1;
  for (String name = element->name(); name;) {
    // The outermost mention of a name holds, and is scaled by the share of the compound that it is made in.
    String scope = compound_prefix(name);
    for (int length = 0; length <= scope.length(); ++length) {
      if (length && name[length - 1] != '/') continue;
      const String prefix = name.substring(0, length);
      if (const String* bytes =
              NameInfo::defined(NameInfo::T_SCHEDULEINFO, element, prefix, name.substring(length))) {
        double factor = 1;
        memcpy(&factor, bytes->data(), sizeof factor);
        share *= factor;
        scope = prefix;
      }
    }
    name = scope.substring(0, -1);
  }
  return static_cast<int>(std::clamp<double>(share * int{Task::DEFAULT_TICKETS}, 1, Task::MAX_TICKETS));
}
