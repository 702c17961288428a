#pragma once

#include "elements/common/background.hh"
#include "elements/privacy/gatewayrecipe.hh"
#include "elements/privacy/prefixmatchhalf.hh"

#include <click/timer.hh>

#include <flowkeel/privacy/gateway/encryptor.hh>

namespace flowkeel {

/*
=c
PrefixMatchEncrypt(KEY, RULES or LABELS [, keywords])

=s flowkeel
seals packets so that a provider can filter them but not read them

=d
Takes IPv4 and IPv6 packets from the inside on input 0 and from the outside on input 1, and emits them as sealed
IPv6 packets on the output of the same number. Their addresses and ports match the rules that `flowkeel private
rules` makes, and nothing else. With only output 0, all leave there. PrefixMatchDecrypt opens what comes back.
docs/private.md is the manual.

A SYN's maximum segment size is lowered to fit MTU. Fragments are sealed as whole datagrams. A packet that is too
big is cut up after sealing if its sender allows that. If not, an ICMP error leaves in clear, by output 2 for the
inside or output 3 for the outside.

Keywords:

  KEY       A file from `flowkeel private keygen`.
  RULES     A rule file, as Firewall reads it.
  LABELS    Instead of RULES: a file from `flowkeel private rules --labels`. Rules can then be updated.
  MODE      flow or endpoint. Default flow, in which no two connections share a name.
  POOL      An address of the provider's NAT. Needs MODE endpoint. May be repeated.
  SERVICE   'tcp|udp ADDRESS:PORT BACKEND:PORT...': what the provider's load balancer may do. Likewise.
  REVEAL    ttl or dscp: a field to copy to the sealed packet. May be repeated.
  MTU       The largest sealed packet, at least 1280. Default 1420.
  CHECKSUM  Whether to drop packets with a wrong checksum. Default true.
  GATEWAY   From 1 to 65535, and different for gateways that share a key. After a restart, a gateway with a
            number refuses what it sealed before.
  CAPACITY  Flows that are remembered. Default 262144.
  CAPTURE   Packets come from a file: there is no MTU, clamp, checksum check or limit on age, and datagrams
            stay whole. Default false.

=h count r
Sealed packets emitted.

=h drops r
A line for each reason, with its count.

=h flows, evictions r
Flows in the table, and live ones that have had to make room.

=h memory r
Bytes that the labels, the rules and the flows take.

=h version r
Of the rules in force, as the label file counts them.

=h key_id r
The number of the master key that seals.

=h reload w
Reads the files again in the background, and switches at once or not at all. It may be given all the arguments
anew, of which MODE, GATEWAY, CAPACITY and CAPTURE cannot change.

=h reload_status r
Of the last reload: "pending", "done", or "failed: " and the cause.

=h flush w
Drops and counts the fragments that are waiting, here and in PrefixMatchDecrypt.

=e
  enc :: PrefixMatchEncrypt(KEY site.key, RULES edge.rules);
  lan -> enc -> provider -> PrefixMatchDecrypt(enc) -> wan;
*/
class PrefixMatchEncrypt final : public PrefixMatchHalf<privacy::Encryptor> {
 public:
  PrefixMatchEncrypt() : PrefixMatchHalf(privacy::kMostOverhead), _timer(this) {}

  const char* class_name() const override { return "PrefixMatchEncrypt"; }
  const char* port_count() const override { return "1-2/1-4"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void take_state(Element* old, ErrorHandler* errh) override;
  void add_handlers() override;
  void run_timer(Timer* timer) override;

  privacy::Gateway& gateway() const override { return *_gateway; }

 private:
  const privacy::Fragments& fragments() const override { return _gateway->clear_fragments; }
  void process(privacy::Encryptor& core, std::span<privacy::Parcel> batch, privacy::Time time) override {
    core.process(batch, time);
  }
  int output_for(Direction direction, bool is_answer) const override {
    return is_answer ? 3 - index(direction) : std::min<int>(index(direction), noutputs() - 1);
  }

  void expire_fragments(uint64_t now);
  int reload(const String& text, ErrorHandler* errh);
  std::string reload_status() const;
  std::string flows() const { return std::to_string(_gateway->pins.size()); }
  std::string evictions() const { return std::to_string(_gateway->pins.evictions()); }
  std::string memory() const { return std::to_string(_gateway->memory()); }
  std::string version() const { return std::to_string(_gateway->current().setup->version); }
  std::string key_id() const { return std::to_string(_gateway->current().setup->keys.sealing_id()); }

  Timer _timer;
  GatewayRecipe _recipe;
  std::shared_ptr<privacy::Gateway> _gateway;
  // Last, because destroying it waits for a thread that uses the rest.
  std::shared_future<std::string> _reload;
};

}  // namespace flowkeel
