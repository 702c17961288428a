#include "elements/rewriters/rewriterelement.hh"

#include "elements/rewriters/mapperelement.hh"

#include <click/router.hh>

namespace flowkeel {
namespace {

// A keyword is in capitals and has a value. A mapper's name may be in capitals too, but stands alone.
bool is_keyword_argument(const String& argument) {
  std::vector<String> words = words_of(argument);
  return words.size() > 1 && words[0][0] >= 'A' && words[0][0] <= 'Z';
}

}  // namespace

RewriterElement::RewriterElement(Rewriter::Kind kind) {
  _core.kind = kind;
  _core.limit = &_limit;
  _core.timeouts.tcp = 24 * 3600'000;
  _core.timeouts.tcp_opening = _core.timeouts.icmp = 300'000;
  _rewrites = _sets_destination = _shares_tables = true;
}

void* RewriterElement::cast(const char* name) {
  return std::string_view(name) == kCastName ? this : FunctionElement::cast(name);
}

bool RewriterElement::GuaranteeArg::parse(const String& text, Millis& result, const ArgContext& args) {
  return SecondsArg(3).parse(text, result, args) && (result == 0 || TimeoutArg::parse(text, result, args));
}

void RewriterElement::read_tcp_timeouts(Args& args) {
  args.read("TCP_TIMEOUT", TimeoutArg(), _core.timeouts.tcp)
      .read("TCP_NODATA_TIMEOUT", TimeoutArg(), _core.timeouts.tcp_opening)
      .read("TCP_DONE_TIMEOUT", TimeoutArg(), _core.timeouts.tcp_closing)
      .read("TCP_GUARANTEE", GuaranteeArg(), _core.guarantees.tcp);
}

Fault RewriterElement::read_input(const String& spec, int number, Rewriter::Input& input) {
  std::vector<String> words = words_of(spec);
  auto is = [&](const char* verb, size_t size) { return words.size() == size && words[0] == verb; };
  auto read_route = [&](Words route) {
    input.mapper = &_mappers.emplace_back();
    return _reader.read_route(route, std::to_string(number), input.mapper->routes.emplace_back());
  };
  Fault fault;
  if (is("drop", 1) || is("discard", 1)) return fault;
  if (is("pass", 2) || is("passthrough", 2) || is("nochange", 2)) {
    fault = PatternReader::read_output(words[1], input.pass.emplace());
  } else if (is("keep", 3)) {
    fault = read_route(std::array<String, 4>{"-", "-", words[1], words[2]});
  } else if (words.size() > 1 && words[0] == "pattern") {
    fault = read_route(Words(words).subspan(1));
  } else if (words.size() == 1 && router()->find(words[0], this) != nullptr) {
    MapperElement* element = nullptr;
    fault = _references.find(words[0], element);
    if (element != nullptr) input.mapper = &element->mapper();
  } else {
    return "expected 'drop', 'pass OUTPUT', 'keep FOUTPUT ROUTPUT', 'pattern PATTERN FOUTPUT ROUTPUT' or a "
           "mapper's name, not " +
           in_quotes(spec);
  }
  if (!fault.empty()) return fault;

  int highest = input.pass.value_or(0);
  if (input.mapper != nullptr) {
    for (const Route& route : input.mapper->routes)
      highest = std::max<int>(highest, std::ranges::max(route.outputs));
  }
  return highest < noutputs() ? "" : "there is no output " + in_quotes(String(highest));
}

Fault RewriterElement::read_limit(const String& text) {
  if (text.empty()) return {};
  if (router()->find(text, this) != nullptr) return _references.find(text, _shares_with);
  _limit.configured = true;
  if (BoundedIntArg(1U, kLargestTable).parse(text, _limit.allocated)) return {};
  return "expected a number from 1 to " + std::to_string(kLargestTable) + " or a rewriter's name, not " +
         in_quotes(text);
}

int RewriterElement::configure(Vector<String>& conf, ErrorHandler* errh) {
  Vector<String> specs;
  Vector<String> keywords;
  for (const String& argument : conf) (is_keyword_argument(argument) ? keywords : specs).push_back(argument);
  String limit;
  Millis reap_interval = 0;  // any is met: a mapping ends the moment that it times out
  Args args(keywords, this, errh);
  read_keywords(args);
  args.read("MAPPING_CAPACITY", AnyArg(), limit)
      .read("REAP_INTERVAL", SecondsArg(3), reap_interval)
      .read("DST_ANNO", _sets_destination);
  if (args.complete() < 0) return -1;
  if (Fault fault = read_limit(limit); !fault.empty())
    return errh->error("MAPPING_CAPACITY: %s", fault.c_str());
  if (specs.size() != ninputs()) {
    return errh->error("needs one input specification for each input: it has %d for %d", specs.size(),
                       ninputs());
  }
  if (_streaming_timeout != 0 && _streaming_timeout != _core.timeouts.udp)
    _core.streaming_timeout = _streaming_timeout;

  // A pattern may change either port, so a flow's two directions need not meet in one shard.
  open_state(false);
  _core.sharding = _state.sharding();
  _state.declare("mappings", _core.mappings);
  _state.declare("capacity", _limit.lowered);
  _state.declare("capacity", _resize);
  for (int i = 0; i < specs.size(); i++) {
    Fault fault = read_input(specs[i], i, _core.inputs.emplace_back());
    if (!fault.empty()) return errh->error("input %d: %s", i, fault.c_str());
  }
  return 0;
}

void RewriterElement::expect_edits(uint32_t connections) {
  if (std::exchange(_edited_connections, connections) == 0) _state.declare("streams", _core.streams);
}

int RewriterElement::initialize(ErrorHandler* errh) {
  if (_references.check(errh) < 0) return -1;
  RewriterElement* owner = this;
  for (int steps = 0; owner->_shares_with != nullptr; steps++, owner = owner->_shares_with) {
    if (steps == router()->nelements())
      return errh->error("MAPPING_CAPACITY: these rewriters only name each other; give one of them a number");
  }
  _core.limit = &owner->_limit;
  _core.limit->members.push_back(&_core);
  _capacity = _core.limit->allocated;
  return FunctionElement::initialize(errh);
}

bool RewriterElement::allocate(size_t, uint32_t capacity) {
  return _core.mappings.allocate(capacity) &&
         (_edited_connections == 0 || _core.streams.allocate(std::min(capacity, _edited_connections)));
}

int RewriterElement::write_capacity(const String& text, ErrorHandler* errh) {
  uint32_t capacity = 0;
  if (!BoundedIntArg(0U, _capacity).parse(cp_uncomment(text), capacity))
    return errh->error("expected a number from 0 to %u, which the table was allocated for", _capacity);
  Turn turn(*this);
  keep_time();
  if (_state.perform(_resize, std::bit_cast<std::array<uint8_t, 4>>(capacity))) return 0;
  return errh->error("this node does not run the function now");
}

int RewriterElement::look_up(String& text, ErrorHandler* errh) {
  IPAddress source;
  IPAddress destination;
  uint16_t from = 0;
  uint16_t to = 0;
  if (Args(this, errh)
          .push_back_words(text)
          .read_mp("SADDR", source)
          .read_mp("SPORT", IPPortArg(ip::kTcp), from)
          .read_mp("DADDR", destination)
          .read_mp("DPORT", IPPortArg(ip::kTcp), to)
          .complete() < 0) {
    return -1;
  }
  Turn turn(*this);
  text = String();
  if (auto found = _core.peek(
          FlowKey::of(to_ipv4(source), Be16::of(from), to_ipv4(destination), Be16::of(to), ip::kTcp))) {
    std::string words = to_string(found->source(), found->source_port()) + " " +
                        to_string(found->destination(), found->destination_port());
    std::ranges::replace(words, ':', ' ');
    text = words.c_str();
  }
  return 0;
}

void RewriterElement::add_table_handler(const char* name, uint8_t protocol) {
  auto read = [](Element* element, void* which) {
    auto* self = static_cast<RewriterElement*>(element);
    Turn turn(*self);
    return String(self->_core.describe(reinterpret_cast<uintptr_t>(which)).c_str());
  };
  add_read_handler(name, read, int{protocol}, Handler::f_expensive);
}

void RewriterElement::add_lookup_handler(const char* name) {
  set_handler(name, Handler::f_read | Handler::f_read_param,
              [](int, String& text, Element* element, const Handler*, ErrorHandler* errh) {
                return static_cast<RewriterElement*>(element)->look_up(text, errh);
              });
}

void RewriterElement::add_handlers() {
  FunctionElement::add_handlers();
  add_reader<RewriterElement, &RewriterElement::table_size>("table_size");
  add_reader<RewriterElement, &RewriterElement::size>("size");
  add_reader<RewriterElement, &RewriterElement::failures>("mapping_failures");
  add_reader<RewriterElement, &RewriterElement::capacity>("capacity");
  add_write_handler("capacity", [](const String& text, Element* element, void*, ErrorHandler* errh) {
    return static_cast<RewriterElement*>(element)->write_capacity(text, errh);
  });
}

}  // namespace flowkeel
