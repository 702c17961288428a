// A policy compiled for running. It never changes, so all threads share one.
#pragma once

#include <flowkeel/net/prefetch.hh>
#include <flowkeel/policy/classifier.hh>

#include <utility>

namespace flowkeel::policy {

struct Verdict {
  Action action = Action::kDrop;  // kAccept, kDrop or kReject
  Rejection rejection = Rejection::kDefault;
  uint32_t timeout = 0;  // the least of the accepting rules', in seconds; 0 if none has one
};

class Program {
 public:
  explicit Program(const Policy& policy);

  bool every_packet() const { return every_packet_; }
  bool pickup() const { return pickup_; }
  bool keeps_connections() const { return keeps_connections_; }
  bool has_timeouts() const { return has_timeouts_; }
  // Whether any rule tells a plain ACK from one with PSH.
  bool sees_push() const { return sees_push_; }
  // Those of all the rules, in order.
  const std::vector<Limit>& limits() const { return limits_; }
  // Each rule is a step, numbered from 0 through all the chains. After them comes one for each stage's default.
  uint32_t rules() const { return steps_.size(); }
  uint32_t steps() const { return steps_.size() + stages_.size(); }
  const Classifier& classifier(bool ipv6) const { return ipv6 ? ipv6_ : ipv4_; }

  // Whether forecast() is worth its while.
  bool is_large() const { return steps_.size() > 512; }
  // Takes the first step of judge() for many packets of one IP version, and calls `expect(rule)` with each rule found.
  template <class Expect>
  void forecast(std::span<Facts> packets, Expect expect) const;

  // Takes a packet through every stage. Calls `witness.took(step)` for each that applies, and
  // `witness.within(limit, action)` to ask whether the packet is within one of limits().
  template <class Witness>
  Verdict judge(Facts& facts, Witness& witness) const;

 private:
  struct Step {
    Action action;
    Rejection rejection;
    uint16_t limits;
    uint32_t value;  // a timeout, a chain or a mark
  };
  // Apart, so that the steps of a large policy take little cache.
  struct Extra {
    uint32_t mask;
    uint32_t first_limit;
  };
  struct Stage {
    uint32_t chain;
    bool accepts;
  };

  // Returns the step that decides, or null if the chain returns.
  template <class Witness>
  const Step* run(const Classifier& classifier, uint32_t chain, Facts& facts, Witness& witness) const;

  Classifier ipv4_;
  Classifier ipv6_;
  std::vector<Step> steps_;
  std::vector<Extra> extras_;
  std::vector<Stage> stages_;
  std::vector<Limit> limits_;
  bool every_packet_;
  bool pickup_;
  bool keeps_connections_;
  bool has_timeouts_ = false;
  bool sees_push_ = false;
};

template <class Witness>
const Program::Step* Program::run(const Classifier& classifier, uint32_t chain, Facts& facts,
                                  Witness& witness) const {
  uint32_t rule =
      facts.forecast ? *std::exchange(facts.forecast, std::nullopt) : classifier.find(chain, 0, facts);
  for (; rule != Classifier::kNoRule; rule = classifier.find(chain, rule + 1, facts)) {
    const Step& step = steps_[rule];
    bool holds = true;
    for (uint32_t i = 0; i < step.limits && holds; i++) {
      uint32_t limit = extras_[rule].first_limit + i;
      facts.fickle = true;
      holds = witness.within(limit, step.action) != limits_[limit].over;
    }
    if (!holds) continue;
    witness.took(rule);
    if (step.action <= Action::kReject) [[likely]]
      return &step;
    if (step.action == Action::kMark) {
      facts.of[kMark] = (facts.of[kMark] & ~extras_[rule].mask) ^ step.value;
    } else if (step.action != Action::kCount) {
      const Step* decided =
          step.action == Action::kReturn ? nullptr : run(classifier, step.value, facts, witness);
      if (decided != nullptr || step.action != Action::kJump) return decided;
    }
  }
  return nullptr;
}

template <class Expect>
void Program::forecast(std::span<Facts> packets, Expect expect) const {
  if (packets.empty()) return;
  const Classifier& searched = classifier(packets[0].of[kVersion] != 0);
  searched.prefetch(stages_[0].chain, packets);
  for (Facts& facts : packets) {
    facts.of[kMark] = 0;
    uint32_t rule = facts.forecast.emplace(searched.find(stages_[0].chain, 0, facts));
    if (rule == Classifier::kNoRule) continue;
    prefetch(&steps_[rule]);
    expect(rule);
  }
}

template <class Witness>
Verdict Program::judge(Facts& facts, Witness& witness) const {
  Verdict verdict{Action::kAccept};
  facts.of[kMark] = 0;
  for (const Stage& stage : stages_) {
    const Step* step = run(classifier(facts.of[kVersion] != 0), stage.chain, facts, witness);
    if (step == nullptr) {
      witness.took(rules() + (&stage - stages_.data()));
      if (!stage.accepts) return {};
    } else if (step->action != Action::kAccept) {
      return {step->action, step->rejection};
    } else if (step->value != 0 && (verdict.timeout == 0 || step->value < verdict.timeout)) {
      verdict.timeout = step->value;
    }
  }
  return verdict;
}

}  // namespace flowkeel::policy
