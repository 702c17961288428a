// A site's gateway: sends each flow to one point of presence, and keeps it there. docs/provider.md is the manual.
#pragma once

#include <flowkeel/functions/function.hh>
#include <flowkeel/functions/progress.hh>
#include <flowkeel/redirect/prefix_map.hh>
#include <flowkeel/redirect/tunnel_watch.hh>

namespace flowkeel::redirect {

using Pop = uint16_t;            // its number, which outlasts a change of the graph
using Order = std::vector<Pop>;  // the best first

struct Map {
  std::vector<Pop> pops;   // by tunnel
  PrefixMap<bool> local;   // true for what is bounced
  PrefixMap<Order> sites;  // by destination, for the tenant's other sites
  PrefixMap<Order> from;
  PrefixMap<Order> to;
  Order nearest;
  Ipv4 address;  // of probes, and where they go
  Ipv4 probed;
  Millis detect = 300;
  bool fail_open = false;
};

class Steering {
 public:
  enum Port : uint8_t { kLan, kUplink, kFirstTunnel };

  struct Pin {
    FlowKey flow;  // as the site's host sends it
    Pop pop = 0;
    bool ours = false;  // this gateway chose
    TcpProgress progress;

    FlowKey key(unsigned) const { return flow; }
    void describe(auto& field) {
      field("flow", flow);
      field("pop", pop);
      field("ours", ours);
      field("progress", progress);
    }
  };

  void set_map(Map map);
  const Map& map() const { return map_; }

  void set_time(Micros now);
  // An answer to a probe gets the output kTaken.
  void process(unsigned port, std::span<Work> batch);
  bool is_up(Pop pop) const;

  static constexpr uint8_t kTaken = 0xff;

  Table<Pin> pins;
  // Soft.
  std::map<Pop, TunnelWatch> watches;
  uint64_t bypassed = 0;

 private:
  Drop from_lan(Work& work, bool parsed);
  Drop from_uplink(Work& work, bool parsed);
  Drop from_tunnel(Work& work, bool parsed, Pop pop);
  Drop redirect(Work& work, bool parsed, Direction direction, const Order& order, bool may_bypass);
  void pin(Table<Pin>::Entry entry, const Flow& flow, Direction direction, Pop pop, bool ours);
  size_t tunnel_of(Pop pop) const { return std::ranges::find(map_.pops, pop) - map_.pops.begin(); }

  Map map_;
  Micros now_ = 0;
  Micros started_at_ = 0;
};

}  // namespace flowkeel::redirect
