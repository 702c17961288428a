// Turns what a head's function does into records at the end of its log.
#pragma once

#include <flowkeel/chain/record.hh>

#include <deque>

namespace flowkeel::chain {

class Recorder {
 public:
  struct CopyCursor {
    Partition::CopyCursor own;
    Partition::CopyCursor shared;
  };

  // The first shard does the housekeeping of the shared state too.
  Recorder(Copy& copy, Epoch term, Micros now);

  // Starts a transaction: sets the clocks, and takes the shared state's lock if there is any. The calls below
  // need that lock, except write_plain().
  [[nodiscard]] Shared::Lock begin(Micros now);
  // Writes a record if there is anything to log. True if the transaction's packets must all wait for it,
  // because it touched shared state that is not committed.
  bool end();

  // These write a record even if nothing changed.
  void write_plain();
  void write_linked();
  void write_clock();

  void set_logged(bool logged);
  void set_committed(Position committed);
  void expire();
  // One record of a copy or an audit. True if it was the last.
  bool copy(CopyCursor& cursor, size_t bytes);
  void start_audit(uint32_t id);
  bool audit(uint32_t slots);

 private:
  template <class WriteShared>
  void link(size_t most, WriteShared write_shared);

  Copy& copy_;
  Shared* shared_;
  bool keeps_shared_;
  Epoch term_;
  Micros took_over_at_;
  Millis time_base_;  // chain time resumes from the last that was logged
  // The end of each linked record that is not yet committed, with its count.
  std::deque<std::pair<Position, uint64_t>> links_;
};

}  // namespace flowkeel::chain
