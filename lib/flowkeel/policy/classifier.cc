#include <flowkeel/net/prefetch.hh>
#include <flowkeel/policy/classifier.hh>

namespace flowkeel::policy {

template <bool Counts>
struct Classifier::Search {
  using Halves = uint64_t __attribute__((vector_size(16)));

  Search(const Classifier& owner, uint32_t from, Facts& facts) : owner(owner), facts(facts), from(from) {
    const auto& of = facts.of;
    uint32_t ports = of[kSourcePort] | of[kDestinationPort] << 16;
    uint32_t small = of[kProtocol] | of[kDirection] << 8 | of[kState] << 16;
    lanes = Lanes(Halves{of[kSource] | uint64_t{of[kDestination]} << 32, ports | uint64_t{small} << 32});
  }

  // The flags' lane is zero in `lanes`, and is left out of the comparison.
  bool inside(const Box& box) const {
    auto outside = Halves(Lanes(lanes - box.low) > box.span);
    return (outside[0] | outside[1] << 8 | ((facts.of[kFlags] & box.span[kFlagLane]) ^ box.low[kFlagLane])) ==
           0;
  }

  void scan(uint32_t leaf) {
    for (const uint32_t* at = &owner.leaves_[leaf]; *at / 2 < best; at++) {
      uint32_t rule = *at / 2;
      if constexpr (Counts) tried++;
      if (!inside(owner.boxes_[rule]) || rule < from) continue;
      if (*at % 2 == 0 || owner.terms_hold(rule, facts)) best = rule;
    }
  }

  void visit(uint32_t tree) {
    while (tree >= kIsNode) {
      const Node& node = owner.nodes_[tree - kIsNode];
      if (node.first_rule >= best) return;
      if constexpr (Counts) tried++;
      uint32_t child = owner.children_[node.children + owner.rulers_.find(node.ruler, facts.of[node.field])];
      child >= kIsNode ? visit(child) : scan(child);
      tree = node.rest;
    }
    scan(tree);
  }

  uint32_t run(uint32_t chain) {
    visit(owner.roots_[chain]);
    return best == kNoRule / 2 ? kNoRule : best;
  }

  const Classifier& owner;
  Facts& facts;
  Lanes lanes;
  uint32_t from;
  uint32_t best = kNoRule / 2;
  uint64_t tried = 0;
};

bool Classifier::terms_hold(uint32_t rule, Facts& facts) const {
  for (uint32_t at = first_terms_[rule]; at < first_terms_[rule + 1]; at++) {
    const Term& term = terms_[at];
    // Such terms come last, so they are reached only if they decide.
    if (term.field >= kLength) facts.fickle = true;
    uint32_t value = facts.of[term.field] & term.mask;
    bool found = value >= term.range.first && value <= term.range.last;
    for (uint32_t i = term.sets.first; i < term.sets.last && !found; i++) {
      uint32_t set = term_sets_[i];
      found = (rulers_.find(sets_[set], value) % 2 == 0) == sets_with_zero_[set];
    }
    if (found == term.negated) return false;
  }
  return true;
}

uint32_t Classifier::find(uint32_t chain, uint32_t from, Facts& facts) const {
  return Search<false>(*this, from, facts).run(chain);
}

uint32_t Classifier::find(uint32_t chain, uint32_t from, Facts& facts, uint64_t& tried) const {
  Search<true> search(*this, from, facts);
  uint32_t rule = search.run(chain);
  tried += search.tried;
  return rule;
}

void Classifier::prefetch(uint32_t chain, std::span<const Facts> packets) const {
  constexpr size_t kAtOnce = 32;
  if (packets.size() > kAtOnce) packets = packets.first(kAtOnce);
  std::array<uint32_t, kAtOnce> numbers, found;
  std::span<uint32_t> places(found.data(), packets.size());
  // A node with a short ruler has so little below it that this stays in the cache.
  for (uint32_t tree = roots_[chain]; tree >= kIsNode && nodes_[tree - kIsNode].ruler.depth > 2;) {
    const Node& node = nodes_[tree - kIsNode];
    for (size_t i = 0; i < packets.size(); i++) numbers[i] = packets[i].of[node.field];
    rulers_.find(node.ruler, numbers, places);
    for (uint32_t place : places) flowkeel::prefetch(&children_[node.children + place]);
    for (uint32_t& place : places) {
      place = children_[node.children + place];
      place < kIsNode ? flowkeel::prefetch(&leaves_[place]) : flowkeel::prefetch(&nodes_[place - kIsNode]);
    }
    for (uint32_t place : places) {
      // No branch depends on a leaf's length: what follows a short one is fetched in vain.
      size_t leaf = place < kIsNode ? place : 0;
      for (size_t i = 0; i < 3; i++) {
        size_t rule = leaves_[std::min(leaf + i, leaves_.size() - 1)] / 2;
        flowkeel::prefetch(&boxes_[std::min(rule, boxes_.size() - 1)]);
      }
    }
    tree = node.rest;
  }
}

size_t Classifier::memory() const {
  auto bytes = [](const auto&... vectors) { return (... + (vectors.size() * sizeof vectors[0])); };
  return rulers_.memory() +
         bytes(starts_, boxes_, first_terms_, terms_, term_sets_, sets_, roots_, nodes_, children_, leaves_);
}

}  // namespace flowkeel::policy
