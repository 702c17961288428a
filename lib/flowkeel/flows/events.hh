// The latest beginnings and ends of flows, kept only while someone keeps asking for them.
#pragma once

#include <flowkeel/flows/row.hh>
#include <flowkeel/state/table.hh>

#include <mutex>

namespace flowkeel::flows {

// The most that one call of a handler does.
inline constexpr uint32_t kMostVisits = 4096;
inline constexpr uint32_t kMostRows = 256;

// Any thread may add. Readers have their own cursors, and do not disturb each other.
class EventRing {
 public:
  static constexpr size_t kCapacity = 16384;
  // How long after the last read it stops recording.
  static constexpr uint64_t kLeaseMs = 10'000;

  // A run is an unbroken time of recording in one process.
  struct Cursor {
    uint32_t run = 0;
    uint64_t next = 0;
  };

  bool watched() const { return watched_.load(std::memory_order_relaxed); }
  // Times are milliseconds since 1970.
  void add(const Row& row, Turnover why, uint64_t now);
  // The events from `cursor` on, as JSON. With no cursor, or one from another run, it starts from the present.
  std::string read(const Filter& filter, std::optional<Cursor> cursor, uint64_t now);

 private:
  struct Event {
    Row row;
    uint64_t time;
    Turnover why;
  };

  std::atomic<bool> watched_ = false;
  std::mutex mutex_;
  std::vector<Event> events_;
  uint32_t run_ = 0;
  uint64_t added_ = 0;
  uint64_t read_at_ = 0;
};

// "RUN.NEXT".
std::optional<EventRing::Cursor> parse_event_cursor(std::string_view text);

}  // namespace flowkeel::flows
