#include <flowkeel/firewall/regime.hh>
#include <flowkeel/net/hash.hh>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <unordered_map>

namespace flowkeel::firewall {
namespace {

constexpr size_t kLongestShownRule = 300;

std::string json_text(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <class T>
uint64_t hash_ranges(const policy::Ranges<T>& ranges, uint64_t seed) {
  return hash_bytes({reinterpret_cast<const uint8_t*>(ranges.data()), ranges.size() * sizeof ranges[0]},
                    seed);
}

}  // namespace

void Allowance::set(const policy::Limit& limit) {
  interval_ = int64_t{limit.seconds} * 1'000'000'000 / std::max(limit.packets, 1U);
  tolerance_ = std::min<int64_t>(limit.burst - 1, (int64_t{1} << 61) / interval_) * interval_;
}

bool Allowance::take(int64_t nanoseconds) {
  int64_t due = due_.load(std::memory_order_relaxed);
  do {
    if (due - nanoseconds > tolerance_) return false;
  } while (
      !due_.compare_exchange_weak(due, std::max(due, nanoseconds) + interval_, std::memory_order_relaxed));
  return true;
}

Regime::Regime(const policy::Policy& policy, const Settings& settings, size_t shards, const Regime* before)
    : program(policy),
      settings(settings),
      limits(program.limits().size()),
      tallies_(std::make_shared<Tallies>()) {
  for (size_t i = 0; i < limits.size(); i++) limits[i].set(program.limits()[i]);
  rejections.set({false, settings.reject_rate, 1, std::max(settings.reject_rate / 10, 1U)});
  while (tallies_->size() < shards) tallies_->emplace_back(program.steps());
  describe(policy);
  if (before != nullptr) inherit(*before);
}

void Regime::describe(const policy::Policy& policy) {
  uint64_t hash = (policy.every_packet ? 1 : 0) + (policy.pickup ? 2 : 0) + (policy.keep_connections ? 4 : 0);
  for (const policy::Set& set : policy.sets) {
    hash = hash_ranges(set.values.ipv6, hash_ranges(set.values.numbers, hash_text(set.name, hash)));
  }
  std::unordered_map<uint64_t, uint32_t> repeats;
  auto add_step = [&](uint64_t identity, const std::string& label) {
    hash = hash_key(identity, hash);
    identities_.push_back(hash_key(identity, repeats[identity]++));
    label_starts_.push_back(labels_.size());
    labels_ += label;
  };
  for (const policy::Chain& chain : policy.chains) {
    std::string name = json_text(chain.name);
    for (const policy::Rule& rule : chain.rules) {
      std::string text = to_text(policy, rule);
      uint64_t identity = hash_text(text, hash_text(chain.name, chain.is_stage ? 1 : 0));
      if (text.size() > kLongestShownRule) text.replace(kLongestShownRule, text.npos, "...");
      add_step(identity,
               fmt::format(R"({{"number":{},"line":{},"chain":{},"name":{},"rule":{})",
                           identities_.size() + 1, rule.line, name, json_text(rule.name), json_text(text)));
    }
  }
  for (const policy::Chain& chain : policy.chains) {
    if (!chain.is_stage) continue;
    add_step(
        hash_text(chain.name, chain.accepts ? 2 : 3),
        fmt::format(R"({{"stage":{},"rule":"{}")", json_text(chain.name), chain.accepts ? "accept" : "drop"));
  }
  label_starts_.push_back(labels_.size());
  size_t stages = program.steps() - program.rules();
  summary_ = fmt::format(
      R"({{"format":"{}","rules":{},"stages":{},"chains":{},"sets":{},"prefixes":{},"hash":"{:016x}","memory":{})",
      policy.format, program.rules(), stages, policy.chains.size() - stages, policy.sets.size(),
      policy.prefixes, hash, program.classifier(false).memory() + program.classifier(true).memory());
}

std::string Regime::summary() const {
  return fmt::format(R"({},"load_seconds":{:.6f}}})", summary_, load_seconds);
}

void Regime::inherit(const Regime& before) {
  std::unordered_map<uint64_t, uint32_t> steps;
  for (uint32_t step = 0; step < before.identities_.size(); step++)
    steps.emplace(before.identities_[step], step);
  former_tallies_ = before.tallies_;
  older_ = std::vector<Tally>(identities_.size());
  for (uint64_t identity : identities_) {
    auto found = steps.find(identity);
    if (found != steps.end()) before.add_inherited(found->second, older_[former_steps_.size()]);
    former_steps_.push_back(found == steps.end() ? kNoStep : found->second);
  }
}

void Regime::add_inherited(uint32_t step, Tally& sum) const {
  if (former_tallies_ == nullptr || former_steps_[step] == kNoStep) return;
  sum.add(older_[step]);
  for (const std::vector<Tally>& shard : *former_tallies_) sum.add(shard[former_steps_[step]]);
}

std::pair<uint64_t, uint64_t> Regime::total(uint32_t step) const {
  Tally sum;
  add_inherited(step, sum);
  for (const std::vector<Tally>& shard : *tallies_) sum.add(shard[step]);
  return {sum.packets, sum.bytes};
}

std::string Regime::counters(uint32_t first) const {
  std::string text = R"({"rules":[)";
  auto add_steps = [&](uint32_t from, uint32_t to) {
    for (uint32_t step = from; step < to; step++) {
      auto [packets, bytes] = total(step);
      text += step == from ? "\n" : ",\n";
      text.append(labels_, label_starts_[step], label_starts_[step + 1] - label_starts_[step]);
      fmt::format_to(std::back_inserter(text), R"(,"packets":{},"bytes":{}}})", packets, bytes);
    }
  };
  uint32_t from = std::min(std::max(first, 1U) - 1, program.rules());
  uint32_t to = std::min(from + kPage, program.rules());
  add_steps(from, to);
  text += "],\n\"defaults\":[";
  add_steps(program.rules(), program.steps());
  return text + "],\n\"next\":" + (to < program.rules() ? std::to_string(to + 1) : "null") + "}";
}

}  // namespace flowkeel::firewall
