#include <flowkeel/policy/tree_builder.hh>

#include <cmath>
#include <numeric>

namespace flowkeel::policy {
namespace {

constexpr size_t kLeafRules = 6;
// A node may hold this many copies of its rules, on average.
constexpr uint64_t kCopies = 4;
// The work and memory of a whole tree, as a multiple of its rules' intervals.
constexpr double kEffort = 48;

// The first and last of the pieces that `range` covers.
Range<uint32_t> pieces_of(const std::vector<uint32_t>& ends, Range<uint32_t> range) {
  auto first = std::ranges::lower_bound(ends, range.first);
  auto last = *first >= range.last ? first : std::lower_bound(first, ends.end(), range.last);
  return {static_cast<uint32_t>(first - ends.begin()), static_cast<uint32_t>(last - ends.begin())};
}

}  // namespace

uint32_t TreeBuilder::build() {
  constexpr unsigned kAll = (1U << kCutFields) - 1;
  Members members(rules_.size());
  std::iota(members.begin(), members.end(), 0);
  return add_tree(members, kAll, kEffort * static_cast<double>(weight(members, kAll)));
}

uint64_t TreeBuilder::weight(const Members& members, unsigned fields) const {
  uint64_t sum = members.size();
  for (uint32_t member : members) {
    for (unsigned field = 0; field < kCutFields; field++) {
      if ((fields >> field & 1) != 0) sum += rules_[member].ranges[field].size();
    }
  }
  return sum;
}

std::vector<uint32_t> TreeBuilder::ends_of(const Members& members, Field field) const {
  std::vector<uint32_t> ends = {~0U};
  for (uint32_t member : members) {
    for (const Range<uint32_t>& range : rules_[member].ranges[field]) {
      ends.push_back(range.first - 1);
      ends.push_back(range.last);
    }
  }
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  return ends;
}

TreeBuilder::Cut TreeBuilder::try_cut(const Members& members, Field field) const {
  Cut cut;
  cut.field = field;
  std::vector<uint32_t> ends = ends_of(members, field);
  if (ends.size() == 1) return cut;

  // Takes the rules that are copied least, for as long as there is room.
  struct Candidate {
    uint64_t copies;
    uint64_t intervals;
    uint32_t member;
  };
  std::vector<Candidate> candidates;
  uint64_t room = 0;
  for (uint32_t member : members) {
    const Ranges<uint32_t>& ranges = rules_[member].ranges[field];
    if (ranges.empty()) continue;
    uint64_t copies = 0;
    for (const Range<uint32_t>& range : ranges) {
      Range<uint32_t> pieces = pieces_of(ends, range);
      copies += pieces.last - pieces.first + 1;
    }
    candidates.push_back({copies, ranges.size(), member});
    room += kCopies * ranges.size();
  }
  std::ranges::stable_sort(candidates, [](const Candidate& one, const Candidate& other) {
    return one.copies * other.intervals < other.copies * one.intervals;
  });
  for (const Candidate& candidate : candidates) {
    if (candidate.copies > room) break;
    room -= candidate.copies;
    cut.taken.push_back(candidate.member);
  }
  if (cut.taken.empty()) return cut;
  std::ranges::sort(cut.taken);
  cut.ends = cut.taken.size() == candidates.size() ? std::move(ends) : ends_of(cut.taken, field);

  std::vector<int64_t> changes(cut.ends.size() + 1);
  for (uint32_t member : cut.taken) {
    for (const Range<uint32_t>& range : rules_[member].ranges[field]) {
      Range<uint32_t> pieces = pieces_of(cut.ends, range);
      changes[pieces.first]++;
      changes[pieces.last + 1]--;
    }
  }
  double size = 0, sum = 0, squares = 0;
  for (int64_t change : changes) {
    size += static_cast<double>(change);
    sum += size;
    squares += size * size;
  }
  // How many rules a packet that is meant for one of them finds in its piece.
  double crowd = squares / sum;
  cut.worth = (static_cast<double>(cut.taken.size()) - crowd) / std::log2(2 + crowd);
  return cut;
}

uint32_t TreeBuilder::add_leaf(const Members& members) {
  if (members.empty()) return 0;
  std::string bytes(reinterpret_cast<const char*>(members.data()), members.size() * sizeof(uint32_t));
  auto [known, added] = leaves_.emplace(std::move(bytes), out_.leaves_.size());
  if (!added) return known->second;
  for (uint32_t member : members) out_.leaves_.push_back(rules_[member].entry);
  out_.leaves_.push_back(Classifier::kNoRule);
  return known->second;
}

uint32_t TreeBuilder::add_tree(const Members& members, unsigned fields, double budget) {
  if (members.size() <= kLeafRules) return add_leaf(members);
  budget -= static_cast<double>(weight(members, fields));
  if (budget < 0) return add_leaf(members);
  Cut best;
  for (unsigned field = 0; field < kCutFields; field++) {
    if ((fields >> field & 1) == 0) continue;
    if (Cut cut = try_cut(members, Field(field)); cut.worth > best.worth) best = std::move(cut);
  }
  if (best.worth < 1) return add_leaf(members);

  std::vector<Members> pieces(best.ends.size());
  for (uint32_t member : best.taken) {
    for (const Range<uint32_t>& range : rules_[member].ranges[best.field]) {
      auto [first, last] = pieces_of(best.ends, range);
      for (uint32_t piece = first; piece <= last; piece++) pieces[piece].push_back(member);
    }
  }
  Members rest;
  std::ranges::set_difference(members, best.taken, std::back_inserter(rest));

  // What is left of the budget is shared by the number of rules, among the trees that are more than a leaf.
  auto claim = [](const Members& some) {
    return some.size() > kLeafRules ? static_cast<double>(some.size()) : 0;
  };
  double claims = 1 + claim(rest);
  for (const Members& piece : pieces) claims += claim(piece);

  auto at = static_cast<uint32_t>(out_.nodes_.size());
  auto children = static_cast<uint32_t>(out_.children_.size());
  out_.nodes_.push_back({out_.rulers_.add(best.ends), children, 0, rules_[members[0]].entry / 2, best.field});
  out_.children_.resize(children + pieces.size());
  for (size_t i = 0; i < pieces.size(); i++) {
    uint32_t child = add_tree(pieces[i], fields & ~(1U << best.field), budget * claim(pieces[i]) / claims);
    out_.children_[children + i] = child;
  }
  uint32_t others = add_tree(rest, fields, budget * claim(rest) / claims);
  out_.nodes_[at].rest = others;
  return at | Classifier::kIsNode;
}

}  // namespace flowkeel::policy
