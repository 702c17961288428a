/*
=c
IPFilter(ACTION PATTERN, ...)

=s ip
a stateless firewall

=d
Does to each packet, whose IP header must be marked, the action of the first rule whose pattern it matches. A packet
that matches none is freed. The patterns are those of IPClassifier.

An action is an output's number, `allow' for output 0, or `deny' or `drop' to free the packet.

=h program r
The tests that the rules became, a line for each.

=h config rw
Writing replaces the rules.

=e
  IPFilter(deny src net 198.18.1.0/24, allow tcp and ack, allow dst tcp port ssh, deny all)
*/
#include <click/args.hh>

#include "driver/ip/filter_element.hh"

namespace flowkeel::driver {
namespace {

class IPFilter final : public FilterElement {
 public:
  const char* class_name() const override { return "IPFilter"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    Vector<Rule> rules;
    for (const String& argument : conf) {
      String pattern = cp_unquote(argument);
      const String action = cp_shift_spacevec(pattern);
      int output = action == "allow" ? 0 : MatchProgram::no_output;
      const bool named = action == "allow" || action == "deny" || action == "drop";
      if (action && !named && !BoundedIntArg(0, INT32_MAX).parse(action, output))
        return errh->error("pattern %d: expected allow, deny, drop or an output's number, not '%.80s'",
                           rules.size(), action.printable().c_str());
      if (output >= noutputs())
        return errh->error("pattern %d: output %d is not connected", rules.size(), output);
      // An empty argument, as after a last comma, is no rule; it still counts, so that errors name the right one.
      rules.push_back({output, action ? pattern : "false"});
    }
    return set_rules(rules, errh);
  }
};

EXPORT_ELEMENT(IPFilter)

}  // namespace
}  // namespace flowkeel::driver
