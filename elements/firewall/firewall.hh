#pragma once

#include "elements/common/background.hh"
#include "elements/firewall/recipe.hh"
#include "elements/functions/functionelement.hh"

#include <flowkeel/firewall/filter.hh>

#include <flowkeel/firewall/shared.hh>

namespace flowkeel {

/*
=c
Firewall([RULES, keywords])

=s flowkeel
stateful IPv4 and IPv6 firewall

=d
Takes IP packets from the inside on input 0 and from the outside on input 1, and emits those that it accepts
on the output of the same number. Its answer to a packet that it rejects leaves by the other output.

Rules decide a connection's first packet; the first that matches wins, and with none the packet is dropped. The
rest of an accepted connection passes both ways, as do ICMP errors about it. TCP segments must fit their
connection's state and windows. Fragments are judged as whole datagrams. A full table never gives up an
established connection. docs/firewall.md is the manual, and docs/rule-files.md has the formats.

Keywords:

  RULES                   A rule file: Flowkeel's format, a block list or ClassBench.
  RULE                    One statement. May be repeated; these come before the file's. Quote one with commas.
  SET                     A name and a file of addresses, for rules to use as @NAME. May be repeated.
  CAPACITY                IPv4 connections. Default 262144.
  CAPACITY6               IPv6 connections; with 0, IPv6 is dropped. Default the lesser of CAPACITY and 65536.
  STRICT                  Whether to check TCP's handshake and windows. Default true.
  SHARED                  Lets a Sharing element share the connections. It excludes STRICT and ETHERNET. Default false.
  ETHERNET                Whether packets are Ethernet frames, with up to two VLAN tags. Default false.
  INSIDE_VLAN             Without ETHERNET, the VLAN that rules see on input 0. Default 0.
  OUTSIDE_VLAN            The same for input 1.
  REJECT_RATE             The most answers to rejected packets in a second. Default 1000.
  TCP_TIMEOUT             For an established connection. Default 7440s.
  TCP_TRANSITORY_TIMEOUT  For one that is opening or has closed. Default 240s.
  UDP_TIMEOUT             For UDP, and protocols with no ports. Default 300s.
  UNANSWERED_TIMEOUT      For those, until the first reply. Default UDP_TIMEOUT if that is given, and else 30s.
  ICMP_TIMEOUT            Default 60s.

=h count r
Connections in the tables.

=h connections r
A line for each: protocol, inside end, outside end, and any VLANs.

=h memory r
Bytes that the tables take.

=h evictions r
Unanswered and closed connections that have made room in a full table.

=h policy r
JSON: the format of the rules, how many rules, stages, chains, sets and prefixes they have, their hash, the
bytes of their classifier, and the seconds that they took to load.

=h counters r
JSON: packets and bytes for each stage's default, and for 10000 rules. The parameter, if any, is the number of
the first.

=h reload w
Takes all the arguments anew, and switches to them at once or not at all. CAPACITY, CAPACITY6 and ETHERNET
cannot change. A large policy is loaded in the background: see reload_status.

=h reload_status r
Of the last reload that was started: "pending", "done", or "failed: " and the cause.

=h flow_page, flow_events, flow_deleted r
For `flowkeel flows`: a page of flows, those that began or ended, and the result of the last `flow_delete`.

=h flow_delete w
Deletes a page of the flows that match. See docs/flows.md.

=h drops r
A line for each reason, with its count.

=e
  fw :: Firewall(RULE accept outbound, RULE accept inbound tcp to 198.18.1.10 port 22, RULE reject);
*/
class Firewall : public FunctionOf<firewall::ConnectionFilter> {
 public:
  const char* class_name() const override { return "Firewall"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;

 private:
  bool allocate(size_t part, uint32_t capacity) override;
  void receive(int port, Packet* first) override;
  void process(size_t part, int port, std::span<Work> batch) override;
  std::optional<uint64_t> knowledge_of(int port, Bytes packet, Drop drop) const override;

  // Returns what is wrong; empty if the recipe is now in force.
  std::string install(const FirewallRecipe& recipe, size_t shards);
  int reload(const String& text, ErrorHandler* errh);
  std::string reload_status() const;
  static int read_counters(int, String& text, Element* element, const Handler*, ErrorHandler* errh);

  std::string count() const {
    return total([](const auto& core) { return core.connections.size() + core.connections6.size(); });
  }
  std::string memory() const {
    return total([](const auto& core) { return core.connections.memory() + core.connections6.memory(); });
  }
  std::string evictions() const {
    return total([](const auto& core) { return core.evictions; });
  }
  std::string policy() const { return _current.regime()->summary(); }
  std::string connections() const;

  uint32_t _capacity6 = 0;
  bool _ethernet = false;
  firewall::CurrentRegime _current;
  std::optional<firewall::SharedConnections<FlowKey>> _shared;
  std::optional<firewall::SharedConnections<FlowKey6>> _shared6;
  std::shared_future<std::string>
      _reload;  // last, because destroying it waits for a thread that uses the rest
};

}  // namespace flowkeel
