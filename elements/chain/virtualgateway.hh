#pragma once

#include "elements/common/listelement.hh"

#include <click/task.hh>
#include <click/timer.hh>

#include <flowkeel/edge/gateway.hh>

#include <functional>
#include <utility>

namespace flowkeel {

/*
=c
VirtualGateway(ADDRESS, ETHER, PHYSICAL [, keywords])

=s flowkeel
a router interface whose addresses move between servers

=d
Input 0 takes Ethernet frames from a promiscuous device. Those sent to the virtual MAC address leave output 0
as IP packets: checked, annotated, and with their TTL lowered. Input 1 takes IP packets, which are routed,
fragmented if need be, and leave output 1 as frames. So do ARP, Neighbor Discovery, ping replies and ICMP errors.
It carries only the IP versions for which it has an address.

Named by a ChainNode, it speaks only while that node heads the function at its end of the chain and holds the
lease; named by a RollbackNode, while that node is the logger. On its own it always does.

Keywords:

  ADDRESS     A virtual IPv4 or IPv6 address with its prefix length. May be repeated.
  ETHER       The virtual MAC address.
  PHYSICAL    The interface's own MAC address, from which data is sent.
  GATEWAY     The default next hop. One for each IP version.
  ROUTE       'PREFIX NEXT_HOP'. May be repeated.
  MTU         Default 1500. With IPv6, at least 1280.
  VLAN        An 802.1Q identifier. Default: untagged.
  REASSEMBLE  Whether output 0 sends whole datagrams in place of fragments. Default false.
  HAIRPIN     An address or prefix. Packets for it from input 1 leave output 0, as if they had come from the wire.
              May be repeated. A node's OUTSIDE gateway also does this for each ADDRESS.
  INSIDE      In a graph with no node, makes this the outside's gateway, and names the inside's. The two then work
              together as a node's do.

=h traffic r
JSON: the IP packets and bytes that the chain has received from this side, and has sent to it.

=h neighbours r
Entries in the ARP and Neighbor Discovery caches.

=h reassembling r
Datagrams of which some fragments have come.

=h drops r
A line for each reason, with its count.
*/
class VirtualGateway : public ListElement, private edge::Gateway::Host {
 public:
  VirtualGateway() : _timer(this), _task(this) {}

  const char* class_name() const override { return "VirtualGateway"; }
  const char* port_count() const override { return "2/2"; }
  const char* flow_code() const override { return "xy/x[xy]"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void cleanup(CleanupStage stage) override;
  void add_handlers() override;
  void run_timer(Timer* timer) override;
  bool run_task(Task* task) override;

  // For the node. Null if configure() failed.
  edge::Gateway* gateway() { return _gateway ? &*_gateway : nullptr; }
  void take_over();
  // `other` is the gateway of the other side, if there is one.
  void join(bool is_outside, VirtualGateway* other);
  std::function<bool()> may_speak = [] { return true; };

 private:
  // Of packets that wait to enter the chain again.
  static constexpr size_t kMostTurnedBytes = 4 << 20;

  struct Count {
    uint64_t packets = 0;
    uint64_t bytes = 0;

    void add(size_t length) {
      packets++;
      bytes += length;
    }
  };

  void receive(int port, Packet* first) override;
  Packet* from_wire(Packet* packet);
  Packet* to_wire(Packet* packet);
  std::string drops() const { return _gateway->drops.report(); }
  std::string traffic() const;
  std::string neighbours() const { return std::to_string(_gateway->neighbours()); }
  std::string reassembling() const { return std::to_string(_gateway->incomplete_datagrams()); }
  void flush() { send(1, std::exchange(_leaving, {})); }

  void send_frame(Bytes frame) override;
  void turn_back(Bytes packet) override;
  bool active() override { return may_speak(); }
  edge::Gateway::Clock now() override { return Timestamp::recent_steady().msecval(); }

  std::optional<edge::Gateway> _gateway;
  VirtualGateway* _inside = nullptr;
  std::recursive_mutex _own_mutex;
  Timer _timer;
  Task _task;
  PacketList _leaving;
  PacketList _turned;
  size_t _turned_bytes = 0;
  Count _received;
  Count _sent;
};

}  // namespace flowkeel
