#include "elements/rewriters/patternreader.hh"

#include "elements/rewriters/iprewriterpatterns.hh"

#include <click/confparse.hh>

namespace flowkeel {
namespace {

bool read_port(const String& word, uint16_t& port) {
  int value = 0;
  if (!IntArg().parse(word, value) || value < 0 || value > UINT16_MAX) return false;
  port = value;
  return true;
}

bool read_source_ports(String word, Pattern& pattern) {
  if (word.back() == '#') pattern.port_choice = Pattern::PortChoice::kSequential;
  if (word.back() == '?') pattern.port_choice = Pattern::PortChoice::kRandom;
  if (pattern.port_choice != Pattern::PortChoice::kPreserve) word = word.substring(0, word.length() - 1);
  int dash = word.find_left('-');
  PortRange& range = pattern.source_ports.emplace();
  return read_port(dash < 0 ? word : word.substring(0, dash), range.low) &&
         read_port(word.substring(dash + 1), range.high) && range.low <= range.high && range.high != 0;
}

}  // namespace

std::vector<String> words_of(const String& argument) {
  Vector<String> words;
  cp_spacevec(argument, words);
  return {words.begin(), words.end()};
}

Fault PatternReader::read_pattern(Words words, const std::string& label, SharedPattern*& shared) {
  if (words.size() == 2)
    return read_pattern(std::array<String, 4>{words[0], "-", words[1], "-"}, label, shared);
  if (words.size() != 4) return "a pattern is 'SADDR SPORT DADDR DPORT'";
  shared = &_patterns.emplace_back();
  Pattern& pattern = shared->pattern;
  IPAddress address;
  if (words[0] != "-") {
    if (!IPAddressArg().parse(words[0], address, ArgContext(&_owner)))
      return "bad source address " + in_quotes(words[0]);
    pattern.sources = {to_ipv4(address)};
  }
  if (words[1] != "-" && !read_source_ports(words[1], pattern))
    return "bad source port " + in_quotes(words[1]);
  if (words[2] != "-") {
    if (!IPAddressArg().parse(words[2], address, ArgContext(&_owner)))
      return "bad destination address " + in_quotes(words[2]);
    pattern.destination = to_ipv4(address);
  }
  if (words[3] != "-") {
    uint16_t& port = pattern.destination_port.emplace();
    if (!read_port(words[3], port) || port == 0) return "bad destination port " + in_quotes(words[3]);
  }
  if (shared->sequential()) _state.declare("next_port_" + label, shared->next_port);
  return {};
}

Fault PatternReader::read_output(const String& word, uint8_t& output) {
  auto number = parse_number(view(word), UINT8_MAX);
  output = number.value_or(0);
  return number ? "" : "there is no output " + in_quotes(word);
}

Fault PatternReader::read_route(Words words, const std::string& label, Route& route) {
  if (words.size() != 3 && words.size() != 4 && words.size() != 6)
    return "expected 'SADDR SPORT DADDR DPORT' or a pattern's name, and then two outputs";
  for (size_t i = 0; i < 2; i++) {
    if (Fault fault = read_output(words.last(2)[i], route.outputs[i]); !fault.empty()) return fault;
  }
  if (words.size() > 3) return read_pattern(words.first(words.size() - 2), label, route.pattern);
  return IPRewriterPatterns::find(words[0], _owner, _references, route.pattern);
}

}  // namespace flowkeel
