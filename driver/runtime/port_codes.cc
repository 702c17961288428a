#include "driver/runtime/port_codes.hh"

#include <bitset>
#include <charconv>
#include <climits>

namespace flowkeel::driver {
namespace {

/// One side of "inputs/outputs". A code with no slash is for both.
std::string_view side_of(std::string_view code, bool is_output) {
  const size_t slash = code.find('/');
  if (slash == std::string_view::npos) return code;
  return is_output ? code.substr(slash + 1) : code.substr(0, slash);
}

/// A port's flow code: a letter, '#', or a set of those in brackets, which '^' inverts. The last one repeats.
struct FlowSet {
  FlowSet(std::string_view codes, int port) {
    std::string_view code;
    for (int i = 0; i <= port && !codes.empty(); ++i) {
      code = codes.substr(0, codes[0] == '[' ? std::min(codes.find(']'), codes.size()) + 1 : 1);
      codes.remove_prefix(code.size());
    }
    inverted = code.starts_with("[^");
    numbered = code.find('#') != std::string_view::npos;
    for (const unsigned char c : code)
      if (isalpha(c)) letters.set(c);
    if (inverted) letters.flip();
    own_port = port;
  }
  bool has_number(int port) const { return (numbered && port == own_port) != inverted; }

  std::bitset<256> letters;
  bool inverted, numbered;
  int own_port;
};

}  // namespace

bool allowed_ports(const Element& element, bool is_output, int ninputs, PortRange& range) {
  const std::string_view code = side_of(element.port_count(), is_output);
  if (code.starts_with('=')) {
    range.low = range.high = ninputs + static_cast<int>(code.size()) - 1;
    return is_output && code.find_first_not_of('+', 1) == std::string_view::npos;
  }
  range = {0, INT_MAX};
  const char* at =
      code.starts_with('-') ? code.begin() : std::from_chars(code.begin(), code.end(), range.low).ptr;
  if (at == code.end()) {
    range.high = range.low;
    return !code.empty();
  }
  return *at == '-' && std::from_chars(at + 1, code.end(), range.high).ptr == code.end();
}

char port_processing(const Element& element, bool is_output, int port) {
  const std::string_view codes = side_of(element.processing(), is_output);
  return codes.empty() ? 'a' : static_cast<char>(tolower(codes[std::min<size_t>(port, codes.size() - 1)]));
}

bool packets_flow(const Element& element, int input, int output) {
  const std::string_view code = element.flow_code();
  if (code == Element::COMPLETE_FLOW) return true;
  const FlowSet in(side_of(code, false), input), out(side_of(code, true), output);
  return (in.letters & out.letters).any() || (in.has_number(input) && out.has_number(input)) ||
         (in.has_number(output) && out.has_number(output));
}

}  // namespace flowkeel::driver
