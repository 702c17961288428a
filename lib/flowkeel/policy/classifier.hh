// Finds the first rule of a chain that a packet of one IP version matches, without trying the others.
//
// Each chain is a tree. A node cuts one field at the ends of its rules' intervals, and has a child for each piece.
// Rules that would be copied into many pieces go to the node's `rest` instead, which is searched as well. A leaf has
// a few rules, each with a box that one vector comparison tests. What a box cannot say is left to the rule's terms.
// An IPv6 address is first replaced by its rank among the policy's addresses, so every field has 32 bits.
#pragma once

#include <flowkeel/policy/policy.hh>
#include <flowkeel/policy/rulers.hh>

#include <span>

namespace flowkeel::policy {

// What rules can ask about one packet.
struct Facts {
  std::array<uint32_t, kFields> of{};
  // Set by a search whose result may rest on a field from kLength on.
  bool fickle = false;
  // The first rule that matches in the first stage, if Program::forecast() has found it.
  std::optional<uint32_t> forecast = std::nullopt;
};

class Classifier {
 public:
  static constexpr uint32_t kNoRule = ~0U;

  // Rules are numbered from 0, through all the chains.
  Classifier(const Policy& policy, bool ipv6);

  // What stands for an IPv6 address in Facts.
  uint32_t rank(Ipv6::Number address) const {
    return std::ranges::upper_bound(starts_, address) - starts_.begin();
  }
  // The first rule of `chain` that matches and is not before `from`. Limits are the caller's to check.
  uint32_t find(uint32_t chain, uint32_t from, Facts& facts) const;
  // The same, and adds to `tried` the number of nodes and rules that were looked at.
  uint32_t find(uint32_t chain, uint32_t from, Facts& facts, uint64_t& tried) const;
  // Starts to fetch what find() will need for each packet.
  void prefetch(uint32_t chain, std::span<const Facts> packets) const;
  size_t memory() const;

 private:
  friend class RuleCompiler;
  friend class TreeBuilder;

  using Lanes = uint8_t __attribute__((vector_size(16)));
  // The first lane of each field up to kFlags, and the end. A lane holds a byte, the lowest first.
  static constexpr std::array<uint8_t, kFlags + 1> kLaneOf = {0, 4, 8, 10, 12, 13, 14, 15};
  static constexpr unsigned kFlagLane = 15;

  // Each lane may be from `low` to `low + span`. The flags must equal `low` in the bits of `span`.
  struct alignas(32) Box {
    Lanes low;
    Lanes span;
  };

  struct Term {
    Field field;
    bool negated;
    uint32_t mask;
    Range<uint32_t> range;  // it holds for these values; none if they are the wrong way round
    Range<uint32_t> sets;   // and for those of these term_sets_, with `last` one beyond
  };

  struct Node {
    Rulers::Ruler ruler;
    uint32_t children;  // in children_
    uint32_t rest;
    uint32_t first_rule;
    Field field;
  };

  // A tree is a place in nodes_ with kIsNode set, or else one in leaves_. A leaf is rules in order, each doubled and
  // made odd if it has terms, and then kNoRule. The one at 0 is empty.
  static constexpr uint32_t kIsNode = 1U << 31;

  template <bool Counts>
  struct Search;
  bool terms_hold(uint32_t rule, Facts& facts) const;

  std::vector<Ipv6::Number> starts_;  // of every rank but 0
  Rulers rulers_;
  std::vector<Box> boxes_;
  std::vector<uint32_t> first_terms_;  // of each rule, and the end
  std::vector<Term> terms_;
  std::vector<uint32_t> term_sets_;  // places in sets_
  std::vector<Rulers::Ruler> sets_;  // every other interval is in the set
  std::vector<bool> sets_with_zero_;
  std::vector<uint32_t> roots_;
  std::vector<Node> nodes_;
  std::vector<uint32_t> children_;
  std::vector<uint32_t> leaves_ = {kNoRule};
};

}  // namespace flowkeel::policy
