/*
=c
IPClassifier(PATTERN, ...)

=s ip
chooses an output by IP and transport headers

=d
Sends each packet, whose IP header must be marked, to the output of the first pattern that it matches, and frees it
if there is none. An output that no packet can reach gets a warning.

A pattern is made of these primitives, where END is `src', `dst', `src and dst' or, by default, `src or dst':

  [END] host ADDRESS
  [END] net ADDRESS/LENGTH, or [END] net ADDRESS mask MASK
  [END] ether host ADDRESS             needs the MAC header annotation
  [END] [tcp | udp] port PORT          a number, or a name such as www or domain
  ip proto PROTOCOL                    a number, or a name such as icmp, tcp or udp
  ip vers N, ip hl N, ip tos N, ip dscp N, ip len N, ip id N, ip ttl N
  ip frag, ip unfrag, ip ect, ip ce
  tcp opt FLAG                         fin, syn, rst, psh, ack or urg
  tcp win N
  icmp type TYPE                       a number, or a name such as echo or unreachable
  ip[POSITION:LENGTH] N                1 to 4 bytes of the IP header; LENGTH is 1 by default
  transp[POSITION:LENGTH] N            the same after it; tcp[...], udp[...] and icmp[...] test the protocol too
  true, false                          `-', `any' and `all' mean true

Before a value may stand `& MASK', and then one of `==', `!=', `<', `<=', `>' and `>='. Addresses take only the
first two, and `tcp opt' none. `!=', `<=' and `<' deny the whole of `==', `>' and `>=', so `port != 80' and
`port < 1024' each speak of both ports. A primitive about the transport header holds only for its own protocol and
only for a first fragment. No primitive holds for a packet that is too short to have its field.

Primitives are joined by `not' (`!'), `and' (`&&', or nothing), `or' (`||') and `A ? B : C', from the tightest to
the loosest, and by parentheses, at most 64 deep. The colon needs spaces around it.

Words that the value makes plain may be left out: `tcp', `syn', `www', `src 198.18.0.0/15'. A value with no field
before it takes the END of the primitive before it, and a number also takes its field, as in `dst tcp port 80 or
8080'. Addresses and ports may be names from AddressInfo and PortInfo.

=h program r
The tests that the patterns became, a line for each.

=h pattern0 rw
The first pattern. There is such a handler for each output.

=h config rw
Writing replaces all the patterns.

=e
  IPClassifier(dst tcp port www or https, syn and not ack, icmp type echo, -)
*/
#include <click/confparse.hh>
#include <click/error.hh>

#include "driver/ip/filter_element.hh"

namespace flowkeel::driver {
namespace {

class IPClassifier final : public FilterElement {
 public:
  const char* class_name() const override { return "IPClassifier"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    if (conf.size() != noutputs())
      return errh->error("there are %d patterns, but %d outputs are connected", conf.size(), noutputs());
    Vector<Rule> rules;
    for (const String& pattern : conf) rules.push_back({rules.size(), cp_unquote(pattern)});
    if (set_rules(rules, errh) < 0) return -1;
    _patterns = conf;
    return 0;
  }

  void add_handlers() override {
    FilterElement::add_handlers();
    for (int port = 0; port < noutputs(); ++port)
      set_handler("pattern" + String(port), Handler::f_read | Handler::f_write, access_pattern, port);
  }

 private:
  static int access_pattern(int operation, String& text, Element* element, const Handler* handler,
                            ErrorHandler* errh) {
    Vector<String> patterns = static_cast<IPClassifier*>(element)->_patterns;
    String& pattern = patterns[reinterpret_cast<intptr_t>(handler->read_user_data())];
    if (operation == Handler::f_read) return text = pattern, 0;
    pattern = cp_uncomment(text);
    // An empty pattern would match everything.
    return pattern ? element->reconfigure(cp_unargvec(patterns), errh) : errh->error("expected a pattern");
  }

  Vector<String> _patterns;
};

EXPORT_ELEMENT(IPClassifier)

}  // namespace
}  // namespace flowkeel::driver
