// Chooses among patterns for a rewriter's new flows.
#pragma once

#include <flowkeel/functions/pattern.hh>
#include <flowkeel/state.hh>

namespace flowkeel {

// Several rewriters may use one pattern. They then take its ports in one sequence.
struct SharedPattern {
  Pattern pattern;
  Value<uint32_t> next_port;  // an offset into the range; declared and used only if the ports are sequential

  bool sequential() const { return pattern.port_choice == Pattern::PortChoice::kSequential; }
};

// A pattern, and the outputs for a flow and its replies.
struct Route {
  SharedPattern* pattern = nullptr;
  std::array<uint8_t, 2> outputs{};
};

// Tries its routes in turn or, once it has a ring, only the one that the source address hashes to.
class Mapper {
 public:
  struct Choice {
    size_t route;
    FlowKey to;
  };

  std::vector<Route> routes;
  Value<uint32_t> next_route;  // used only with several routes and no ring

  // Consistent hashing (Karger et al.): each route has `points` places on a ring, which follow from its entry in
  // `ids` alone. Adding or removing a route therefore moves no host between the others.
  void make_ring(std::span<const uint32_t> ids, uint32_t points, uint32_t seed);

  // Writes nothing, so that a flow which is refused later on leaves no trace.
  template <class IsFree>
  std::optional<Choice> choose(const FlowKey& flow, const Sharding& sharding, Dice& dice,
                               IsFree is_free) const {
    const Sharding whole;
    size_t first = first_route(flow.source());
    for (size_t tried = 0; tried < (ring_.empty() ? routes.size() : 1); tried++) {
      size_t route = (first + tried) % routes.size();
      const SharedPattern& shared = *routes[route].pattern;
      // A rewriter's shards share its table, so a fixed port can serve them all.
      bool fixed = shared.pattern.source_ports.value_or(PortRange{0, 0}).size() == 1;
      auto start = [&]() -> uint64_t { return shared.sequential() ? shared.next_port.get() : dice.roll(); };
      if (auto to = shared.pattern.apply(flow, fixed ? whole : sharding, start, is_free))
        return Choice{route, *to};
    }
    return std::nullopt;
  }
  // Moves on, once the flow has its mapping.
  void took(const Choice& choice);

 private:
  bool rotates() const { return ring_.empty() && routes.size() > 1; }
  size_t first_route(Ipv4 source) const;

  std::vector<std::pair<uint64_t, uint32_t>> ring_;  // place and route
  uint32_t seed_ = 0;
};

}  // namespace flowkeel
