// The base of IPClassifier and IPFilter, which differ only in how their arguments name outputs.
#pragma once
#include "driver/standard/match_program.hh"

namespace flowkeel::driver {

/// Provides the handler `program`.
class FilterElement : public Element {
 public:
  const char* port_count() const override { return "1/-"; }
  const char* processing() const override { return PUSH; }
  bool can_live_reconfigure() const override { return true; }
  void add_handlers() override;
  void push_batch(int port, PacketBatch* batch) override;

 protected:
  struct Rule {
    int output;
    String pattern;
  };
  /// Changes nothing on an error.
  int set_rules(const Vector<Rule>& rules, ErrorHandler* errh);

 private:
  String program() const { return _program.unparse(); }

  MatchProgram _program;
};

}  // namespace flowkeel::driver
