// IPv4 routes, found by longest prefix in at most seven steps.
#pragma once
#include <array>
#include <click/ipaddress.hh>
#include <click/vector.hh>
#include <unordered_map>

namespace flowkeel::driver {

struct Route {
  IPAddress network;  // no bits are set past `length`
  IPAddress gateway;
  int length = 0;
  int output = -1;
};

/// A trie with one level of 8 bits and then levels of 4. A route fills each slot that it covers in the level
/// where it ends, unless a longer route has the slot.
class RouteTable {
 public:
  static constexpr int capacity = 1 << 21;

  const Route* lookup(IPAddress address) const {
    uint32_t bits = ntohl(address);
    const Slot* slot = &_root[bits >> 24];
    int best = slot->route;
    for (bits <<= 8; slot->child != none; bits <<= 4) {
      slot = &_nodes[slot->child][bits >> 28];
      if (slot->route != none) best = slot->route;
    }
    return best == none ? nullptr : &_routes[best];
  }

  /// The route for exactly that prefix.
  const Route* find(IPAddress network, int length) const;
  /// Adds or replaces. False if the table is full.
  bool set(const Route& route);
  /// The route must exist.
  void remove(IPAddress network, int length);
  /// In the order of their arrival, but a new route takes the place of one that was removed.
  Vector<Route> routes() const;

 private:
  static constexpr int none = -1;
  struct Slot {
    int route = none, child = none;
    bool operator==(const Slot&) const = default;
  };
  using Node = std::array<Slot, 16>;

  static uint64_t key(IPAddress network, int length) { return uint64_t{network.addr()} << 8 | length; }
  /// The bits of an address that the levels down to the one for `length` use up.
  static int level_end(int length) { return length <= 8 ? 8 : (length + 3) / 4 * 4; }
  /// The slot for `address` in the level that ends at bit `end`. Makes the nodes above it.
  Slot* reach(uint32_t address, int end);
  void prune(uint32_t address, int end);

  std::array<Slot, 256> _root;
  Vector<Node> _nodes;
  Vector<Route> _routes;
  Vector<int> _free_nodes, _free_routes;
  std::unordered_map<uint64_t, int> _by_prefix;
};

}  // namespace flowkeel::driver
