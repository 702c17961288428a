#pragma once

#include "elements/privacy/prefixmatchencrypt.hh"

#include <flowkeel/privacy/gateway/decryptor.hh>

namespace flowkeel {

/*
=c
PrefixMatchDecrypt(ENCRYPT)

=s flowkeel
opens sealed packets that come back from a provider

=d
Takes sealed packets that have passed the provider, outbound ones on input 0 and inbound ones on input 1, and
emits the original packets on the output of the same number. With only input 0, each packet's seal gives its
direction. With only output 0, all leave there. docs/private.md is the manual.

What the provider's NAT or load balancer did to a packet is done to the original, if POOL or SERVICE allows it.
Any other change drops the packet, as do a wrong key and a second copy. When the provider rejects a packet, the
answer that the clear rule asks for is sent to its sender.

Keywords:

  ENCRYPT  The PrefixMatchEncrypt whose keys, rules, settings and flows this element shares.

=h count r
Opened packets emitted.

=h drops r
A line for each reason, with its count.

=e
  enc :: PrefixMatchEncrypt(KEY site.key, RULES edge.rules);
  lan -> enc -> provider -> PrefixMatchDecrypt(enc) -> wan;
*/
class PrefixMatchDecrypt final : public PrefixMatchHalf<privacy::Decryptor> {
 public:
  PrefixMatchDecrypt() : PrefixMatchHalf(0) {}

  const char* class_name() const override { return "PrefixMatchDecrypt"; }
  const char* port_count() const override { return "1-2/1-2"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;

 private:
  privacy::Gateway& gateway() const override { return _encrypt->gateway(); }
  const privacy::Fragments& fragments() const override { return gateway().sealed_fragments; }
  void process(privacy::Decryptor& core, std::span<privacy::Parcel> batch, privacy::Time time) override {
    core.process(batch, time, ninputs() == 2);
  }
  int output_for(Direction direction, bool) const override {
    return std::min<int>(index(direction), noutputs() - 1);
  }

  PrefixMatchEncrypt* _encrypt = nullptr;
};

}  // namespace flowkeel
