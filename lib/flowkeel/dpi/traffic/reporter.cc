#include <flowkeel/dpi/traffic/reporter.hh>

namespace flowkeel::dpi {
namespace {

constexpr size_t kMostTallies = 1 << 16;
constexpr uint64_t kSecond = 1'000'000;

}  // namespace

Reporter::Decision Reporter::decide(const Alert& alert, const FlowKey6& key, uint64_t flow, uint64_t now) {
  using enum Threshold::Kind;
  using enum Threshold::Track;
  const auto [kind, track, most, seconds] = alert.threshold;
  if (kind == kNone) return {true, true};
  const Ipv6::Number source = key.source().value();
  const Ipv6::Number destination = key.destination().value();
  std::tuple<uint32_t, Ipv6::Number, Ipv6::Number> name{alert.sid, track == kFlow ? flow : 0, 0};
  if (track == kSource || track == kDestination)
    name = {alert.sid, track == kSource ? source : destination, 0};
  if (track == kBoth) name = {alert.sid, std::min(source, destination), std::max(source, destination)};
  if (tallies_.size() == kMostTallies && !tallies_.contains(name)) {
    if (now / kSecond != std::exchange(swept_, now / kSecond))
      std::erase_if(tallies_, [&](const auto& entry) { return entry.second.until < now; });
    if (tallies_.size() == kMostTallies) return {true, true};
  }
  Tally& tally = tallies_[name];
  if (now > tally.until) tally = {now + seconds * kSecond, 0};
  const uint32_t count = ++tally.count;
  if (kind == kLimit) return {count <= most, true};
  if (kind == kOnce) return {count == most, count >= most};
  const bool due = kind == kEvery ? count >= most : count > most;
  if (due && kind == kEvery) tally.count = 0;
  return {due, due};
}

Action Reporter::report(const Verdict& verdict, const FlowKey6& key, const Descriptions& descriptions,
                        uint64_t microseconds) {
  Action strongest = Action::kAlert;
  for (const Alert& alert : verdict.alerts) {
    const auto [logs, acts] = decide(alert, key, verdict.flow, microseconds);
    const bool blocks = enforces && acts && (alert.action == Action::kDrop || alert.action == Action::kReset);
    if (blocks) strongest = std::max(strongest, alert.action);
    if (logs) eve.write({microseconds, verdict.flow, verdict.side, blocks, &key}, descriptions.of(alert.sid));
  }
  return strongest;
}

}  // namespace flowkeel::dpi
