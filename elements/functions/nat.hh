#pragma once

#include "elements/functions/functionelement.hh"

#include <flowkeel/functions/translator.hh>

namespace flowkeel {

/*
=c
NAT(ADDRESS [, keywords])

=s flowkeel
source NAT for TCP, UDP and ping

=d
Gives IP packets from input 0 a public source address and port, and emits them on output 0. Translates replies
on input 1 back, to output 1. ICMP errors are translated in both directions, with the header that they quote.
A TCP mapping must begin with a SYN. Fragments and other protocols are dropped.

A host always gets the same public address, and keeps its own port if that is free. Otherwise up to 1024 other
ports are tried. When none is free or the table is full, the packet is dropped and no mapping is evicted.

Keywords:

  ADDRESS                 A public address. May be repeated.
  PORTS                   The public ports. Default 1024-65535.
  MAPPING                 'endpoint': an inside address and port have one mapping, which anyone outside may
                          send to (RFC 4787). 'flow': each 5-tuple has its own, which only its peer may send
                          to; ports are then shared between peers. Default 'endpoint'.
  CAPACITY                Mappings. Default 262144.
  TCP_TIMEOUT             For an established connection. Default 7440s.
  TCP_TRANSITORY_TIMEOUT  For one that is opening or has closed. Default 240s.
  UDP_TIMEOUT             Default 300s.
  ICMP_TIMEOUT            Default 60s.

=h count r
Mappings in the table.

=h mappings r
A line for each: protocol, inside endpoint, public endpoint and, with 'MAPPING flow', the peer.

=h memory r
Bytes that the table takes.

=h drops r
A line for each reason, with its count.

=e
  nat :: NAT(198.18.2.254, PORTS 20000-60000);
*/
class NAT : public FunctionOf<Translator> {
 public:
  const char* class_name() const override { return "NAT"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;

 private:
  bool allocate(size_t part, uint32_t capacity) override { return _cores[part]->mappings.allocate(capacity); }
  void process(size_t part, int port, std::span<Work> batch) override { _cores[part]->process(port, batch); }
  std::string count() const {
    return total([](const auto& core) { return core.mappings.size(); });
  }
  std::string memory() const {
    return total([](const auto& core) { return core.mappings.memory(); });
  }
  std::string mappings() const;
};

}  // namespace flowkeel
