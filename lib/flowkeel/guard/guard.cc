#include <flowkeel/guard/guard.hh>

#include <flowkeel/functions/progress.hh>
#include <flowkeel/net/mapped.hh>

namespace flowkeel::guard {
namespace {

constexpr uint32_t kSketchWidth = 1 << 14, kSketchRows = 3;
constexpr uint16_t kFirstUserPort = 1024;

// Other UDP could be a busy server's answers.
template <class Key>
bool is_probe(const BasicFlow<Key>& flow) {
  if (flow.kind == Flow::kTcp) return TcpProgress::opens(flow.tcp_flags);
  return flow.kind == Flow::kEcho ||
         (flow.kind == Flow::kUdp && flow.key.destination_port().value() < kFirstUserPort);
}

}  // namespace

Guard::Guard() {
  probes_.watch([this](const FlowKey6& probe, Turnover why) { count(probe, why); });
}

bool Guard::allocate(uint32_t capacity) {
  return blocked.allocate(capacity / 4 + 1) && probes_.allocate(capacity) && scanners_.allocate(capacity) &&
         volumes_.allocate(settings.flood_packets != 0 ? kSketchWidth : 1, kSketchRows);
}

Ipv6 Guard::host_of(const Ipv6& address) { return is_mapped(address) ? address : Ipv6{{address.raw[0], 0}}; }

void Guard::count(const FlowKey6& probe, Turnover why) {
  auto entry = scanners_.look_up(probe.source());
  const uint32_t before = entry ? entry->targets : 0;
  const Scanner scanner{probe.source(), why == Turnover::kInserted ? before + 1 : std::max(before, 1U) - 1};
  if (entry) scanner.targets == 0 ? scanners_.erase(entry) : scanners_.amend(entry, scanner);
  if (!entry && scanner.targets != 0) scanners_.insert(scanner, kUntilErased);
  if (why == Turnover::kInserted && scanner.targets > settings.scan_targets &&
      !blocked.contains(scanner.host))
    blocked.insert(scanner.host, settings.block);
}

void Guard::unblock(const Ipv6& host) {
  std::vector<FlowKey6> tried;
  probes_.for_each([&](const FlowKey6& probe, bool) {
    if (probe.source() == host) tried.push_back(probe);
  });
  for (const FlowKey6& probe : tried) probes_.erase(probe);
  blocked.erase(host);
}

bool Guard::floods(const FlowKey6& key) {
  FlowKey6 name = key.destination_only();
  if (settings.flood_per == Settings::Victim::kDestination) name.rest = 0;
  if (settings.flood_per == Settings::Victim::kSource) name = {{host_of(key.source()), {}}, 0};
  // What is dropped is not counted, so a flood stops costing writes once it is found.
  if (volumes_.estimate(name) >= static_cast<int64_t>(settings.flood_packets)) return true;
  volumes_.add(name);
  return false;
}

template <class Key>
Drop Guard::judge(Work& work) {
  if (Drop drop = check_ip_lengths({work.ip, work.size}); drop != Drop::kNone) return drop;
  BasicFlow<Key> flow;
  const bool parsed = parse_flow({work.ip, work.size}, flow) == Drop::kNone;
  FlowKey6 key = mapped(flow.key);
  // An error's key is that of the packet which it quotes.
  const size_t source_at = work.is_ipv6() ? ip6::kSource : ip::kSource;
  key.addresses[0] = mapped(load<typename Key::Address>(work.ip + source_at));
  if (std::ranges::any_of(settings.exempt, [&](const Prefix6& each) { return each.contains(key.source()); }))
    return Drop::kNone;

  const Ipv6 host = host_of(key.source());
  if (parsed && settings.scan_targets != 0 && is_probe(flow) && !blocked.contains(host)) {
    const FlowKey6 probe = FlowKey6::of(host, {}, key.destination(), key.destination_port(), key.protocol());
    if (!probes_.contains(probe) && !probes_.insert(probe, settings.scan_period)) unwatched++;
  }
  if (blocked.size() != 0 && blocked.contains(host)) return Drop::kScan;
  return settings.flood_packets != 0 && floods(key) ? Drop::kFlood : Drop::kNone;
}

// No stamp is taken, so the whole batch waits for all that it has touched.
void Guard::process(Direction direction, std::span<Work> batch) {
  const bool watched = settings.watches[index(direction)];
  if (watched && settings.flood_packets != 0) volumes_.restart_every(settings.flood_period);
  for (Work& work : batch) {
    work.drop = !watched ? Drop::kNone : work.is_ipv6() ? judge<FlowKey6>(work) : judge<FlowKey>(work);
    work.stamp = 0;
    work.output = index(direction);
  }
}

}  // namespace flowkeel::guard
