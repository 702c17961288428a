#include <flowkeel/firewall/judge.hh>
#include <flowkeel/net/hash.hh>
#include <flowkeel/net/prefetch.hh>

namespace flowkeel::firewall {

void Judge::follow(std::shared_ptr<Regime> regime, size_t shard) {
  regime_ = std::move(regime);
  tallies_ = regime_->tallies(shard);
  paths_.assign(kPaths, {});
}

void Judge::forecast(std::span<policy::Facts> packets) const {
  regime_->program.forecast(packets, [&](uint32_t rule) { prefetch(&tallies_[rule]); });
}

inline void Judge::took(uint32_t step) {
  path_.steps[steps_++ % kLongestPath] = step;
  if (mode_ == Mode::kLive) tallies_[step].add(1, bytes_);
}

inline bool Judge::within(uint32_t limit, policy::Action action) {
  if (mode_ == Mode::kLive) return regime_->limits[limit].take(clock());
  if (action > policy::Action::kReject) return mode_ == Mode::kLenient;
  return (action == policy::Action::kAccept) != regime_->program.limits()[limit].over;
}

policy::Verdict Judge::walk(policy::Facts& facts, Mode mode) {
  mode_ = mode;
  bytes_ = facts.of[policy::kLength];
  steps_ = 0;
  return regime_->program.judge(facts, *this);
}

policy::Verdict Judge::judge(policy::Facts& facts) { return walk(facts, Mode::kLive); }

policy::Verdict Judge::review(policy::Facts& facts) {
  policy::Verdict verdict = walk(facts, Mode::kLenient);
  bool settled = verdict.action == policy::Action::kAccept || regime_->limits.empty();
  return settled ? verdict : walk(facts, Mode::kExceeded);
}

Trail Judge::keep_path() {
  if (steps_ > kLongestPath) return 0;
  path_.size = steps_;
  std::fill(path_.steps.begin() + steps_, path_.steps.end(), 0);
  uint64_t hash = hash_key(path_, 0);
  for (uint32_t probe = 0; probe < 8; probe++) {
    uint32_t at = (hash + probe) % kPaths;
    if (paths_[at].size == 0) paths_[at] = path_;
    if (paths_[at].size == steps_ && paths_[at].steps == path_.steps) return kIsPath + at;
  }
  return 0;
}

}  // namespace flowkeel::firewall
