// Divides flows among the instances of one function, by weighted rendezvous hashing: when an instance comes or goes, only
// its own flows move.
#pragma once

#include <flowkeel/chain/layout.hh>

namespace flowkeel::chain {

class Spread {
 public:
  // At least one has weight.
  explicit Spread(std::span<const Layout::Group> instances);

  // An index into those.
  size_t choose(Bytes packet, Direction direction) const;

 private:
  static constexpr uint8_t kNobody = 0xff;

  template <class Key>
  size_t choose_as(Bytes packet, Direction direction) const;

  std::array<uint8_t, 1024> buckets_{};
  std::array<uint8_t, 64> lessees_{};  // by block of ports
  bool translates_ = false;
};

}  // namespace flowkeel::chain
