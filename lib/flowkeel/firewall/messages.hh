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
};

// For an ICMP message that parse_flow() has accepted. Gives it the key of the connection that it would belong to.
Message read_message(Bytes packet, Flow& flow);
Message read_message(Bytes packet, Flow6& flow);

}  // namespace flowkeel::firewall
