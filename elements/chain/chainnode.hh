#pragma once

#include "elements/chain/eventsocket.hh"
#include "elements/chain/virtualgateway.hh"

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
class ChainNode : public ListElement, private chain::Host {
 public:
  ChainNode() : _timer(this) {}

  const char* class_name() const override { return "ChainNode"; }
  const char* port_count() const override { return "5-/="; }
  // After the functions, whose state it claims.
  int configure_phase() const override { return CONFIGURE_PHASE_DEFAULT + 50; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void cleanup(CleanupStage stage) override;
  void add_handlers() override;
  void run_timer(Timer* timer) override;

 private:
  static constexpr int kFabricPort = 2;
  static constexpr int kFirstFunctionPort = 3;

  int read_functions(const String& names, chain::Node::Settings& settings, ErrorHandler* errh);
  int join_gateways(ErrorHandler* errh);
  static int write_layout(const String& text, Element* element, void*, ErrorHandler* errh);
  static int write_audit(const String& text, Element* element, void*, ErrorHandler* errh);
  std::string status() const;
  std::string drops() const { return _node->drops().report(); }

  void receive(int port, Packet* first) override;
  void finish();
  void schedule();

  void send_frame(Bytes frame) override;
  void run(size_t function, Direction direction, std::span<chain::Packet> packets) override;
  void emit(chain::Side side, std::span<chain::Packet> packets) override;
  std::optional<chain::Packet> make_packet(Bytes bytes) override;
  void free_packet(const chain::Packet& packet) override { static_cast<Packet*>(packet.handle)->kill(); }
  void report(const chain::Event& event) override;

  std::optional<chain::Node> _node;
  std::array<VirtualGateway*, 2> _gateways{};  // by Side
  String _events_path;
  EventSocket _events;
  Timer _timer;
  PacketList _frames;
  uint32_t _transaction = 0;
  bool _running = false;
};

}  // namespace flowkeel
