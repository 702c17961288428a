#include "elements/traffic/scanguard.hh"

#include <click/confparse.hh>

#include <flowkeel/net/mapped.hh>

namespace flowkeel {
namespace {

std::optional<Prefix6> read_either_prefix(std::string_view text) {
  const size_t slash = std::min(text.find('/'), text.size());
  const std::optional<Ipv4> four = parse_ipv4(text.substr(0, slash));
  const std::optional<Ipv6> address = four ? mapped(*four) : parse_ipv6(text.substr(0, slash));
  const unsigned bits = four ? 32 : 128;
  const std::optional<uint64_t> length =
      slash == text.size() ? bits : parse_number(text.substr(slash + 1), bits);
  if (!address || !length) return std::nullopt;
  return Prefix6{*address, static_cast<uint8_t>(128 - bits + *length)};
}

}  // namespace

int ScanGuard::configure(Vector<String>& conf, ErrorHandler* errh) {
  guard::Settings& settings = _guard.settings;
  String direction = "inbound";
  String per = "service";
  Vector<String> exempt;
  uint32_t flood_packets = 0;
  _capacity = 1 << 16;
  _reassembles = true;
  Args args(conf, this, errh);
  read_capacity(args, "CAPACITY")
      .read("DIRECTION", WordArg(), direction)
      .read("SCAN_TARGETS", settings.scan_targets)
      .read("SCAN_PERIOD", TimeoutArg(), settings.scan_period)
      .read("BLOCK", TimeoutArg(), settings.block)
      .read("FLOOD_PACKETS", flood_packets)
      .read("FLOOD_PERIOD", TimeoutArg(), settings.flood_period)
      .read("FLOOD_PER", WordArg(), per)
      .read_all("EXEMPT", AnyArg(), exempt);
  if (args.complete() < 0) return -1;
  settings.flood_packets = flood_packets;
  unsigned ways = 0;
  if (!choose_word(direction, {"outbound", "inbound", "both"}, ways))
    return errh->error("DIRECTION: expected 'inbound', 'outbound' or 'both', not '%s'", direction.c_str());
  settings.watches = {ways != 1, ways != 0};
  if (!choose_word(per, {"service", "destination", "source"}, settings.flood_per))
    return errh->error("FLOOD_PER: expected 'service', 'destination' or 'source', not '%s'", per.c_str());
  if (settings.flood_period == 0) return errh->error("FLOOD_PERIOD must be at least 1 ms");
  if (settings.scan_targets >= _capacity) return errh->error("SCAN_TARGETS must be below CAPACITY");
  for (const String& text : exempt) {
    const std::optional<Prefix6> prefix = read_either_prefix(view(text));
    if (!prefix) return errh->error("EXEMPT: '%s' is not an address or a prefix", text.c_str());
    settings.exempt.push_back(*prefix);
  }

  open_state(false);
  _guard.declare(
      [&](const char* name, Object& object) {
        _state.shards() == 1 ? _state.declare(name, object, 0) : _state.declare(name, object);
      },
      [&](const char* name, Convergent& object) { _state.declare(name, object); });
  _state.declare("unblock", static_cast<Input&>(*this));
  return 0;
}

std::string ScanGuard::blocked() const {
  std::string text;
  _state.at_rest([&] {
    _guard.blocked.for_each([&](const Ipv6& host, bool) {
      text += (is_mapped(host) ? to_string(unmapped<Ipv4>(host)) : to_string(host) + "/64") + "\n";
    });
  });
  return text;
}

int ScanGuard::unblock(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto& self = *static_cast<ScanGuard*>(element);
  const String word = cp_uncomment(text);
  const std::optional<Prefix6> prefix = read_either_prefix(view(word));
  if (!prefix) return errh->error("'%s' is not an address", word.c_str());
  const auto host = std::bit_cast<std::array<uint8_t, sizeof(Ipv6)>>(guard::Guard::host_of(prefix->address));
  Turn turn(self);
  return self._state.perform_on(0, self, host) ? 0 : errh->error("this node does not run the function");
}

void ScanGuard::add_handlers() {
  FunctionElement::add_handlers();
  add_reader<ScanGuard, &ScanGuard::blocked>("blocked");
  add_reader<ScanGuard, &ScanGuard::count>("count");
  add_reader<ScanGuard, &ScanGuard::unwatched>("unwatched");
  add_reader<ScanGuard, &ScanGuard::memory>("memory");
  add_write_handler("unblock", unblock, 0);
}

EXPORT_ELEMENT(ScanGuard)

}  // namespace flowkeel
