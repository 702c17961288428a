/*
=c
ARPQuerier(IP, ETH [, keywords])

=s arp
adds Ethernet headers, and finds their destinations by ARP

=d
Puts an Ethernet header before each IP packet from input 0, for the neighbour in its destination annotation, and
emits it on output 0. If that neighbour is not known the packet waits, and a request is sent, at most ten a second
for one address. Requests leave by output 1 if there is one, and have the packet's VLAN annotation. Input 1 takes
ARP replies with their Ethernet headers.

Broadcast and multicast packets need no request (RFC 1112, 6.4). A packet for 0.0.0.0 is counted and freed.

One name from AddressInfo can stand for both IP and ETH. Any number of threads may share the element. Its cache is
soft state. A hot-swap keeps the cache and the waiting packets if IP and ETH stay the same.

Keywords:

  IP                     This host's address, perhaps with a prefix length.
  ETH                    This host's Ethernet address.
  BROADCAST              The subnet's broadcast address. By default, that of IP's prefix.
  TIMEOUT                How long an entry lasts; 0 for ever. Default 300s.
  POLL_TIMEOUT           The age from which an entry in use is asked for again; 0 for never. Default 60s.
  BROADCAST_POLL         Broadcast those requests too. Default false.
  CAPACITY               Waiting packets. Past it, the oldest are freed. Default 2048; 0 means 65536.
  CAPACITY_SLIM_FACTOR   One in this many is freed then. Default 2.
  ENTRY_CAPACITY         Entries. Past it, the oldest is removed. The default, 0, means 65536.
  ENTRY_PACKET_CAPACITY  Waiting packets for one address. Later ones are freed. The default, 0, means 65536.
  TABLE                  An ARPTable to use. Its limits and TIMEOUT then apply.

=h table r
A line for each entry: the IP address, 1 if it is resolved or else 0, the Ethernet address, and the age.

=h count r
Entries.

=h length r
Waiting packets.

=h queries r
Requests sent.

=h responses r
Packets that came to input 1 and were long enough for an ARP message.

=h drops r
Packets freed, while they waited or for want of a destination.

=h stats r
Drops and requests, in words.

=h ipaddr rw

=h broadcast rw

=h insert w
Takes `IP ETHER'.

=h delete w
Takes an IP address.

=h clear w
Removes every entry.

=h config rw
Writing replaces all the arguments. A new IP or ETH clears the element's own cache.

=e
  arp :: ARPQuerier(198.18.1.254/24, 02:00:00:00:00:01);
  Idle -> arp -> Discard;
  Idle -> Classifier(12/0806 20/0002) -> [1]arp;
*/
#include <click/packet_anno.hh>

#include "driver/ethernet/arp_element.hh"
#include "driver/ethernet/frames.hh"
#include "driver/standard/batches.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class ARPQuerier final : public ArpElement {
 public:
  const char* class_name() const override { return "ARPQuerier"; }
  const char* port_count() const override { return "2/1-2"; }
  const char* processing() const override { return PUSH; }
  const char* flow_code() const override { return "xy/x"; }
  bool can_live_reconfigure() const override { return true; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    if (EtherAddress ether; !conf.empty() && EtherAddressArg::parse(conf[0], ether, this) &&
                            (conf.size() == 1 || !EtherAddressArg::parse(conf[1], ether, this)))
      conf.push_front(String(conf[0]));
    Settings given;
    IPAddress mask;
    Table* table = &_own;
    Args args(conf, this, errh);
    args.read_mp("IP", IPPrefixArg(true), given.address, mask)
        .read_mp("ETH", given.ether)
        .read("BROADCAST", given.broadcast)
        .read("POLL_TIMEOUT", given.poll_timeout)
        .read("BROADCAST_POLL", given.broadcast_poll)
        .read("TABLE", ElementCastArg("ARPTable"), table);
    if (complete(args) < 0) return -1;
    // A /31 has no broadcast address (RFC 3021).
    if (given.broadcast.empty())
      given.broadcast = ntohl(~mask) > 1 ? given.address | ~mask : IPAddress::make_broadcast();
    if (!given.same_host(_settings) || table != &_own) _own.cache.clear();
    _settings = given;
    _table = table;
    return 0;
  }

  void add_handlers() override {
    ArpElement::add_handlers();
    add_data_handlers("queries", Handler::f_read, &_queries);
    add_data_handlers("responses", Handler::f_read, &_responses);
    add_getter<&ARPQuerier::drops>(this, "drops");
    add_getter<&ARPQuerier::stats>(this, "stats");
    add_data_handlers("ipaddr", Handler::f_read | Handler::f_write, &_settings.address);
    add_data_handlers("broadcast", Handler::f_read | Handler::f_write, &_settings.broadcast);
  }

  void take_state(Element* element, ErrorHandler*) override {
    auto* old = static_cast<ARPQuerier*>(element->cast(class_name()));
    if (!old || !_settings.same_host(old->_settings)) return;
    if (_table == &_own) _own.cache.take_over(old->_own.cache);
    _queries = old->_queries;
    _responses = old->_responses;
    _unaddressed = old->_unaddressed;
  }

  void push_batch(int port, PacketBatch* batch) override {
    // With one bin for each output, the sorter pushes nothing until it ends, after the lock is released.
    Sorter sorter(this);
    const OptionalLock::Guard guard(_table->lock);
    const Timestamp now = Timestamp::recent_steady();
    ArpCache::Neighbour* latest = nullptr;
    FOR_EACH_PACKET_SAFE (batch, packet)
      port == 0 ? address(packet, now, latest, sorter) : hear(packet, now, sorter);
  }

 private:
  struct Settings {
    IPAddress address, broadcast;
    EtherAddress ether;
    Timestamp poll_timeout = Timestamp::make_sec(60);
    bool broadcast_poll = false;

    bool same_host(const Settings& other) const { return address == other.address && ether == other.ether; }
  };

  void send(Packet* packet, const EtherAddress& to, Sorter& sorter) const {
    if (Packet* frame = encapsulate(packet, ethernet_header(to, _settings.ether, ETHERTYPE_IP)))
      sorter.add(0, frame);
  }

  void send_waiting(PacketBatch* packets, const EtherAddress& to) override {
    Sorter sorter(this);
    FOR_EACH_PACKET_SAFE (packets, packet) send(packet, to, sorter);
  }

  void ask(const ArpCache::Neighbour& neighbour, const Packet* cause, Sorter& sorter) {
    const ArpMessage request{ARPOP_REQUEST, _settings.ether, {}, _settings.address, neighbour.address};
    const EtherAddress to = _settings.broadcast_poll ? EtherAddress::make_broadcast() : neighbour.ether;
    Packet* frame = request.make_frame(to, VLAN_TCI_ANNO(cause));
    if (!frame) return;
    frame->set_timestamp_anno(cause->timestamp_anno());
    ++_queries;
    sorter.add(noutputs() - 1, frame);
  }

  /// `latest` saves looking the same neighbour up for each packet of a batch.
  void address(Packet* packet, Timestamp now, ArpCache::Neighbour*& latest, Sorter& sorter) {
    const IPAddress next_hop = packet->dst_ip_anno();
    if (next_hop == _settings.broadcast || next_hop == IPAddress::make_broadcast())
      return send(packet, EtherAddress::make_broadcast(), sorter);
    if (next_hop.is_multicast()) {
      const unsigned char* low = next_hop.data();
      const unsigned char group[] = {0x01,   0x00,  0x5E, static_cast<unsigned char>(low[1] & 0x7F),
                                     low[2], low[3]};
      return send(packet, EtherAddress(group), sorter);
    }
    if (next_hop.empty()) {
      if (_unaddressed++ == 0) click_chatter("%s: a packet has no destination annotation", name().c_str());
      return packet->kill();
    }

    if (!latest || latest->address != next_hop) latest = &_table->cache.entry(next_hop, now);
    const bool doubtful = _settings.poll_timeout && now - latest->updated >= _settings.poll_timeout;
    if ((!latest->known || doubtful) && latest->may_ask(now)) ask(*latest, packet, sorter);
    latest->known ? send(packet, latest->ether, sorter) : _table->cache.hold(*latest, packet);
  }

  void hear(Packet* frame, Timestamp now, Sorter& sorter) {
    _responses += frame->length() >= sizeof(click_ether) + sizeof(click_ether_arp);
    const std::optional<ArpMessage> reply = ArpMessage::in_frame(frame);
    frame->kill();
    // RFC 1812, 3.3.2: a reply that names a group address is not believed.
    if (!reply || reply->operation != ARPOP_REPLY || reply->sender_ether.is_group()) return;
    if (PacketBatch* waiting = _table->cache.learn(reply->sender, reply->sender_ether, now))
      FOR_EACH_PACKET_SAFE (waiting, packet) send(packet, reply->sender_ether, sorter);
  }

  uint64_t drops() const { return _unaddressed + _own.cache.drops(); }
  String stats() const {
    return String(drops()) + " packets killed\n" + String(_queries) + " ARP queries sent\n";
  }

  Settings _settings;
  uint64_t _queries = 0, _responses = 0, _unaddressed = 0;
};

EXPORT_ELEMENT(ARPQuerier)

}  // namespace
}  // namespace flowkeel::driver
