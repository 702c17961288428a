/*
=c
ARPResponder(ADDRESS[/LENGTH]... ETHER, ...)

=s arp
answers ARP requests

=d
Replaces each ARP request, which starts with its Ethernet header, by the reply if an argument holds the address that
is asked for. The longest prefix decides, and a prefix makes this proxy ARP. The reply has the request's VLAN
annotation. Any other packet leaves by output 1, or is freed.

A name from AddressInfo that has both kinds of address can stand for a whole argument. The table holds up to
65,536 prefixes, and is searched in order.

=h table r
A line for each prefix, with its Ethernet address.

=h lookup r
Given an IP address, the answer for it, if there is one.

=h add w
Takes what an argument would.

=h remove w
Takes a prefix.

=h config rw
Writing replaces the table.

=e
  Idle -> Classifier(12/0806 20/0001) -> ARPResponder(198.18.1.254 02:00:00:00:00:01) -> Discard;
*/
#include <algorithm>
#include <click/packet_anno.hh>
#include <click/straccum.hh>

#include "driver/ethernet/frames.hh"
#include "driver/standard/batches.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class ARPResponder final : public Screen<ARPResponder> {
 public:
  const char* class_name() const override { return "ARPResponder"; }
  bool can_live_reconfigure() const override { return true; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    Vector<Answer> answers;
    for (const String& argument : conf)
      if (argument && parse(argument, answers, errh) < 0) return -1;
    _answers.swap(answers);
    return 0;
  }

  void add_handlers() override {
    add_getter<&ARPResponder::table>(this, "table");
    add_lookup<&ARPResponder::lookup>(this, "lookup");
    add_setter<&ARPResponder::add>(this, "add");
    add_setter<&ARPResponder::remove>(this, "remove");
  }

  Packet* screen(Packet* packet, Rejects& rejects) const {
    const std::optional<ArpMessage> request = ArpMessage::in_frame(packet);
    const Answer* answer = request && request->operation == ARPOP_REQUEST ? find(request->target) : nullptr;
    if (!answer) return rejects.take(packet);
    const ArpMessage reply{ARPOP_REPLY, answer->ether, request->sender_ether, request->target,
                           request->sender};
    Packet* frame = reply.make_frame(request->sender_ether, VLAN_TCI_ANNO(packet));
    packet->kill();
    return frame;
  }

 private:
  static constexpr int capacity = 65536;

  struct Answer {
    IPAddress network, mask;
    EtherAddress ether;
  };

  /// A name that has both an address and a prefix means the address.
  bool parse_prefix(const String& word, Answer& answer) const {
    answer.mask = IPAddress::make_broadcast();
    const bool parsed = IPAddressArg::parse(word, answer.network, this) ||
                        IPPrefixArg().parse(word, answer.network, answer.mask, this);
    answer.network &= answer.mask;
    return parsed;
  }

  /// Changes nothing on an error.
  int parse(const String& argument, Vector<Answer>& answers, ErrorHandler* errh) const {
    PrefixErrorHandler errors(errh, "'" + argument.printable().substring(0, 80) + "': ");
    Vector<Answer> added;
    Vector<EtherAddress> stated, implied;
    for (String rest = argument; const String word = cp_shift_spacevec(rest);) {
      Answer answer;
      const bool is_prefix = parse_prefix(word, answer);
      if (is_prefix) added.push_back(answer);
      if (EtherAddressArg::parse(word, answer.ether, this))
        (is_prefix ? implied : stated).push_back(answer.ether);
      else if (!is_prefix)
        return errors.error("'%.80s' is no IP address, prefix or Ethernet address", word.printable().c_str());
    }
    if (added.empty() || stated.size() > 1 || (stated.empty() && implied.empty()))
      return errors.error("expected IP addresses or prefixes, and one Ethernet address");
    if (answers.size() + added.size() > capacity)
      return errh->error("the table holds at most %d prefixes", capacity);
    for (Answer& answer : added) {
      answer.ether = stated.empty() ? implied.back() : stated[0];
      const auto wider = [&](const Answer& other) {
        return other.mask != answer.mask && (other.mask & answer.mask) == other.mask &&
               answer.network.matches_prefix(other.network, other.mask);
      };
      answers.insert(std::ranges::find_if(answers, wider), answer);
    }
    return 0;
  }

  const Answer* find(IPAddress address) const {
    for (const Answer& answer : _answers)
      if (address.matches_prefix(answer.network, answer.mask)) return &answer;
    return nullptr;
  }

  int add(const String& text, ErrorHandler* errh) { return parse(text, _answers, errh); }

  int remove(const String& text, ErrorHandler* errh) {
    Answer gone;
    const auto same = [&](const Answer& answer) {
      return answer.network == gone.network && answer.mask == gone.mask;
    };
    if (parse_prefix(text, gone) && std::erase_if(_answers, same)) return 0;
    return errh->error("'%.80s' is not in the table", text.printable().c_str());
  }

  String lookup(IPAddress address) const {
    const Answer* answer = find(address);
    return answer ? answer->ether.unparse() : String();
  }

  String table() const {
    StringAccum text;
    for (const Answer& answer : _answers)
      text << answer.network.unparse_with_mask(answer.mask) << ' ' << answer.ether << '\n';
    return text.take_string();
  }

  Vector<Answer> _answers;  // each before all that contain it
};

EXPORT_ELEMENT(ARPResponder)

}  // namespace
}  // namespace flowkeel::driver
