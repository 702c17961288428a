#pragma once

#include "elements/common/listelement.hh"
#include "elements/privacy/gatewayrecipe.hh"

#include <flowkeel/privacy/rules/publication.hh>

namespace flowkeel {

/*
=c
PrefixMatchRules(KEY, RULES [, keywords])

=s flowkeel
encrypts a policy for a provider

=d
The engine of `flowkeel private rules`. It does its work when it is configured, and writes no file.

Keywords:

  KEY, RULES, POOL, SERVICE, REVEAL
             As for PrefixMatchEncrypt.
  LABELS     The label file so far, if there is one.
  STEP       update, retire or forget. Default update.
  INTERFACE  Write for nftables, on a host where outbound packets arrive on this interface.

=h policy r
What the provider is to load.

=h labels r
The label file after this step.

=h names r
JSON: the version of the rules, whether the last is still loaded beside it, and the names of the pool's addresses
and of the services.

=e
  rules :: PrefixMatchRules(KEY site.key, RULES edge.rules);
  DriverManager(print rules.policy)
*/
class PrefixMatchRules final : public ListElement {
 public:
  const char* class_name() const override { return "PrefixMatchRules"; }
  const char* port_count() const override { return PORTS_0_0; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;

 private:
  void receive(int, Packet*) override {}
  void make(const GatewayRecipe& recipe, privacy::Step step, const std::optional<std::string>& interface);

  std::string policy() const { return _policy; }
  std::string labels() const { return _labels; }
  std::string names() const { return _names; }

  std::string _policy;
  std::string _labels;
  std::string _names;
};

}  // namespace flowkeel
