// One shard's use of the regime: it puts packets to the rules, and counts them.
#pragma once

#include <flowkeel/firewall/regime.hh>

#include <functional>

namespace flowkeel::firewall {

// Stands for the steps that a packet took, so that later ones can be counted with no search. Zero stands for none.
using Trail = uint32_t;

class Judge {
 public:
  // Steady nanoseconds, the same for all shards.
  std::function<int64_t()> clock;

  // Trails from before mean nothing afterwards.
  void follow(std::shared_ptr<Regime> regime, size_t shard);
  const Regime* regime() const { return regime_.get(); }

  // Prepares to judge packets of one IP version.
  void forecast(std::span<policy::Facts> packets) const;
  // Counts the packet, and takes it from the limits that it meets.
  policy::Verdict judge(policy::Facts& facts);
  // Whether a connection's first packet could be accepted now. It is not counted, and no limit is held against it.
  policy::Verdict review(policy::Facts& facts);
  // Of the last packet that was judged or reviewed. Zero if there is no room for it.
  Trail trail() { return steps_ == 1 ? path_.steps[0] + 1 : keep_path(); }
  // The same, or else the trail of its last step.
  Trail trail_or_end() {
    Trail whole = trail();
    return whole != 0 ? whole : path_.steps[(steps_ - 1) % kLongestPath] + 1;
  }

  [[gnu::always_inline]] void count(Trail trail, uint32_t bytes) {
    if (trail < kIsPath) [[likely]]
      return tallies_[trail - 1].add(1, bytes);
    const Path& path = paths_[trail - kIsPath];
    for (uint32_t i = 0; i < path.size; i++) tallies_[path.steps[i]].add(1, bytes);
  }

  bool may_answer() { return regime_->settings.reject_rate > 0 && regime_->rejections.take(clock()); }

 private:
  friend class policy::Program;

  static constexpr uint32_t kLongestPath = 15, kPaths = 4096, kIsPath = 1U << 31;

  struct Path {
    uint32_t size = 0;
    std::array<uint32_t, kLongestPath> steps{};
  };
  enum class Mode : uint8_t { kLive, kLenient, kExceeded };

  policy::Verdict walk(policy::Facts& facts, Mode mode);
  void took(uint32_t step);
  bool within(uint32_t limit, policy::Action action);
  Trail keep_path();

  std::shared_ptr<Regime> regime_;
  Tally* tallies_ = nullptr;
  Mode mode_ = Mode::kLive;
  uint32_t bytes_ = 0;
  uint32_t steps_ = 0;
  Path path_;
  std::vector<Path> paths_;  // a hash table
};

}  // namespace flowkeel::firewall
