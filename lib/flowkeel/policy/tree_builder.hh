// Builds the tree of one chain for a Classifier.
#pragma once

#include <flowkeel/policy/classifier.hh>

#include <span>
#include <unordered_map>

namespace flowkeel::policy {

// The fields that a tree may cut.
inline constexpr unsigned kCutFields = kVlan + 1;

// A rule as a tree sees it.
struct Outline {
  uint32_t entry = 0;  // what a leaf holds for it
  // For each field, intervals that hold all the values that match; none if any value may.
  std::array<Ranges<uint32_t>, kCutFields> ranges;
};

class TreeBuilder {
 public:
  TreeBuilder(Classifier& classifier, std::span<const Outline> rules) : out_(classifier), rules_(rules) {}

  uint32_t build();

 private:
  using Members = std::vector<uint32_t>;  // places in rules_, in order

  struct Cut {
    Field field = kSource;
    Members taken;
    std::vector<uint32_t> ends;  // of the pieces
    double worth = 0;
  };

  uint64_t weight(const Members& members, unsigned fields) const;
  std::vector<uint32_t> ends_of(const Members& members, Field field) const;
  Cut try_cut(const Members& members, Field field) const;
  uint32_t add_leaf(const Members& members);
  // `fields` has a bit for each that may still be cut, and `budget` bounds the weight of all the nodes below.
  uint32_t add_tree(const Members& members, unsigned fields, double budget);

  Classifier& out_;
  std::span<const Outline> rules_;
  std::unordered_map<std::string, uint32_t> leaves_;
};

}  // namespace flowkeel::policy
