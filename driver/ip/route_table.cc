#include "driver/ip/route_table.hh"

#include <span>

#include <algorithm>

namespace flowkeel::driver {
namespace {

/// The index of a freed item, or of a new one.
template <typename T>
int take_free(Vector<T>& items, Vector<int>& freed) {
  if (freed.empty()) return items.emplace_back(), items.size() - 1;
  const int index = freed.back();
  freed.pop_back();
  return index;
}

}  // namespace

const Route* RouteTable::find(IPAddress network, int length) const {
  const auto found = _by_prefix.find(key(network, length));
  return found == _by_prefix.end() ? nullptr : &_routes[found->second];
}

RouteTable::Slot* RouteTable::reach(uint32_t address, int end) {
  int node = none;
  const auto slot = [&](int bits) -> Slot& {
    return node == none ? _root[address >> 24] : _nodes[node][address >> (32 - bits) & 0xF];
  };
  for (int bits = 8; bits < end; bits += 4) {
    if (slot(bits).child == none) {
      const int fresh = take_free(_nodes, _free_nodes);  // may move the nodes
      slot(bits).child = fresh;
    }
    node = slot(bits).child;
  }
  return &slot(end);
}

bool RouteTable::set(const Route& route) {
  if (!find(route.network, route.length) && _by_prefix.size() >= capacity) return false;
  const auto [entry, fresh] = _by_prefix.try_emplace(key(route.network, route.length));
  if (fresh) entry->second = take_free(_routes, _free_routes);
  _routes[entry->second] = route;
  const int end = level_end(route.length);
  for (Slot& slot : std::span(reach(ntohl(route.network), end), 1 << (end - route.length)))
    if (slot.route == none || _routes[slot.route].length < route.length) slot.route = entry->second;
  return true;
}

void RouteTable::remove(IPAddress network, int length) {
  const int removed = _by_prefix.extract(key(network, length)).mapped(), end = level_end(length);
  _routes[removed] = {};
  _free_routes.push_back(removed);

  int heir = none;
  for (int shorter = length - 1; heir == none && shorter >= 0 && level_end(shorter) == end; --shorter)
    if (const Route* route = find(network & IPAddress::make_prefix(shorter), shorter))
      heir = route - _routes.data();
  for (Slot& slot : std::span(reach(ntohl(network), end), 1 << (end - length)))
    if (slot.route == removed) slot.route = heir;
  prune(ntohl(network), end);
}

void RouteTable::prune(uint32_t address, int end) {
  for (int above = end - 4; above >= 8; above -= 4) {
    Slot* parent = reach(address, above);
    if (std::ranges::any_of(_nodes[parent->child], [](const Slot& slot) { return slot != Slot(); })) return;
    _free_nodes.push_back(std::exchange(parent->child, none));
  }
}

Vector<Route> RouteTable::routes() const {
  Vector<Route> live = _routes;
  std::erase_if(live, [](const Route& route) { return route.output < 0; });
  return live;
}

}  // namespace flowkeel::driver
