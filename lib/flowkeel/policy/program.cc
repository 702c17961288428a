#include <flowkeel/policy/program.hh>

namespace flowkeel::policy {

Program::Program(const Policy& policy)
    : ipv4_(policy, false),
      ipv6_(policy, true),
      every_packet_(policy.every_packet),
      pickup_(policy.pickup),
      keeps_connections_(policy.keep_connections) {
  constexpr uint32_t kAck = 0x10, kPush = 0x08;
  for (const Chain& chain : policy.chains) {
    if (chain.is_stage)
      stages_.push_back({static_cast<uint32_t>(&chain - policy.chains.data()), chain.accepts});
    for (const Rule& rule : chain.rules) {
      uint32_t value = rule.action == Action::kMark ? rule.mark : rule.target;
      if (rule.action == Action::kAccept) value = rule.timeout;
      steps_.push_back({rule.action, rule.rejection, static_cast<uint16_t>(rule.limits.size()), value});
      extras_.push_back({rule.mark_mask, static_cast<uint32_t>(limits_.size())});
      limits_.insert(limits_.end(), rule.limits.begin(), rule.limits.end());
      has_timeouts_ = has_timeouts_ || rule.timeout != 0;
      for (const Match& match : rule.matches) {
        const Ranges<uint32_t>& values = match.values.numbers;
        if (match.field == kFlags && contains(values, kAck) != contains(values, kAck | kPush))
          sees_push_ = true;
      }
    }
  }
}

}  // namespace flowkeel::policy
