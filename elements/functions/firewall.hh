#pragma once

#include "elements/functions/functionelement.hh"

#include <flowkeel/functions/connection_filter.hh>

namespace flowkeel {

/*
=c
Firewall([RULES, keywords])

=s flowkeel
stateful IPv4 firewall

=d
Takes IP packets from the inside on input 0 and from the outside on input 1, and emits those that it accepts
on the output of the same number. Rules decide a connection's first packet; the first that matches wins, and
with none the packet is dropped. The rest of an accepted connection passes both ways, as do ICMP errors about
it. A TCP connection must begin with a SYN. Fragments are dropped. When the table is full, new connections
are refused.

Keywords:

  RULES                   A rule file.
  RULE                    One rule. May be repeated; these come before the file's.
  CAPACITY                Connections. Default 262144.
  TCP_TIMEOUT             For an established connection. Default 7440s.
  TCP_TRANSITORY_TIMEOUT  For one that is opening or has closed. Default 240s.
  UDP_TIMEOUT             For UDP, and protocols with no ports. Default 300s.
  ICMP_TIMEOUT            Default 60s.

=h count r
Connections in the table.

=h connections r
A line for each: protocol, inside end, outside end.

=h memory r
Bytes that the table takes.

=h drops r
A line for each reason, with its count.

=e
  fw :: Firewall(RULE accept outbound, RULE accept inbound tcp to 198.18.1.10 port 22);
*/
class Firewall : public FunctionOf<ConnectionFilter> {
 public:
  const char* class_name() const override { return "Firewall"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;

 private:
  bool allocate(size_t part, uint32_t capacity) override {
    return _cores[part]->connections.allocate(capacity);
  }
  void process(size_t part, int port, std::span<Work> batch) override {
    _cores[part]->process(Direction(port), batch);
  }
  std::string count() const {
    return total([](const auto& core) { return core.connections.size(); });
  }
  std::string memory() const {
    return total([](const auto& core) { return core.connections.memory(); });
  }
  std::string connections() const;
};

}  // namespace flowkeel
