// Turns each rule into a Classifier's box and terms, and an outline for its trees.
#include <flowkeel/policy/scanner.hh>
#include <flowkeel/policy/tree_builder.hh>

namespace flowkeel::policy {

class RuleCompiler {
 public:
  RuleCompiler(Classifier& classifier, const Policy& policy, bool ipv6)
      : out_(classifier), policy_(policy), ipv6_(ipv6), set_rulers_(policy.sets.size(), kNone) {
    if (ipv6) rank_addresses();
    for (const Set& set : policy.sets) sets_.push_back(numbers(set.values, set.of_addresses));
  }

  void add_chain(const Chain& chain) {
    std::vector<Outline> outlines;
    for (const Rule& rule : chain.rules) {
      out_.first_terms_.push_back(out_.terms_.size());
      out_.boxes_.emplace_back();
      if (!add_rule(rule, outlines.emplace_back())) outlines.pop_back();
    }
    out_.roots_.push_back(TreeBuilder(out_, outlines).build());
  }

 private:
  static constexpr uint32_t kNone = ~0U;
  // A set that is no larger is copied into the rules that name it, so that trees can cut it.
  static constexpr size_t kSmallSet = 1024;

  void rank_addresses() {
    auto add = [&](const Values& values) {
      for (const auto& range : values.ipv6) {
        if (range.first != 0) out_.starts_.push_back(range.first);
        if (range.last + 1 != 0) out_.starts_.push_back(range.last + 1);
      }
    };
    for (const Set& set : policy_.sets) add(set.values);
    for (const Chain& chain : policy_.chains) {
      for (const Rule& rule : chain.rules) {
        for (const Match& match : rule.matches) add(match.values);
      }
    }
    std::ranges::sort(out_.starts_);
    out_.starts_.erase(std::unique(out_.starts_.begin(), out_.starts_.end()), out_.starts_.end());
  }

  Ranges<uint32_t> numbers(const Values& values, bool of_addresses) const {
    if (!ipv6_ || !of_addresses) return values.numbers;
    Ranges<uint32_t> ranks;
    for (const auto& range : values.ipv6) {
      ranks.push_back({out_.rank(range.first), range.last + 1 == 0 ? ~0U : out_.rank(range.last)});
    }
    return ranks;
  }

  uint32_t add_set(const Ranges<uint32_t>& ranges) {
    std::vector<uint32_t> ends;
    for (const Range<uint32_t>& range : ranges) {
      if (range.first != 0) ends.push_back(range.first - 1);
      ends.push_back(range.last);
    }
    out_.sets_.push_back(out_.rulers_.add(std::move(ends)));
    out_.sets_with_zero_.push_back(contains(ranges, 0U));
    return out_.sets_.size() - 1;
  }

  void add_term(Field field, bool negated, uint32_t mask, const Ranges<uint32_t>& own,
                std::span<const uint32_t> sets) {
    auto first = static_cast<uint32_t>(out_.term_sets_.size());
    if (own.size() > 1) out_.term_sets_.push_back(add_set(own));
    for (uint32_t set : sets) {
      if (set_rulers_[set] == kNone) set_rulers_[set] = add_set(sets_[set]);
      out_.term_sets_.push_back(set_rulers_[set]);
    }
    out_.terms_.push_back({field,
                           negated,
                           mask,
                           own.size() == 1 ? own[0] : Range<uint32_t>{1, 0},
                           {first, static_cast<uint32_t>(out_.term_sets_.size())}});
  }

  // Returns the values for which the match may hold. If that is not all there is to say, it adds a term.
  Ranges<uint32_t> reduce(const Match& match) {
    Ranges<uint32_t> all = {{0, kMostOf[match.field]}};
    Ranges<uint32_t> ranges = numbers(match.values, is_address(match.field));
    size_t shared = 0;
    for (uint32_t set : match.sets) shared += sets_[set].size();
    if (match.field == kMark || shared > std::min(kSmallSet, copies_left_)) {
      add_term(match.field, match.negated, match.mask, ranges, match.sets);
      if (match.field == kMark || match.negated) return all;
      for (uint32_t set : match.sets) {
        if (!sets_[set].empty()) ranges.push_back({sets_[set].front().first, sets_[set].back().last});
      }
    } else {
      copies_left_ -= shared;
      for (uint32_t set : match.sets) std::ranges::copy(sets_[set], std::back_inserter(ranges));
    }
    tidy(ranges);
    return match.negated ? complement(ranges, kMostOf[match.field]) : ranges;
  }

  // Narrows the box to `ranges`. False if it still holds more than they do.
  static bool enclose(Classifier::Box& box, Field field, const Ranges<uint32_t>& ranges) {
    auto [first, last] = Range<uint32_t>{ranges.front().first, ranges.back().last};
    uint64_t volume = 1;
    unsigned bottom = Classifier::kLaneOf[field];
    for (unsigned lane = Classifier::kLaneOf[field + 1]; lane-- > bottom;) {
      unsigned shift = 8 * (lane - bottom);
      // Below a byte that varies, any value may come.
      box.low[lane] = volume == 1 ? first >> shift : 0;
      box.span[lane] = volume == 1 ? (last >> shift) - (first >> shift) : 255;
      volume *= box.span[lane] + 1;
    }
    return ranges.size() == 1 && volume == uint64_t{last} - first + 1;
  }

  static bool enclose_flags(Classifier::Box& box, const Ranges<uint32_t>& ranges) {
    uint32_t varying = 0, count = 0;
    for (auto [first, last] : ranges) {
      for (uint32_t flags = first; flags <= last; flags++, count++) varying |= flags ^ ranges[0].first;
    }
    box.low[Classifier::kFlagLane] = ranges[0].first & ~varying;
    box.span[Classifier::kFlagLane] = ~varying;
    return count == 1U << std::popcount(varying);
  }

  // False if no packet of this version can match.
  bool add_rule(const Rule& rule, Outline& outline) {
    std::array<std::optional<Ranges<uint32_t>>, kFields> fields;
    for (const Match& match : rule.matches) {
      auto& field = fields[match.field];
      field = field ? intersection(*field, reduce(match)) : reduce(match);
      if (field->empty()) return false;
    }
    if (fields[kNextHeader] && !ipv6_) return false;
    if (fields[kVersion] && !contains(*fields[kVersion], uint32_t{ipv6_})) return false;

    Classifier::Box& box = out_.boxes_.back();
    box.span = ~box.span;
    box.span[Classifier::kFlagLane] = 0;
    for (unsigned number = 0; number < kFields; number++) {
      auto field = Field(number);
      if (!fields[field] || field == kVersion) continue;
      Ranges<uint32_t>& ranges = *fields[field];
      if (ranges[0] == Range<uint32_t>{0, kMostOf[field]}) continue;
      bool exact =
          field < kFlags ? enclose(box, field, ranges) : field == kFlags && enclose_flags(box, ranges);
      if (!exact) add_term(field, false, ~0U, ranges, {});
      if (field < kCutFields && field != kFlags) outline.ranges[field] = std::move(ranges);
    }
    auto terms = std::span(out_.terms_).subspan(out_.first_terms_.back());
    std::ranges::sort(terms, {}, &Classifier::Term::field);
    outline.entry = 2 * (out_.boxes_.size() - 1) + (terms.empty() ? 0 : 1);
    return true;
  }

  Classifier& out_;
  const Policy& policy_;
  bool ipv6_;
  std::vector<Ranges<uint32_t>> sets_;
  std::vector<uint32_t> set_rulers_;
  size_t copies_left_ = 1'000'000;
};

Classifier::Classifier(const Policy& policy, bool ipv6) {
  RuleCompiler compiler(*this, policy, ipv6);
  for (const Chain& chain : policy.chains) compiler.add_chain(chain);
  first_terms_.push_back(terms_.size());
}

}  // namespace flowkeel::policy
