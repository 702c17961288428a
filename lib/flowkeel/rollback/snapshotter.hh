// Writes the snapshots of one partition, a piece at a time between batches.
//
// A snapshot holds the slots that changed since the last. They are written until
// few are left, and only those are written while every shard stands still. A slot that changed again was written
// twice, and the later copy wins. So that the logger can drop old pieces, a sweep now and then saves every slot once
// more, over as many snapshots as it takes.
#pragma once

#include <flowkeel/rollback/entries.hh>

namespace flowkeel::rollback {

class Snapshotter {
 public:
  Snapshotter(Partition& state, StreamId part, const Tuning& tuning)
      : state_(state), part_(part), tuning_(tuning) {}

  // The logger has this many bytes of pieces, which give the state as it was before any present change.
  void build_on(size_t stored);
  // The logger has nothing, so the next snapshot must hold everything.
  void start_over();

  void begin(Spool& out);
  // Writes about `piece` bytes. A run of steps that `outpace` also writes several times what changed between them.
  void step(Spool& out, size_t piece, bool outpace = true);
  // Whether so little has been left that the snapshot may end.
  bool drained() const { return drained_; }
  // With no shard running. Returns whether a sweep has ended.
  bool finish(Spool& out);

 private:
  void put(Spool& out, size_t size);
  uint8_t* scratch(size_t size);

  Partition& state_;
  StreamId part_;
  const Tuning& tuning_;
  std::vector<uint8_t> scratch_;

  bool whole_ = true;
  bool drained_ = false;
  bool outpacing_ = false;
  size_t left_ = 0;  // bytes of changes, after the last step

  std::optional<Partition::CopyCursor> sweep_;
  bool swept_ = false;
  size_t sweep_budget_ = 0;  // for this snapshot
  size_t sweep_size_ = 0;    // of the present or the last sweep: about the size of the state
  size_t kept_ = 0;          // bytes that the logger has
  size_t before_sweep_ = 0;  // of those
};

}  // namespace flowkeel::rollback
