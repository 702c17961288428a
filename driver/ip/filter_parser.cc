#include "driver/ip/filter_parser.hh"

#include <clicknet/ip.h>

#include <algorithm>
#include <click/nameinfo.hh>
#include <flowkeel/net/headers.hh>

#include "driver/api/suggest.hh"
#include "driver/ip/filter_primitive.hh"

namespace flowkeel::driver {
namespace {

Vector<String> filter_tokens(const String& pattern) {
  const auto in_word = [](unsigned char c) { return isalnum(c) || c > 127 || (c && strchr("-_./:@", c)); };
  Vector<String> tokens;
  for (const char *at = pattern.begin(), *end; at < pattern.end(); at = end) {
    end = at + 1;
    if (isspace(static_cast<unsigned char>(*at))) continue;
    if (in_word(*at))
      end = std::find_if_not(at, pattern.end(), in_word);
    else if (end < pattern.end() &&
             (*end == '=' ? strchr("=!<>", *at) != nullptr : *end == *at && strchr("&|", *at)))
      ++end;
    tokens.emplace_back(at, end);
  }
  return tokens;
}

/// After a fault, the input seems to have ended, so the descent unwinds without further checks.
class FilterParser {
 public:
  FilterParser(MatchProgram& program, const String& pattern, const Element* context)
      : _program(program), _context(context), _tokens(filter_tokens(pattern)) {}

  String add_rule(int output) {
    const Condition condition = _tokens.empty() ? _program.always() : expression();
    if (peek()) expected("'and', 'or' or the end");
    _program.add_rule(condition, output);
    return _fault;
  }

 private:
  using Condition = MatchProgram::Condition;
  using Primitive = FilterPrimitive;
  using Words = std::initializer_list<const char*>;
  static constexpr int deepest = 64;

  String peek(int ahead = 0) const {
    return !_fault && _at + ahead < _tokens.size() ? _tokens[_at + ahead] : "";
  }
  bool sees(Words words, int ahead = 0) const {
    return std::ranges::any_of(words, [token = peek(ahead)](const char* word) { return token == word; });
  }
  bool accept(Words words) { return sees(words) && ++_at; }
  void require(const char* word) {
    if (!accept({word})) expected("'" + String(word) + "'");
  }
  void fail(const String& fault) {
    if (!_fault) _fault = fault;
  }
  void expected(const String& what, const String& hint = "") {
    fail("expected " + what +
         (peek() ? ", not '" + peek().printable().substring(0, 80) + "'" + hint : " at the end"));
  }
  bool at_end_of_term() const { return sees({"", "or", "||", ")", "?", ":"}); }

  template <typename Parse>
  Condition nested(Parse&& parse) {
    if (++_depth > deepest) fail("nested more than " + String(deepest) + " deep");
    Condition result = _fault ? Condition() : parse();
    --_depth;
    return result;
  }

  Condition expression() {
    Condition choice = conjunction();
    while (accept({"or", "||"})) choice = _program.either(std::move(choice), [&] { return conjunction(); });
    if (!accept({"?"})) return choice;
    _program.continue_here(choice.yes);
    Condition then = nested([&] { return expression(); });
    require(":");
    _program.continue_here(choice.no);
    return MatchProgram::merge(std::move(then), nested([&] { return expression(); }));
  }

  /// Factors side by side must all hold, with or without `and`.
  Condition conjunction() {
    Condition all = factor();
    while (accept({"and", "&&"}) || !at_end_of_term())
      all = _program.both(std::move(all), [&] { return factor(); });
    return all;
  }

  Condition factor() {
    if (accept({"not", "!"})) return nested([&] { return factor(); }).negated();
    if (accept({"true", "-", "any", "all"})) return _program.always();
    if (accept({"false"})) return _program.always().negated();
    if (accept({"("})) {
      Condition inner = nested([&] { return expression(); });
      require(")");
      return inner;
    }
    _previous = primitive();
    return _fault ? Condition() : _previous.add_to(_program);
  }

  Primitive primitive() {
    Primitive result;
    while (qualifier(result)) continue;
    if (!result.field && header_flag(result)) return result;
    const bool about_protocol = !result.field || result.field->kind == FilterField::protocol;
    // The name for two protocols is no value of the field.
    if (about_protocol && !result.protocol && accept({"tcpudp"})) result.protocol = Primitive::tcp_or_udp;
    const bool bare = at_end_of_term() || sees({"and", "&&", "not", "!", "("});
    if (bare && result.protocol && about_protocol) {
      if (result.direction) fail("a protocol has no src or dst");
      return result.field.reset(), result;
    }

    const bool masked = accept({"&"});
    if (masked) result.mask = mask();
    result.relation = relation();
    if (!result.field) infer_field(result);
    if (_fault) return result;
    check_qualifiers(result, masked);
    value(result);
    if (!result.protocol) result.protocol = result.field->implied_protocol;
    return result;
  }

  // The words before a value, in any order.

  bool qualifier(Primitive& result) {
    if (sees({"ip"}) && !sees({"["}, 1)) return ++_at;
    if (!result.direction) {
      result.direction = direction();
      if (result.direction) return true;
    }
    if (result.field && result.field->kind == FilterField::ether) return accept({"host"});
    if (const FilterField* field = result.field ? nullptr : FilterField::named(peek())) {
      result.field = *field;
      return ++_at;
    }
    if (!result.field && accept({"ip"})) return bytes_field(result, MatchProgram::network);
    if (result.field && !(result.field->kind == FilterField::port && sees({"tcp", "udp"}))) return false;

    const std::optional<int> protocol = named(NameInfo::T_IP_PROTO);
    if (!protocol || *protocol > Primitive::any_protocol || address_field()) return false;
    if (result.protocol) fail("two protocols in a row; write 'or' between them");
    result.protocol = protocol;
    ++_at;
    return sees({"["}) ? bytes_field(result, MatchProgram::transport) : true;
  }

  Primitive::Direction direction() {
    if (!sees({"src", "dst", "dest"})) return Primitive::unstated;
    const bool source = sees({"src"});
    const bool pair =
        sees({"and", "&&", "or", "||"}, 1) && (source ? sees({"dst", "dest"}, 2) : sees({"src"}, 2));
    const bool both = sees({"and", "&&"}, 1);
    _at += pair ? 3 : 1;
    if (pair) return both ? Primitive::both : Primitive::either;
    return source ? Primitive::source : Primitive::destination;
  }

  /// `[POSITION]` or `[POSITION:LENGTH]`, after which no qualifier can come.
  bool bytes_field(Primitive& result, MatchProgram::Layer layer) {
    require("[");
    String text;
    for (; !sees({"", "]"}); ++_at) text += peek();
    require("]");
    const int colon = text.find_left(':');
    uint16_t offset = 0;
    uint32_t size = 1;
    if (!IntArg().parse(colon < 0 ? text : text.substring(0, colon), offset) ||
        (colon >= 0 && !BoundedIntArg(1, 4).parse(text.substring(colon + 1), size)))
      fail("expected [POSITION] or [POSITION:LENGTH], with a length from 1 to 4");
    result.field = {"[...]", FilterField::number, layer, offset, size, ~0U >> (32 - 8 * size)};
    return false;
  }

  bool header_flag(Primitive& result) {
    const bool fragment = sees({"frag", "unfrag"});
    if (!fragment && !sees({"ect", "ce"})) return false;
    result.field = fragment ? FilterField{"frag", FilterField::number, MatchProgram::network, 6, 2, 0x3FFF}
                            : FilterField{"ecn", FilterField::number, MatchProgram::network, 1, 1, 0x03};
    result.relation = sees({"frag", "ect"}) ? Primitive::unequal : Primitive::equal;
    result.value = sees({"ce"}) ? 3 : 0;
    if (result.direction) fail("'" + peek() + "' has no src or dst");
    return ++_at;
  }

  uint32_t mask() {
    uint32_t bits = 0;
    if (IPAddress dotted; !IntArg().parse(peek(), bits))
      IPAddressArg::parse(peek(), dotted, _context) ? void(bits = ntohl(dotted)) : expected("a mask");
    ++_at;
    return bits;
  }

  Primitive::Relation relation() {
    if (accept({"!="})) return Primitive::unequal;
    if (accept({">"})) return Primitive::greater;
    if (accept({">="})) return Primitive::at_least;
    if (accept({"<"})) return Primitive::less;
    if (accept({"<="})) return Primitive::at_most;
    accept({"==", "="});
    return Primitive::equal;
  }

  // Values, and what the next token would be as each kind of value.

  std::optional<int> named(uint32_t type) const {
    int32_t value = 0;
    if (!peek() || isdigit(static_cast<unsigned char>(peek()[0]))) return {};
    return NameInfo::query(type, _context, peek(), &value, sizeof value) ? std::optional(value)
                                                                         : std::nullopt;
  }

  std::optional<int> named_port(std::optional<int> protocol) const {
    if (protocol && protocol != Primitive::tcp_or_udp) return named(NameInfo::T_IP_PORT + *protocol);
    const std::optional<int> port = named(NameInfo::T_TCP_PORT);
    return port ? port : named(NameInfo::T_UDP_PORT);
  }

  std::optional<int> named_tcp_flag() const {
    int bit = 1;
    for (const char* flag : {"fin", "syn", "rst", "psh", "ack", "urg"})
      if (const int value = std::exchange(bit, 2 * bit); peek() == flag) return value;
    return {};
  }

  const char* address_field() const {
    IPAddress address, bits;
    EtherAddress ether;
    if (IPAddressArg::parse(peek(), address, _context)) return sees({"mask"}, 1) ? "net" : "host";
    if (IPPrefixArg().parse(peek(), address, bits, _context)) return "net";
    return EtherAddressArg::parse(peek(), ether, _context) ? "ether" : nullptr;
  }

  static bool has_ports(std::optional<int> protocol) {
    return !protocol || protocol == ip::kTcp || protocol == ip::kUdp || protocol == Primitive::tcp_or_udp ||
           protocol == IP_PROTO_SCTP || protocol == IP_PROTO_DCCP || protocol == IP_PROTO_UDPLITE;
  }

  const char* field_of_name(std::optional<int> protocol) {
    if (named_tcp_flag()) return "opt";
    if (const char* field = address_field()) return field;
    const bool is_type = protocol.value_or(ip::kIcmp) == ip::kIcmp && named(NameInfo::T_ICMP_TYPE);
    const bool is_port = has_ports(protocol) && named_port(protocol);
    if (is_type && is_port) fail("'" + peek() + "' is ambiguous; write 'port' or 'icmp type' before it");
    if (is_type || is_port) return is_type ? "type" : "port";
    if (named(NameInfo::T_IP_PROTO)) return "proto";
    Vector<String> known = FilterField::names();
    known.insert(known.end(), {"src", "dst", "tcp", "udp", "icmp", "frag", "unfrag", "and", "not"});
    expected("a field, a protocol, an address or a known name", suggest(peek(), known));
    return "proto";
  }

  /// A value with no field before it takes what it leaves unsaid from the last primitive: `src port 80 or 81`.
  void infer_field(Primitive& result) {
    if (uint32_t number = 0; !IntArg().parse(peek(), number)) {
      result.field = *FilterField::named(field_of_name(result.protocol));
    } else {
      result.field = _previous.field;
      if (!result.field && _previous.protocol) result.field = *FilterField::named("proto");
      if (!result.field || result.field->kind >= FilterField::tcp_flags)
        return fail("say what '" + peek() + "' is, as in 'port " + peek() + "'");
      if (!result.protocol && result.field->layer == MatchProgram::transport)
        result.protocol = _previous.protocol;
    }
    if (!result.direction && result.field->destination_offset) result.direction = _previous.direction;
    if (!result.protocol && result.field->kind == FilterField::port && has_ports(_previous.protocol))
      result.protocol = _previous.protocol;
  }

  void check_qualifiers(const Primitive& result, bool masked) {
    const FilterField& field = *result.field;
    const String name = "'" + String(field.name) + "'";
    const bool ordered = result.relation != Primitive::equal && result.relation != Primitive::unequal;
    if (result.direction && !field.destination_offset) fail(name + " has no src or dst");
    if (field.kind == FilterField::port
            ? !has_ports(result.protocol)
            : result.protocol && field.implied_protocol && result.protocol != field.implied_protocol)
      fail("protocol " + String(*result.protocol) + " has no " + name);
    if (field.kind == FilterField::tcp_flags && (masked || result.relation != Primitive::equal))
      fail("a TCP flag takes no mask or comparison; use 'not', or tcp[13]");
    if (field.kind >= FilterField::host && ordered) fail("addresses can only be compared with == and !=");
    if (field.kind == FilterField::ether && masked) fail("an Ethernet address takes no mask");
    if (masked && result.mask > field.largest()) fail("the mask is wider than " + name);
  }

  void value(Primitive& result) {
    const FilterField& field = *result.field;
    if (field.kind == FilterField::ether) {
      if (!EtherAddressArg::parse(peek(), result.ether, _context)) expected("an Ethernet address");
    } else if (field.kind == FilterField::host || field.kind == FilterField::net) {
      address_value(result);
    } else {
      std::optional<int> name;
      if (field.kind == FilterField::protocol) name = named(NameInfo::T_IP_PROTO);
      if (field.kind == FilterField::port) name = named_port(result.protocol);
      if (field.kind == FilterField::icmp_type) name = named(NameInfo::T_ICMP_TYPE);
      if (field.kind == FilterField::tcp_flags) name = named_tcp_flag();
      result.value = name.value_or(0);
      if ((!name && !IntArg().parse(peek(), result.value)) || result.value > field.largest())
        expected("a value for '" + String(field.name) + "' from 0 to " + String(field.largest()));
      if (field.kind == FilterField::tcp_flags) result.mask = result.value;
    }
    ++_at;
  }

  /// Leaves the last token of the address unread.
  void address_value(Primitive& result) {
    IPAddress address, bits = IPAddress::make_broadcast();
    if (result.field->kind == FilterField::host) {
      if (!IPAddressArg::parse(peek(), address, _context)) expected("an IP address");
    } else if (sees({"mask"}, 1) && IPAddressArg::parse(peek(), address, _context)) {
      _at += 2;
      if (!IPAddressArg::parse(peek(), bits, _context)) expected("a mask such as 255.255.0.0");
    } else if (!IPPrefixArg().parse(peek(), address, bits, _context)) {
      expected("ADDRESS/LENGTH or ADDRESS mask MASK");
    }
    result.value = ntohl(address);
    result.mask &= ntohl(bits);
  }

  MatchProgram& _program;
  const Element* _context;
  Vector<String> _tokens;
  int _at = 0, _depth = 0;
  Primitive _previous;
  String _fault;
};

}  // namespace

String add_filter_rule(MatchProgram& program, const String& pattern, int output, const Element* context) {
  return FilterParser(program, pattern, context).add_rule(output);
}

}  // namespace flowkeel::driver
