#include <flowkeel/nat/event_log.hh>

namespace flowkeel::nat {

EventLog::EventLog(Nat& nat, Limits limits, std::function<uint64_t()> clock)
    : nat_(nat), limits_(limits), clock_(std::move(clock)) {
  nat.for_each([this](auto& translator) {
    translator.mappings.watch(
        [this, style = translator.behaviour().style](const auto& mapping, Turnover why) {
          if (!is_open() || mapping.role == Role::kPermit) return;
          add(ipfix::nat_mapping(clock_(), why == Turnover::kInserted, mapping.has_one_peer(style),
                                 mapping.keys[kInside], mapping.outside().address, mapping.outside().port));
        });
  });
}

// From outside, the other two reasons are about a forward, and not about a pool or a host.
void EventLog::note_refusals(unsigned side, std::span<const Work> batch) {
  for (const Work& work : batch) {
    bool of_host = side == kInside && (work.drop == Drop::kNoPort || work.drop == Drop::kHostLimit);
    if (!of_host && work.drop != Drop::kTableFull) continue;
    std::optional<Millis>& last = reported_at_[static_cast<size_t>(work.drop)];
    if (last && partition().now() - *last < kRefusalGap) continue;
    last = partition().now();
    work.is_ipv6() ? note_refusal(*nat_.six, work, limits_.capacity6)
                   : note_refusal(*nat_.four, work, limits_.capacity);
  }
}

template <class Key>
void EventLog::note_refusal(const Translator<Key>& translator, const Work& work, uint32_t capacity) {
  const Key& key = work.flow_of<Key>().key;
  if (work.drop == Drop::kTableFull) {
    add(ipfix::nat_table_full(clock_(), translator.behaviour().style == Style::kFlow, capacity));
  } else if (work.drop == Drop::kNoPort) {
    add(ipfix::nat_ports_exhausted(clock_(), translator.home_of(key.source()), key.protocol()));
  } else if (limits_.host_limit != Behaviour::kNoLimit) {
    add(ipfix::nat_host_limit(clock_(), key.source(), limits_.host_limit));
  }
}

}  // namespace flowkeel::nat
