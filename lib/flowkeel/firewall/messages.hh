// The part that each ICMP message plays in a connection. The kinds are those of Linux's connection tracking.
#pragma once

#include <flowkeel/net/flow6.hh>

namespace flowkeel::firewall {

enum class Role : uint8_t {
  kSegment,
  kDatagram,  // UDP, or a protocol with no ports
  kRequest,
  kResponse,
  kError,
  kLinkLocal,  // neighbour and multicast listener discovery
  kStray,      // any other ICMP message
};

struct Message {
  Role role = Role::kDatagram;
  // It is neither a ping nor an error about delivery. Unless the rules judge every packet, they judge each of these.
  bool exotic = false;
  Drop fault = Drop::kPolicy;  // of a stray one
};

// parse_flow() knows no query but a ping. These take over from it for an ICMP message, with what it returned, and
// give another query, or an error that quotes one, its key.
Drop key_query(Bytes packet, Flow& flow, Drop drop);
Drop key_query(Bytes packet, Flow6& flow, Drop drop);

// For an ICMP message that parse_flow() has accepted. Gives it the key of the connection that it would belong to.
Message read_message(Bytes packet, Flow& flow);
Message read_message(Bytes packet, Flow6& flow);

// Of a quote that parse_flow() has found whole.
const uint8_t* quoted_transport(Bytes quoted);

// For a packet that parse_flow() has refused: whether it is an ICMP error, and only its checksum or what it quotes is
// at fault.
bool is_broken_error(Bytes packet);

}  // namespace flowkeel::firewall
