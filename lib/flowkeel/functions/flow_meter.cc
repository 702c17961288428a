#include <flowkeel/functions/flow_meter.hh>

namespace flowkeel {

using ipfix::EndReason;

namespace {

template <class Usage>
bool reopens(const Usage& usage, uint8_t flags) {
  return (flags & (tcp::kSyn | tcp::kAck)) == tcp::kSyn && usage.closed();
}

// Whether what is unreported can take the packet in.
template <class Usage>
[[gnu::always_inline]] inline bool continues(const Usage& usage, size_t way, uint32_t length, uint8_t flags,
                                             uint64_t pause) {
  const FlowMeter::Unreported& news = usage.unreported;
  return !reopens(usage, flags) && news.bytes[way] <= UINT32_MAX - length && pause <= UINT32_MAX - news.span;
}

}  // namespace

FlowMeter::FlowMeter() {
  auto report_end = [this](const auto& usage, Turnover why) {
    if (why == Turnover::kErased) report(usage, EndReason::kForced);
    if (why == Turnover::kExpired) report(usage, usage.closed() ? EndReason::kEnded : EndReason::kIdle);
  };
  flows.watch(report_end);
  flows6.watch(report_end);
}

template <class Key>
void FlowMeter::report(const BasicUsage<Key>& usage, EndReason reason) {
  const Unreported& news = usage.unreported;
  for (Direction direction : {Direction::kForward, Direction::kReverse}) {
    size_t way = index(direction);
    if (news.packets[way] == 0 || !reporter.is_open()) continue;
    reporter.add(ipfix::flow_record(oriented(usage.flow, direction),
                                    {direction, news.packets[way], news.bytes[way], news.tcp_flags[way],
                                     usage.last - news.span, usage.last, reason}));
  }
}

template <class Key>
void FlowMeter::count(BasicUsage<Key>& usage, size_t way, uint32_t length, uint8_t flags, uint64_t now) {
  // The clock may have been set back, or be another node's.
  uint64_t pause = now - std::min(now, usage.last);
  if (!continues(usage, way, length, flags, pause)) {
    report(usage, reopens(usage, flags) ? EndReason::kEnded : EndReason::kActive);
    usage.unreported = {};
    if (reopens(usage, flags)) usage.tcp_flags = {};
  }
  if (usage.unreported.empty()) {
    usage.first = std::min(usage.first, now);
    usage.last = now - pause;
  }
  usage.add(way, length, flags, pause);
}

template <class Key>
void FlowMeter::process(Table<BasicUsage<Key>>& table, Direction direction, std::span<Work> batch,
                        const Moment& moment) {
  uint64_t passed = 0;
  uint64_t passed_bytes = 0;
  auto track = [&](const Work& work, uint32_t length) __attribute__((always_inline)) {
    const BasicFlow<Key>& flow = work.flow_of<Key>();
    uint8_t flags = work.drop == Drop::kNone && flow.kind == Flow::kTcp ? flow.tcp_flags : 0;
    Key key = oriented(flow.key, direction);
    if (auto entry = table.look_up(key, work.hash)) [[likely]] {
      uint64_t pause = moment.now - entry->last;  // huge if the clock has gone back
      if (std::max<uint64_t>(pause, length) <= UINT16_MAX && table.timeout(entry) == moment.timeout &&
          continues(*entry, index(direction), length, flags, pause)) [[likely]] {
        table.advance(entry, {static_cast<uint16_t>(pause), static_cast<uint16_t>(length),
                              direction == Direction::kReverse, flags});
        return true;
      }
      if (!table.partition().writable()) return true;
      count(table.soft(entry), index(direction), length, flags, moment.now);
      table.update(entry, *entry, moment.timeout);
      return true;
    }
    BasicUsage<Key> usage{.flow = key, .first = moment.now, .last = moment.now};
    count(usage, index(direction), length, flags, moment.now);
    return static_cast<bool>(table.insert(usage, moment.timeout));
  };
  auto decide = [&](Work & work) __attribute__((always_inline)) {
    // A monitor only watches: it passes whatever is well formed, under a portless key if need be.
    if (work.drop != Drop::kNone && work.drop != Drop::kFragment && work.drop != Drop::kUnsupported) {
      return work.drop;
    }
    uint32_t length = ip_length(work.ip);
    if (table.capacity() == 0 || !track(work, length)) untracked_++;
    passed++;
    passed_bytes += length;
    work.output = index(direction);
    return Drop::kNone;
  };
  if (table.capacity() != 0) [[likely]] {
    for_each_flow<Key>(
        table, batch, [&](const BasicFlow<Key>& flow) { return oriented(flow.key, direction); }, decide);
  } else {
    for (Work& work : batch) {
      work.drop = parse_flow({work.ip, work.size}, work.flow_of<Key>());
      work.drop = decide(work);
      work.stamp = 0;
    }
  }
  if (passed == 0) return;
  packets.add(passed);
  bytes.add(passed_bytes);
}

void FlowMeter::process(Direction direction, std::span<Work> batch) {
  Moment moment = observed(Moment{wall_clock(), timeouts.remembered});
  by_version(
      batch, [&](std::span<Work> run) { process(flows, direction, run, moment); },
      [&](std::span<Work> run) { process(flows6, direction, run, moment); });
}

template <class Key>
void FlowMeter::sweep(Table<BasicUsage<Key>>& table, uint32_t& slot, const Round& round) {
  constexpr uint32_t kMostSlots = 1024;
  for (uint32_t left = std::min(kMostSlots, table.slots()); left > 0; left--, slot++) {
    if (slot >= table.slots()) slot = 0;
    auto entry = table.at(slot);
    if (!entry || entry->unreported.empty()) continue;
    // A last packet far in the future is as overdue as one far in the past.
    uint64_t idle = std::max(round.now, entry->last) - std::min(round.now, entry->last);
    bool ended = entry->closed() && idle >= std::min(kLinger, round.idle_timeout);
    bool idled = idle >= round.idle_timeout;
    if (!ended && !idled && idle + entry->unreported.span < round.active_timeout) continue;
    report(*entry, ended ? EndReason::kEnded : idled ? EndReason::kIdle : EndReason::kActive);
    BasicUsage<Key> usage = *entry;
    usage.unreported = {};
    table.amend(entry, usage);
  }
}

void FlowMeter::report_all(const std::function<void()>& drain) {
  if (!reporter.is_open()) return;
  auto report_one = [&](const auto& usage) {
    report(usage, usage.closed() ? EndReason::kEnded : EndReason::kForced);
    if (reporter.size() >= Reporter::kCapacity / 2) drain();
  };
  drain();
  flows.for_each(report_one);
  flows6.for_each(report_one);
  drain();
}

// It waits for a slow exporter, which leaves half of the outbox for the flows that leave their table.
void FlowMeter::Reporter::expire() {
  if (!observed(is_open() && size() < kCapacity / 2)) return;
  Round round = observed(Round{meter_.wall_clock(), meter_.timeouts.idle, meter_.timeouts.active});
  meter_.sweep(meter_.flows, swept_[0], round);
  meter_.sweep(meter_.flows6, swept_[1], round);
}

}  // namespace flowkeel
