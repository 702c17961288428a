#pragma once

#include "elements/chain/heapreserve.hh"
#include "elements/chain/nodeelement.hh"

#include <flowkeel/chain/node.hh>

namespace flowkeel {

/*
=c
ChainNode(CHAIN, NODE, FUNCTIONS, ETHER, IP [, keywords])

=s flowkeel
runs this server's part of a replicated chain of functions

=d
Ports 0 and 1 carry IP packets from and to the inside and the outside. Port 2 carries Ethernet frames on the
fabric. Function i is wired between output and input 3+2i for packets going out, and 4+2i for packets coming in.

A packet leaves only when all the state that it read or wrote is on every replica. The element is silent until
a layout gives it a role. docs/chain-node.md describes the layout, the status and the events.

Keywords:

  CHAIN      The chain's name.
  NODE       This node's name.
  FUNCTIONS  The names of the elements or compounds that are the functions, inside first. At most 16.
  ETHER      This node's MAC address on the fabric.
  IP         Its IPv4 address there.
  INSIDE     The inside VirtualGateway.
  OUTSIDE    The outside VirtualGateway.
  PORT       The fabric's UDP port. Default 7640.
  MTU        The fabric interface's MTU. Default 1500.
  DETECT     Milliseconds of silence after which a peer is reported. Default 50.
  SHARDS     Into how many shards flows are divided, at most 32. The same on every node. Shard i runs on thread
             i modulo the router's threads. Default 1.
  SERVICE_PORTS  Ports and ranges, separated by spaces. A flow belongs to the shard of its inside port or, if that
             is one of these, of its outside port. The same on every node.
  EVENTS     A Unix datagram socket to send events to.
  KEY_FILE   A file of 32 hexadecimal digits, with which frames are authenticated.

=h layout w
Sets every role and next hop, as JSON.

=h audit w
Takes a number. Every copy of each function headed here hashes its state, and shows the result in `status`.

=h status r
Roles, log positions, peers and counters, as JSON.

=h drops r
A line for each reason, with its count.
*/
class ChainNode final : public NodeElement {
 public:
  ChainNode() : NodeElement(kFabric) {}

  const char* class_name() const override { return "ChainNode"; }
  const char* port_count() const override { return "5-/="; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void cleanup(CleanupStage stage) override;
  void add_handlers() override;

 private:
  struct alignas(64) Transactions {
    uint32_t last;
  };

  static int write_audit(const String& text, Element* element, void*, ErrorHandler* errh);
  void receive(int port, Packet* first) override;
  void collect(size_t shard, int port, Packet* packet, Stamp stamp);

  int check_wiring(int functions, ErrorHandler* errh) const override;
  void make_node(const chain::Settings& settings, std::span<chain::Host* const> hosts) override;
  int take_up_state(ErrorHandler* errh) override;
  chain::Station& station(size_t shard) override { return _node->shard(shard); }
  std::string set_layout(std::string_view text, chain::Micros now) override;
  void coordinate(chain::Micros now) override { _node->coordinate(now); }
  chain::Micros deadline() const override { return _node->deadline(); }
  std::string status_json(chain::Micros now) const override;
  void run(size_t shard, size_t function, Direction direction, const PacketList& packets) override;
  void emit(chain::Side side, const PacketList& packets) override { send(static_cast<int>(side), packets); }
  void from_function(size_t shard, int source, Packet* packet) override {
    collect(shard, source, packet, chain::kUnstamped);
  }
  bool in_transaction() const override;

  std::optional<chain::Node> _node;
  std::vector<Transactions> _transactions;  // for each shard
  std::optional<HeapReserve> _buffers;
};

}  // namespace flowkeel
