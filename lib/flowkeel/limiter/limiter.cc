#include <flowkeel/limiter/limiter.hh>

#include <flowkeel/net/mapped.hh>

namespace flowkeel::limiter {
namespace {

// A bucket that is full again could go at once. Keeping it saves a busy key from being logged over and over.
constexpr Millis kShortestStay = 10'000;
constexpr uint64_t kLongestPacket = 65535 + ip6::kSize;
constexpr uint64_t kLongestLag = 125;  // milliseconds of the rate, for each other instance
constexpr uint8_t kIpv6Tag = 16;

uint64_t cost_of(Limit::Unit unit, uint64_t bytes) {
  return (unit == Limit::Unit::kBits ? 8 * bytes : 1) * kGrains;
}

// Turns the rest of a host's address to zeros.
Ipv6 network_of(const Ipv6& address, unsigned length) {
  return Ipv6::of(address.value() & Prefix6{{}, static_cast<uint8_t>(length)}.mask());
}

// A packet whose transport header is bad, or absent, still has its addresses.
template <class Key>
bool parse_for_limit(Work& work) {
  BasicFlow<Key> flow;
  bool opens = parse_flow({work.ip, work.size}, flow) == Drop::kNone && flow.kind == Flow::kTcp &&
               (flow.tcp_flags & (tcp::kSyn | tcp::kAck)) == tcp::kSyn;
  work.flow6.key = mapped(flow.key);
  return opens;
}

}  // namespace

void Limiter::set_limit(const Limit& limit) {
  std::lock_guard lock(mutex_);
  wanted_ = limit;
}

// The tag keeps apart directions, and units that a reload has changed.
FlowKey6 Limiter::common_name(Direction direction) const {
  size_t way = limit_.ways == Limit::Ways::kBoth ? 2 : index(direction);
  return FlowKey6{}.tagged(static_cast<size_t>(limit_.unit) << 2 | way);
}

uint64_t Limiter::prepare(Work& work, Direction direction) const {
  work.drop = check_ip_lengths({work.ip, work.size});
  if (work.drop != Drop::kNone) return 0;
  uint64_t cost = cost_of(limit_.unit, ip_length(work.ip));
  bool only_syns = limit_.unit == Limit::Unit::kConnections;
  if (per == Per::kTotal && !only_syns) return cost;
  bool six = work.is_ipv6();
  bool opens = six ? parse_for_limit<FlowKey6>(work) : parse_for_limit<FlowKey>(work);
  if (only_syns && !opens) return 0;
  if (per == Per::kTotal) return cost;

  FlowKey6 name = oriented(work.flow6.key, direction);
  if (per != Per::kFlow) {
    const Ipv6& host = per == Per::kInside ? name.source() : name.destination();
    name = {{network_of(host, six ? limit_.prefix6 : 96 + limit_.prefix), {}}, 0};
  }
  name.rest |= common_name(direction).tagged(six ? kIpv6Tag : 0).rest;
  work.flow6.key = name;
  work.hash = buckets.hash_of(name);
  buckets.prefetch_bucket(work.hash);
  return cost;
}

Millis Limiter::timeout_for(uint64_t debt) const {
  return std::clamp<uint64_t>(std::max(debt, limit_.burst) / limit_.rate + 1, kShortestStay, kLongestTimeout);
}

Limiter::Entry Limiter::bucket_for(const Work& work, Direction direction, Table<Bucket>*& table) {
  auto find_or_add = [&](const FlowKey6& name, uint64_t hash) {
    Entry entry = table->find(name, hash);
    return entry ? entry : table->insert({name, {0, table->partition().now()}}, timeout_for(0));
  };
  if (per != Per::kTotal) {
    table = &buckets;
    if (Entry entry = find_or_add(work.flow6.key, work.hash)) return entry;
    overflowed++;
  }
  table = &common;
  FlowKey6 name = common_name(direction);
  return find_or_add(name, common.hash_of(name));
}

void Limiter::log(Table<Bucket>& table, Entry entry) {
  Bucket next = *entry;
  next.logged_before = std::exchange(next.logged, next.exact);
  next.written_before = std::exchange(next.written, table.partition().note_write());
  table.update(entry, next, timeout_for(next.exact.grains));
}

// A reload may have made the burst smaller. Instances overspend until they hear of each other, and must repay that.
uint64_t Limiter::greatest_debt() const {
  return std::max(limit_.burst, cost_of(limit_.unit, kLongestPacket)) +
         (ledger ? Seat::kMost * std::min(limit_.burst / 8 + kLongestLag * limit_.rate, UINT64_MAX >> 8) : 0);
}

void Limiter::charge_for_another(const FlowKey6& name, uint64_t grains) {
  {
    std::lock_guard lock(mutex_);
    limit_ = wanted_;
  }
  Table<Bucket>& table = per == Per::kTotal || common.peek(name) != nullptr ? common : buckets;
  const Millis now = table.partition().now();
  Entry entry = table.find(name);
  if (!entry) entry = table.insert({name, {0, now}}, timeout_for(0));
  if (!entry) return;
  Bucket& bucket = table.soft(entry);
  const Debt& known = bucket.exact.grains != 0 ? bucket.exact : bucket.logged;
  const uint64_t most = greatest_debt();
  bucket.exact = {
      std::min(limit_.repaid(std::min(known.grains, most), known.at, now) + std::min(grains, most), most),
      now};
  log(table, entry);
}

Drop Limiter::charge(Work& work, Direction direction, uint64_t cost) {
  Table<Bucket>* table = nullptr;
  Entry entry = bucket_for(work, direction, table);
  if (!entry) return Drop::kNotActive;
  Partition& partition = table->partition();
  Bucket& bucket = table->soft(entry);
  const Debt& known = bucket.exact.grains != 0 ? bucket.exact : bucket.logged;
  // Shards read the clock before they take their turn, so one may be a little behind the last.
  Millis now = static_cast<int32_t>(partition.now() - known.at) < 0 ? known.at : partition.now();
  uint64_t most = greatest_debt();
  auto left_of = [&](const Debt& debt) { return limit_.repaid(std::min(debt.grains, most), debt.at, now); };

  uint64_t debt = left_of(known);
  // A full bucket lets through even a packet that is larger than the burst, which then has to be repaid.
  if (debt != 0 && debt + cost > limit_.burst) return Drop::kRateLimit;
  debt += cost;
  bucket.exact = {debt, now};
  passed++;
  if (ledger) [[unlikely]] {
    bucket.untold += cost;
    if (bucket.untold >= limit_.burst / 16) ledger->spend(bucket.name, std::exchange(bucket.untold, 0));
  }
  if (partition.repeatable() || debt > left_of(bucket.logged) + limit_.burst / 8) log(*table, entry);

  // It waits for the earliest write that keeps the bound, and not for all that the tables have noted.
  partition.take_stamp();
  uint64_t slack = limit_.burst / 4;
  if (debt > slack)
    partition.note_read(debt > left_of(bucket.logged_before) + slack ? bucket.written
                                                                     : bucket.written_before);
  work.stamp = partition.take_stamp();
  return Drop::kNone;
}

void Limiter::process(Direction direction, std::span<Work> batch) {
  {
    std::lock_guard lock(mutex_);
    limit_ = wanted_;
  }
  limit_ = observed(limit_);
  for (Work& work : batch) {
    work.drop = Drop::kNone;
    work.stamp = 0;
    work.output = index(direction);
  }
  if (limit_.ways == (direction == Direction::kForward ? Limit::Ways::kInbound : Limit::Ways::kOutbound))
    return;

  std::array<uint64_t, kBatch> costs;
  for (size_t i = 0; i < batch.size(); i++) costs[i] = prepare(batch[i], direction);
  for (size_t i = 0; per != Per::kTotal && i < batch.size(); i++) {
    if (costs[i] != 0) buckets.prefetch_entry(batch[i].hash);
  }

  Partition& partition = common.partition();
  bool waits = partition.depended();
  Stamp whole_batch = partition.take_stamp();
  for (size_t i = 0; i < batch.size(); i++) {
    if (costs[i] == 0) continue;
    batch[i].drop = charge(batch[i], direction, costs[i]);
    waits = waits || batch[i].stamp != 0;
  }
  partition.take_stamp();
  if (!shared) return partition.depend(whole_batch);
  // Shared state has no stamps for single packets: the batch waits if it has depended on anything, taken or not.
  for (Work& work : batch) work.stamp = 0;
  partition.begin_transaction();
  if (waits) partition.depend(1);
}

}  // namespace flowkeel::limiter
