#pragma once

#include "elements/chain/nodeelement.hh"

#include <flowkeel/rollback/node.hh>

namespace flowkeel {

class RollbackPart;

/*
=c
RollbackNode(CHAIN, NODE, ETHER, IP [, keywords])

=s flowkeel
runs this server's part in rollback recovery

=d
Its ports carry Ethernet frames from and to the fabric. A layout makes the node the logger, whose packets pass
through an InputLogger and an OutputLogger, or the master, whose functions lie between a FromLogger and a ToLogger.
With neither role it is a backup, and holds no state. docs/rollback-node.md describes the layout, the status and
the events.

Keywords:

  CHAIN      The chain's name.
  NODE       This node's name.
  FUNCTIONS  The names of all the elements or compounds between FromLogger and ToLogger. At most 16.
  ETHER      This node's MAC address on the fabric.
  IP         Its IPv4 address there.
  INSIDE     The inside VirtualGateway.
  OUTSIDE    The outside VirtualGateway.
  PORT       The fabric's UDP port. Default 7640.
  MTU        The fabric interface's MTU. Default 1500.
  DETECT     Milliseconds of silence after which a peer is reported. Default 50.
  SHARDS     Into how many shards flows are divided, at most 32. The same on every node. Shard i runs on thread
             i modulo the router's threads. Default 1.
  LOG_LIMIT  MiB of input that the logger keeps for each shard, from 1 to 4096. Default 64.
  BATCH      Whether the functions get several packets at once. Hosts take a batch through a graph in different
             orders, so a log replays on another host only with false. The same on every node. Default true.
  SERVICE_PORTS  Ports and ranges, separated by spaces. A flow belongs to the shard of its inside port or, if that
             is one of these, of its outside port. The same on every node.
  EVENTS     A Unix datagram socket to send events to.
  KEY_FILE   A file of 32 hexadecimal digits, with which frames are authenticated.

=h layout w
Sets the roles, as JSON.

=h status r
Roles, snapshots, peers and counters, as JSON.

=h drops r
A line for each reason, with its count.
*/
class RollbackNode final : public NodeElement, private Sequencer {
 public:
  enum Part : uint8_t { kInputLogger, kOutputLogger, kFromLogger, kToLogger, kParts };

  RollbackNode() : NodeElement(0) {}

  const char* class_name() const override { return "RollbackNode"; }
  const char* port_count() const override { return PORTS_1_1; }
  const char* flow_code() const override { return "x/y"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;

  // False if the node has such a part already.
  bool attach(Part part, RollbackPart* element) { return std::exchange(_parts[part], element) == nullptr; }
  // For ToLogger: takes a null-terminated list that has left the functions.
  void collect(Direction direction, Packet* first);

 private:
  int check_function(const Claim& claim, ErrorHandler* errh) const;
  int check_coverage(ErrorHandler* errh) const;
  void receive(int, Packet* first) override { steer(kFabric, first); }

  void make_node(const chain::Settings& settings, std::span<chain::Host* const> hosts) override;
  int take_up_state(ErrorHandler* errh) override;
  chain::Station& station(size_t shard) override { return _node->shard(shard); }
  std::string set_layout(std::string_view text, chain::Micros now) override;
  void coordinate(chain::Micros now) override { _node->coordinate(now); }
  chain::Micros deadline() const override { return _node->deadline(); }
  std::string status_json(chain::Micros now) const override;
  void run(size_t shard, size_t function, Direction direction, const PacketList& packets) override;
  void emit(chain::Side side, const PacketList& packets) override;
  void from_function(size_t shard, int source, Packet* packet) override;
  bool in_transaction() const override { return current_journal != nullptr; }
  bool pins_shards() const override { return recovering(); }

  void add(const std::string& name, Input& input) override { _node->master().add_input(name, input); }
  bool perform(Input& input, Bytes argument) override;
  bool serving() const override { return _node->master().phase() == rollback::Master::Phase::kServing; }
  bool recovering() const override { return _node->master().recovering(); }

  unsigned _log_mebibytes = rollback::Tuning().log_limit >> 20;
  bool _batch = true;
  std::optional<rollback::Node> _node;
  std::array<RollbackPart*, kParts> _parts{};
};

}  // namespace flowkeel
