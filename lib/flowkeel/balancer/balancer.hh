// One shard of a load balancer: destination NAT to a backend that the plan picks, and that a table then remembers.
//
// The plan and the prober are soft, and a node that replays may have others. So all that is drawn from them is
// observed, and drawing it changes no state.
#pragma once

#include <flowkeel/balancer/ledger.hh>
#include <flowkeel/functions/function.hh>

namespace flowkeel::balancer {

template <class Key>
struct Connection {
  std::array<Key, 2> keys;  // what the client's packets match, and what the backend's do
  TcpProgress progress;
  uint32_t checked = 0;  // soft: the balancer's epoch when the backend was last found fit to keep it

  Key key(unsigned which) const { return keys[which]; }
  MemberKey member() const {
    return FlowKey6::of(mapped(keys[0].destination()), keys[0].destination_port(), mapped(keys[1].source()),
                        keys[1].source_port(), keys[0].protocol());
  }
  void describe(auto& field) {
    field("keys", keys);
    field("progress", progress);
  }
};

template <class Key>
using Connections = Table<Connection<Key>, 2>;

class Balancer {
 public:
  // `clients` is the direction of their packets.
  Balancer(Prober& prober, Direction clients);

  void process(Direction direction, std::span<Work> batch);

  Connections<FlowKey> connections;
  Connections<FlowKey6> connections6;  // if it is not allocated, IPv6 passes untouched
  Ledger ledger;

  // The packets of the last batch that answered probes, and must go no further. Each has the packet to send back
  // in its place, or an empty one.
  std::vector<std::pair<Work*, edge::Datagram>> replies;

 private:
  template <class Key>
  class Run;

  uint32_t epoch() const { return plans_ + ledger.changes(); }

  Prober& prober_;
  Direction clients_;
  std::shared_ptr<const Plan> plan_;
  uint64_t version_ = 0;  // the prober's, when `plan_` was taken
  uint32_t plans_ = 0;
};

}  // namespace flowkeel::balancer
