#include "elements/functions/iprewriter.hh"

#include <click/confparse.hh>

namespace flowkeel {
namespace {

std::string wrong(const char* what, const String& word) {
  return "bad " + std::string(what) + " '" + word.c_str() + "'";
}

// `words` are SADDR SPORT DADDR DPORT.
std::string parse_pattern(const String* words, const Element* context, Pattern& pattern) {
  IPAddress address;
  if (words[0] != "-") {
    if (!IPAddressArg().parse(words[0], address, ArgContext(context)))
      return wrong("source address", words[0]);
    pattern.sources = {to_ipv4(address)};
  }
  if (std::string_view ports = view(words[1]); ports != "-") {
    if (ports.ends_with('#')) pattern.port_choice = Pattern::PortChoice::kSequential;
    if (ports.ends_with('?')) pattern.port_choice = Pattern::PortChoice::kRandom;
    if (pattern.port_choice != Pattern::PortChoice::kPreserve) ports.remove_suffix(1);
    pattern.source_ports = parse_ports(ports);
    if (!pattern.source_ports || pattern.source_ports->low == 0) return wrong("source port", words[1]);
  }
  if (words[2] != "-") {
    if (!IPAddressArg().parse(words[2], address, ArgContext(context)))
      return wrong("destination address", words[2]);
    pattern.destination = to_ipv4(address);
  }
  if (words[3] != "-") {
    pattern.destination_port = parse_number(view(words[3]), 65535);
    if (pattern.destination_port.value_or(0) == 0) return wrong("destination port", words[3]);
  }
  return {};
}

}  // namespace

std::string IPRewriter::parse_input(const String& spec, Pattern& pattern) const {
  Vector<String> words;
  cp_spacevec(spec, words);
  auto is = [&](const char* verb, int size) { return words.size() == size && words[0] == verb; };
  if (is("passthrough", 2) || is("nochange", 2)) words[0] = "pass";
  if (is("drop", 1) || is("discard", 1)) return {};
  if (!is("pass", 2) && !is("keep", 3) && !is("pattern", 7)) {
    return "expected 'drop', 'pass OUTPUT', 'keep FOUTPUT ROUTPUT' or 'pattern SADDR SPORT DADDR DPORT "
           "FOUTPUT "
           "ROUTPUT', not '" +
           std::string(view(spec)) + "'";
  }
  pattern.action = is("pass", 2) ? Pattern::Action::kPass : Pattern::Action::kMap;
  int first = is("pattern", 7) ? 5 : 1;
  for (int i = first; i < words.size(); i++) {
    auto output = parse_number(view(words[i]), 255);
    if (!output || static_cast<int>(*output) >= noutputs())
      return "there is no output '" + std::string(view(words[i])) + "'";
    (i == first ? pattern.output : pattern.reply_output) = *output;
  }
  return is("pattern", 7) ? parse_pattern(&words[1], this, pattern) : "";
}

int IPRewriter::configure(Vector<String>& conf, ErrorHandler* errh) {
  Timeouts timeouts;
  timeouts.tcp = 24 * 3600'000;
  timeouts.tcp_opening = 300'000;
  _rewrites = _sets_destination = true;

  // Keywords are in capitals, and input specifications are not.
  Vector<String> specs;
  Vector<String> keywords;
  for (const String& argument : conf) {
    (!argument.empty() && argument[0] >= 'A' && argument[0] <= 'Z' ? keywords : specs).push_back(argument);
  }
  Args args(keywords, this, errh);
  read_capacity(args, "MAPPING_CAPACITY")
      .read("TCP_TIMEOUT", TimeoutArg(), timeouts.tcp)
      .read("TCP_NODATA_TIMEOUT", TimeoutArg(), timeouts.tcp_opening)
      .read("TCP_DONE_TIMEOUT", TimeoutArg(), timeouts.tcp_closing)
      .read("UDP_TIMEOUT", TimeoutArg(), timeouts.udp)
      .read("DST_ANNO", _sets_destination);
  if (args.complete() < 0) return -1;
  if (specs.size() != ninputs()) {
    return errh->error("needs one input specification for each input: it has %d for %d", specs.size(),
                       ninputs());
  }

  std::vector<Pattern> inputs(specs.size());
  for (int i = 0; i < specs.size(); i++) {
    std::string fault = parse_input(specs[i], inputs[i]);
    if (!fault.empty()) return errh->error("input %d: %s", i, fault.c_str());
  }
  // A pattern may change either port, so a flow's two directions need not meet in one shard.
  make_cores(false, [&](Translator& core, unsigned) {
    core.style = Translator::Style::kRewriter;
    core.inputs = inputs;
    core.timeouts = timeouts;
    core.shards = _state.shards();
    _state.declare("mappings", core.mappings);
  });
  return 0;
}

void IPRewriter::add_handlers() {
  FunctionElement::add_handlers();
  add_reader<IPRewriter, &IPRewriter::size>("table_size");
  add_reader<IPRewriter, &IPRewriter::size>("size");
  add_reader<IPRewriter, &IPRewriter::failures>("mapping_failures");
}

EXPORT_ELEMENT(IPRewriter)

}  // namespace flowkeel
