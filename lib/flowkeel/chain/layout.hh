// Who does what, as the controller decided it. docs/chain-node.md describes the fields.
#pragma once

#include <flowkeel/chain/types.hh>

namespace flowkeel::chain {

struct Address {
  Mac ether{};
  Ipv4 ip;
};

struct Layout {
  struct Node {
    std::string name;
    Incarnation incarnation = 0;
    Address address;
  };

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

    const Member* member(std::string_view node) const;
  };

  Epoch epoch = 0;
  uint32_t min_replicas = 0;
  std::vector<Node> nodes;
  std::vector<Group> groups;

  const Node* node(std::string_view name) const;
  // What is wrong with this layout for a chain of these functions; empty if nothing is.
  std::string check(const std::vector<std::string>& functions) const;
};

}  // namespace flowkeel::chain
