// What the examples share: a key for a TCP or UDP flow, and the removal of idle entries.
#pragma once

#include <clicknet/ip.h>
#include <clicknet/udp.h>
#include <click/element.hh>
#include <click/hashtable.hh>
#include <click/ipaddress.hh>
#include <click/timestamp.hh>
CLICK_DECLS

// In network byte order.
struct Endpoint {
  IPAddress address;
  uint16_t port = 0;

  bool operator==(const Endpoint& other) const { return address == other.address && port == other.port; }
  hashcode_t hashcode() const { return hashcode_t{address.addr()} << 16 | port; }
  String unparse() const { return address.unparse() + ":" + String(int{ntohs(port)}); }
};

struct Flow {
  Endpoint source;
  Endpoint destination;
  uint8_t protocol = 0;

  // False for a packet with no ports, such as a fragment.
  bool read(const Packet* packet) {
    const click_ip* ip = packet->ip_header();
    protocol = ip->ip_p;
    int header = protocol == IP_PROTO_TCP ? 20 : 8;
    if ((protocol != IP_PROTO_TCP && protocol != IP_PROTO_UDP) || IP_ISFRAG(ip) ||
        packet->transport_length() < header)
      return false;
    source = {ip->ip_src, packet->udp_header()->uh_sport};
    destination = {ip->ip_dst, packet->udp_header()->uh_dport};
    return true;
  }
  bool operator==(const Flow& other) const {
    return source == other.source && destination == other.destination && protocol == other.protocol;
  }
  hashcode_t hashcode() const { return source.hashcode() * 0x9E3779B97F4A7C15 + destination.hashcode(); }
};

// Calls `keep` or `forget` for the value of each entry, by whether its `seen` is within `timeout` of now.
template <class Table, class Keep, class Forget>
void sweep(Table& table, const Timestamp& timeout, Keep keep, Forget forget) {
  Timestamp oldest = Timestamp::recent_steady() - timeout;
  for (auto entry = table.begin(); entry.live();) {
    if (entry.value().seen >= oldest) {
      keep(entry.value());
      ++entry;
    } else {
      forget(entry.value());
      entry = table.erase(entry);
    }
  }
}

CLICK_ENDDECLS
