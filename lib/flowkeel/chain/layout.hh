// Who does what, as the controller decided it. docs/chain-node.md describes the fields.
#pragma once

#include <flowkeel/chain/types.hh>

namespace flowkeel::chain {

struct Address {
  Mac ether{};
  Ipv4 ip;
};

// The part of a layout that is the same under either protection.
struct Membership {
  struct Node {
    std::string name;
    Incarnation incarnation = 0;
    Address address;
  };

  Epoch epoch = 0;
  std::vector<Node> nodes;

  const Node* node(std::string_view name) const;
  bool admits(std::string_view name, Incarnation incarnation) const;
  // These return what is wrong; empty if nothing is.
  std::string check_nodes() const;
  std::string check_age(Epoch current) const;
};

struct Layout : Membership {
  struct Member {
    std::string node;
    Epoch since = 0;
    bool learner = false;
  };

  struct Group {
    std::string function;
    std::string head;
    Epoch term = 0;
    bool fresh = false;
    std::vector<Member> members;
    std::string from;  // in a planned move, the head that hands over
    std::optional<uint32_t> stream = std::nullopt;
    // Neighbours that are instances of one function divide its flows, and a packet goes through only one of them.
    std::string instance_of{};
    uint32_t weight = 1;
    std::optional<uint64_t> blocks = std::nullopt;  // the ports that a NAT's instance hands out

    const Member* member(std::string_view node) const;
  };

  uint32_t min_replicas = 0;
  std::vector<Group> groups;

  // The number by which frames name a group's function. It lets routers with different graphs work together.
  uint32_t stream(size_t group) const { return groups[group].stream.value_or(group); }

  // The instances of a group's function, which lie together: the first one's index, and them all.
  std::pair<size_t, std::span<const Group>> instances_around(size_t group) const;

  // What is wrong with this layout for a chain of these functions; empty if nothing is.
  std::string check(const std::vector<std::string>& functions) const;
};

}  // namespace flowkeel::chain
