#pragma once

#include "elements/chain/eventsocket.hh"
#include "elements/chain/shardrunner.hh"
#include "elements/chain/virtualgateway.hh"

#include <flowkeel/chain/node.hh>
#include <flowkeel/state/declaration.hh>

#include <deque>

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
class ChainNode : public ListElement {
 public:
  static constexpr int kFabricPort = 2;
  static constexpr int kFirstFunctionPort = 3;

  ChainNode() : _timer(this), _task(this) {}

  const char* class_name() const override { return "ChainNode"; }
  const char* port_count() const override { return "5-/="; }
  // Before the functions, which must know how many shards there are.
  int configure_phase() const override { return CONFIGURE_PHASE_DEFAULT - 5; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void cleanup(CleanupStage stage) override;
  void add_handlers() override;
  void run_timer(Timer* timer) override;
  bool run_task(Task* task) override;

 private:
  friend class ShardRunner;

  // While one exists, no shard runs.
  class AllShards {
   public:
    explicit AllShards(const ChainNode& element);
    ~AllShards();

   private:
    const ChainNode& _element;
  };

  int read_functions(const String& names, chain::Settings& settings, ErrorHandler* errh);
  int take_up_state(size_t function, ErrorHandler* errh);
  int join_gateways(ErrorHandler* errh);

  static int write_layout(const String& text, Element* element, void*, ErrorHandler* errh);
  static int write_audit(const String& text, Element* element, void*, ErrorHandler* errh);
  std::string status() const;
  std::string drops() const;

  void receive(int port, Packet* first) override;
  void steer(int port, Packet* first);
  // Calls `action` on the node, with no shard running.
  template <class Action>
  void control(Action action);
  void schedule();

  // For the shards, from their threads.
  void send_frames(const PacketList& frames);
  void report(const chain::Event& event);

  std::deque<Claim> _claims;
  std::deque<ShardRunner> _runners;
  std::optional<chain::Node> _node;
  std::array<VirtualGateway*, 2> _gateways{};  // by Side
  std::array<std::atomic<chain::Micros>, 2> _speaks_until{};
  String _events_path;
  EventSocket _events;
  Timer _timer;
  Task _task;
  bool _threads = false;
  std::mutex _fabric_mutex;
  std::atomic<bool> _coordinate = false;
  std::atomic<chain::Micros> _node_deadline = chain::kNever;
  mutable std::atomic<unsigned> _pausing = 0;
};

}  // namespace flowkeel
