#include <flowkeel/firewall/passage.hh>

namespace flowkeel::firewall {

ConnectionFilter::ConnectionFilter(const CurrentRegime& current, size_t shard, std::function<int64_t()> clock)
    : current_(current), shard_(shard) {
  judge_.clock = std::move(clock);
  answers.reserve(kBatch);
}

void ConnectionFilter::begin_era() {
  // A hot-swap hands tables on with their soft state, so no two filters may use one number.
  static std::atomic<Era> eras = 0;
  bool was_strict = judge_.regime() != nullptr && judge_.regime()->settings.strict;
  judge_.follow(current_.regime(), shard_);
  // The number below stands for a connection whose windows are good, and that must be judged again.
  era_ = eras += 2;
  if (connections.resumed || connections6.resumed || !was_strict) windows_since_ = era_ - 1;
  connections.resumed = connections6.resumed = false;
}

// A large classifier misses the cache at every step, so new connections go through it together.
template <class Key>
void ConnectionFilter::forecast(const Connections<Key>& table, Direction direction, std::span<Work> part,
                                const Message* messages) {
  size_t count = 0;
  for (const Work& work : part) {
    const BasicFlow<Key>& flow = work.flow_of<Key>();
    if (work.drop != Drop::kNone) continue;
    if (flow.kind == Flow::kTcp ? (flow.tcp_flags & tcp::kAck) != 0
                                : table.peek(oriented(flow.key, direction)) != nullptr)
      continue;
    Sighting<Key>{*judge_.regime(), work, direction, messages[&work - part.data()]}.describe(
        forecasts_[count], policy::kNew, policy::kOriginal);
    forecast_of_[&work - batch_] = count++;
  }
  judge_.forecast(std::span(forecasts_).first(count));
}

// As for_each_flow() does, with keys that are completed before they are hashed.
template <class Key>
void ConnectionFilter::run(Connections<Key>& table, Direction direction, std::span<Work> part) {
  if (table.capacity() == 0) [[unlikely]] {
    for (Work& work : part) work.drop = Drop::kUnsupported;
    return;
  }
  std::array<Message, kBatch> messages;
  for (Work& work : part) {
    BasicFlow<Key>& flow = work.flow_of<Key>();
    work.output = index(direction);
    work.drop = parse_flow({work.ip, work.size}, flow);
    if (work.drop == Drop::kUnsupported) [[unlikely]]
      work.drop = key_query({work.ip, work.size}, flow, work.drop);
    Message& message = messages[&work - part.data()];
    if (work.drop != Drop::kNone) [[unlikely]] {
      if (!is_broken_error({work.ip, work.size})) continue;
      message = {Role::kStray, false, std::exchange(work.drop, Drop::kNone)};
    } else if (flow.kind == Flow::kTcp) {
      message.role = Role::kSegment;
    } else if (flow.kind == Flow::kIcmpError || flow.key.protocol() == Key::kIcmp) [[unlikely]] {
      message = read_message({work.ip, work.size}, flow);
    }
    if (vlans_ != nullptr) flow.key.rest |= uint64_t{vlans_[&work - batch_]} << kVlansAt;
    work.hash = table.hash_of(oriented(flow.key, direction));
    table.prefetch_bucket(work.hash);
  }
  for (Work& work : part) table.prefetch_entry(work.hash);
  if (std::exchange(openings_, 0) > 1 && judge_.regime()->program.is_large() && !replaying()) {
    forecast(table, direction, part, messages.data());
  }

  Partition& partition = table.partition();
  Stamp whole_batch = partition.take_stamp();
  for (Work& work : part) {
    if (work.drop == Drop::kNone) [[likely]]
      work.drop =
          Passage<Key>(*this, table, {*judge_.regime(), work, direction, messages[&work - part.data()]})
              .run();
    work.stamp = partition.take_stamp();
  }
  partition.depend(whole_batch);
}

void ConnectionFilter::process(Direction direction, std::span<Work> batch, const Vlans* vlans) {
  if (!current_.is(judge_.regime()) || connections.resumed) [[unlikely]]
    begin_era();
  answers.clear();
  forecast_of_.fill(kBatch);
  batch_ = batch.data();
  vlans_ = vlans;
  by_version(
      batch, [&](std::span<Work> part) { run(connections, direction, part); },
      [&](std::span<Work> part) { run(connections6, direction, part); });
}

}  // namespace flowkeel::firewall
