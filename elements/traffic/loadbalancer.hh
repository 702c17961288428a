#pragma once

#include "elements/functions/functionelement.hh"

#include <flowkeel/balancer/balancer.hh>

namespace flowkeel {

/*
=c
LoadBalancer(SERVICE [, keywords])

=s flowkeel
spreads TCP and UDP connections over backends

=d
Gives each new connection to a service the address and port of one of its backends, and translates the replies
back, as well as ICMP errors about either. Input and output 0 carry IPv4 and IPv6 from the inside to the outside,
and 1 the reverse. Packets for no service pass untouched.

Weighted Maglev hashing picks the backend, and a table keeps the connection there. An established TCP connection
never moves. A UDP flow moves when its backend is down or removed. When the table is full, new connections are
dropped and none is evicted.

The element sends its own health probes towards the backends, and takes their replies out of the traffic.

Keywords:

  SERVICE                 'NAME tcp|udp ADDRESS:PORT [affinity]'. An IPv6 address goes in brackets. With
                          'affinity', only the client's address is hashed. Up to 64.
  BACKEND                 'NAME ADDRESS[:PORT] [weight N]', where NAME is a service's. The weight is from 0 to
                          1000, by default 1; with 0 the backend gets no new connections. Up to 256 for each
                          service, and 1024 in all.
  CHECK                   'NAME tcp|icmp|udp [port N] [source ADDRESS] [interval TIME] [timeout TIME] [rise N]
                          [fall N] [send HEX]'. By default each backend's own port is probed from the service's
                          address every 1s, with a timeout of 1s; 3 failures in a row take it out and 2 passes
                          bring it back. 'send' is the request of a UDP check.
  CLIENTS                 'outside' or 'inside'. The backends are on the other side. Default 'outside'.
  CAPACITY                IPv4 connections. Default 262144.
  CAPACITY6               IPv6 connections. With an IPv6 service, the default is the lesser of CAPACITY and
                          65536; otherwise there is no such table.
  TCP_TIMEOUT             For an established connection. Default 7440s.
  TCP_TRANSITORY_TIMEOUT  For one that is opening or has closed. Default 240s.
  UDP_TIMEOUT             Default 300s.

=h backends r
A line for each backend: service, address and port, weight, state, open connections, and the last probe's result.
The state is 'up', 'down', 'draining', 'drained' or 'removed'.

=h reload w
Takes a whole new configuration, and either switches to it or changes nothing. CLIENTS and the capacities must stay.

=h reload_status r
'done', or 'pending' for up to 0.3 s after a reload that changed the backends of more than four services.

=h count r
Connections in the tables, closed ones included.

=h memory r
Bytes that the tables take.

=h drops r
A line for each reason, with its count.

=e
  lb :: LoadBalancer(SERVICE web tcp 198.18.2.254:80, CHECK web tcp interval 500ms,
                     BACKEND web 198.18.1.10:8080 weight 2, BACKEND web 198.18.1.11:8080);
*/
class LoadBalancer : public FunctionElement, private Input {
 public:
  LoadBalancer();

  const char* class_name() const override { return "LoadBalancer"; }
  // A backend's answer to a probe is turned round as a reset.
  const char* flow_code() const override { return COMPLETE_FLOW; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void add_handlers() override;

 private:
  struct Settings {
    balancer::Services services;
    Timeouts timeouts;
    Direction clients = Direction::kReverse;
    uint32_t capacity = kDefaultCapacity;
    uint32_t capacity6 = 0;
  };

  int read_settings(Vector<String>& conf, Settings& settings, ErrorHandler* errh);
  int check_sharding(const Settings& settings, ErrorHandler* errh) const;
  void take_up(Settings& settings, size_t tables);
  // Switches to the pending plan if so many more tables complete it. True if it is still pending.
  bool build_pending(size_t tables);
  static int reload(const String& text, Element* element, void*, ErrorHandler* errh);

  bool allocate(size_t part, uint32_t capacity) override;
  void process(size_t part, int port, std::span<Work> batch) override;
  void tick();
  // Sends probes, which lie end to end in `packets`.
  void run(Bytes packets) override;

  std::string backends() const;
  std::string reload_status() const;
  std::string count() const;
  std::string memory() const;

  Direction _clients = Direction::kReverse;
  uint32_t _ipv6_capacity = 0;
  balancer::Prober _prober;
  std::vector<std::unique_ptr<balancer::Balancer>> _cores;
  mutable std::recursive_mutex _pending_mutex;
  std::unique_ptr<balancer::Plan> _pending;
  Timer _ticker;
};

}  // namespace flowkeel
