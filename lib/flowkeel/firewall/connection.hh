// What the firewall keeps for each connection.
#pragma once

#include <flowkeel/firewall/tcp.hh>
#include <flowkeel/net/flow6.hh>
#include <flowkeel/state.hh>

namespace flowkeel::firewall {

// What rules can ask about a connection's first packet, beyond its key. Another policy can so judge it again.
struct Opening {
  uint16_t length = 0;
  uint8_t ttl = 0;
  uint8_t dscp = 0;
  uint8_t detail = 0;  // TCP's flags, or the ICMP type
  uint8_t next_header = 0;

  bool operator==(const Opening&) const = default;
  void describe(auto& field) {
    field("length", length);
    field("ttl", ttl);
    field("dscp", dscp);
    field("detail", detail);
    field("next_header", next_header);
  }
};

// All that is replicated, but for the key.
struct Course {
  static constexpr uint8_t kInbound = 1, kAnswered = 2;

  Opening opening;
  TcpState tcp;
  uint8_t marks = 0;

  Direction origin() const { return Direction(marks & kInbound); }
  bool answered() const { return (marks & kAnswered) != 0; }
  // Whether both ends have shown that they want it, and it has not ended.
  bool alive(uint8_t protocol) const {
    return protocol == ip::kTcp ? tcp.established() && !tcp.closed() : answered();
  }

  bool operator==(const Course&) const = default;
  void describe(auto& field) {
    field("opening", opening);
    field("tcp", tcp);
    field("marks", marks);
  }
};

// A frame's outer VLAN identifier, and above its 12 bits the inner one. A key holds it above its protocol.
using Vlans = uint32_t;
inline constexpr unsigned kVlansAt = 40;

// Numbers, within a process, each span of time in which one head runs one configuration.
using Era = uint32_t;

template <class Key>
struct Connection {
  Key flow;  // inside end first
  Course course;
  // Soft:
  Era era = 0;                       // in which the rest was last brought up to date
  std::array<uint32_t, 2> trails{};  // for each direction, the rules that its packets count for
  TcpWindows windows;

  Vlans vlans() const { return flow.rest >> kVlansAt; }
  Key key(unsigned) const { return flow; }
  void describe(auto& field) {
    field("flow", flow);
    field("course", course);
  }
};

static_assert(sizeof(Connection<FlowKey>) == 64);

template <class Key>
class Connections : public Table<Connection<Key>> {
 public:
  // Set when this copy begins to serve: another head may have passed packets since it last did.
  bool resumed = true;

 protected:
  void resume() override { resumed = true; }
};

}  // namespace flowkeel::firewall
