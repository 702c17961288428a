#include <flowkeel/flows/events.hh>

#include <fmt/core.h>

namespace flowkeel::flows {

void EventRing::add(const Row& row, Turnover why, uint64_t now) {
  std::lock_guard lock(mutex_);
  if (now > read_at_ + kLeaseMs) watched_ = false;
  if (!watched()) return;
  if (events_.size() < kCapacity) events_.emplace_back();
  events_[added_++ % kCapacity] = {row, now, why};
}

std::string EventRing::read(const Filter& filter, std::optional<Cursor> cursor, uint64_t now) {
  constexpr const char* kNames[] = {"begin", "end", "delete"};
  std::lock_guard lock(mutex_);
  read_at_ = now;
  if (!watched_.exchange(true)) {
    events_.reserve(kCapacity);
    run_ = random_seed();
  }
  bool continues = cursor && cursor->run == run_ && cursor->next <= added_;
  uint64_t wanted = continues ? cursor->next : added_;
  uint64_t first = std::max(wanted, added_ - events_.size());
  uint64_t next = first;
  std::string list;
  for (uint32_t rows = 0; next < std::min(added_, first + kMostVisits) && rows < kMostRows; next++) {
    const Event& event = events_[next % kCapacity];
    if (!filter.matches(event.row)) continue;
    list += fmt::format(R"({}{{"event":"{}","time_ms":{},)", rows++ == 0 ? "" : ",",
                        kNames[static_cast<size_t>(event.why)], event.time);
    write_json(event.row, list);
    list += '}';
  }
  return fmt::format(R"({{"events":[{}],"next":"{}.{}","more":{},"lost":{},"interrupted":{}}})", list, run_,
                     next, next < added_, first - wanted, cursor && !continues);
}

std::optional<EventRing::Cursor> parse_event_cursor(std::string_view text) {
  size_t dot = text.find('.');
  if (dot == std::string_view::npos) return std::nullopt;
  auto run = parse_number(text.substr(0, dot), UINT32_MAX);
  auto next = parse_number(text.substr(dot + 1), UINT64_MAX);
  if (!run || !next) return std::nullopt;
  return EventRing::Cursor{static_cast<uint32_t>(*run), *next};
}

}  // namespace flowkeel::flows
