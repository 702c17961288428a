#pragma once

#include "elements/rewriters/patternreader.hh"

#include <map>

namespace flowkeel {

/*
=c
IPRewriterPatterns(NAME SADDR SPORT DADDR DPORT, ...)

=s flowkeel
names patterns for rewriters and mappers

=d
On Click and FastClick, which have their own, this class is called FlowkeelIPRewriterPatterns.

Each argument gives a name to a pattern, which is written as for IPRewriter. All who use a pattern with sequential
ports take them from one sequence, whose position is declared state.

A name holds throughout the graph. Different compounds may define the same one, and each then uses its own.

=e
  IPRewriterPatterns(outbound 198.18.2.254 1024-65535 - -, web - - 198.18.1.10 8080);
  rw :: IPRewriter(pattern outbound 0 1, pattern web 1 0);
*/
class IPRewriterPatterns : public PatternElement {
 public:
  const char* class_name() const override { return "IPRewriterPatterns"; }
  void* cast(const char* name) override;
  int configure_phase() const override { return kPatternsPhase; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;

  // The pattern that `name` means to `user`.
  static Fault find(const String& name, const Element& user, References& references, SharedPattern*& pattern);

 private:
  static std::vector<IPRewriterPatterns*> definers(const String& name, const Element& user);

  std::map<std::string, SharedPattern*> _named;
};

}  // namespace flowkeel
