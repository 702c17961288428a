/*
=c
Classifier(PATTERN, ...)

=s classification
chooses an output by the packet's bytes

=d
Sends each packet to the output of the first pattern that it matches, and frees it if there is none. An output
that no packet can reach gets a warning.

A pattern is `-', which matches everything, or clauses that must all hold. A clause is OFFSET/VALUE or
OFFSET/VALUE%MASK: a decimal offset, and whole bytes in hexadecimal, where `?' matches any digit. It does not hold
for a packet too short to have those bytes. A leading `!' inverts it.

=h program r
The tests that the patterns became, a line for each.

=h config rw
Writing replaces the patterns.

=e
  Classifier(12/0806 20/0001, 12/0800, -)  // ARP requests, IPv4, the rest
*/
#include "driver/api/characters.hh"
#include "driver/standard/batches.hh"
#include "driver/standard/match_program.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

/// Turns a clause into a test for each word that it covers. Returns what is wrong with the text, or null.
const char* parse_clause(const String& text, Vector<MatchProgram::Test>& tests) {
  const int slash = text.find_left('/'), percent = text.find_left('%');
  uint16_t offset = 0;
  if (slash < 0 || !IntArg(10).parse(text.substring(0, slash), offset))
    return "expected OFFSET/VALUE or OFFSET/VALUE%MASK";
  const String value = text.substring(slash + 1, (percent < 0 ? text.length() : percent) - slash - 1);
  const String mask = percent < 0 ? String() : text.substring(percent + 1);
  if (!value || value.length() % 2) return "the value needs an even number of hexadecimal digits";
  if (percent >= 0 && mask.length() != value.length()) return "the mask must be as long as the value";

  for (int i = 0; i < value.length(); ++i) {
    const int digit = value[i] == '?' ? 0 : hex_value(value[i]), bits = mask ? hex_value(mask[i]) : 0xF;
    if (digit < 0 || bits < 0) return "expected hexadecimal digits";
    if (value[i] == '?' || !bits) continue;
    const uint32_t nibble = 2 * offset + i, word = nibble / 8 * 4, shift = 28 - nibble % 8 * 4;
    if (tests.empty() || tests.back().offset != word) tests.push_back({.offset = word});
    tests.back().end = nibble / 2 + 1;
    tests.back().mask |= uint32_t(bits) << shift;
    tests.back().value |= uint32_t(digit & bits) << shift;
  }
  return nullptr;
}

class Classifier final : public Element {
 public:
  const char* class_name() const override { return "Classifier"; }
  const char* port_count() const override { return "1/-"; }
  const char* processing() const override { return PUSH; }
  bool can_live_reconfigure() const override { return true; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    if (conf.size() != noutputs())
      return errh->error("there are %d patterns, but %d outputs are connected", conf.size(), noutputs());
    MatchProgram program;
    for (int port = 0; port < conf.size(); ++port) {
      MatchProgram::Condition pattern = program.always();
      for (String rest = conf[port] == "-" ? "" : conf[port]; String word = cp_shift_spacevec(rest);) {
        if (word == "!") word += cp_shift_spacevec(rest);
        const bool inverted = word.starts_with("!");
        Vector<MatchProgram::Test> tests;
        if (const char* fault = parse_clause(word.substring(inverted), tests))
          return errh->error("pattern %d, '%.80s': %s", port, word.c_str(), fault);
        pattern = program.both(std::move(pattern), [&] { return add_clause(program, tests, inverted); });
      }
      program.add_rule(pattern, port);
    }
    program.finish(noutputs(), errh);
    _program = std::move(program);
    return 0;
  }

  void add_handlers() override { add_getter<&Classifier::program>(this, "program"); }

  void push_batch(int, PacketBatch* batch) override {
    Sorter sorter(this);
    Bytes windows[MatchProgram::nlayers];
    FOR_EACH_PACKET_SAFE (batch, packet) {
      windows[MatchProgram::data] = {packet->data(), packet->length()};
      sorter.add(_program.run(windows), packet);
    }
  }

 private:
  static MatchProgram::Condition add_clause(MatchProgram& program, const Vector<MatchProgram::Test>& tests,
                                            bool inverted) {
    MatchProgram::Condition clause = program.always();
    for (const auto& test : tests)
      clause = program.both(std::move(clause), [&] { return program.test(test); });
    return inverted ? std::move(clause).negated() : std::move(clause);
  }

  String program() const { return _program.unparse(); }

  MatchProgram _program;
};

EXPORT_ELEMENT(Classifier)

}  // namespace
}  // namespace flowkeel::driver
