// What the logger keeps for one shard so that a backup can take over: a snapshot, as the pieces that make it up,
// and the records of the transactions since. It understands neither, so it needs no schema.
#pragma once

#include <flowkeel/rollback/entries.hh>

namespace flowkeel::rollback {

class Archive {
 public:
  void add_piece(size_t part, Bytes bytes) { spools_[part].append(bytes); }
  void add_record(Bytes record) { spools_[index(StreamId::kRecords)].append(record); }
  void begin_sweep(size_t part) { sweep_from_[part] = spools_[part].end(); }

  // The shard's part of a snapshot is here. Others' may not be.
  void stage(const Cut& cut);
  // They all are: drops what came before.
  void store();
  // For a new master: drops the pieces that came after the stored snapshot.
  void discard_staged();

  // Null if there is none.
  const Cut* staged() const { return staged_ ? &staged_->cut : nullptr; }
  const Cut* stored() const { return stored_ ? &stored_->cut : nullptr; }
  // Any stream but input and output.
  const Spool& spool(StreamId stream) const { return spools_[index(stream)]; }

 private:
  static constexpr size_t kSpools = kStateParts + 1;

  struct Snapshot {
    Cut cut;
    std::array<Position, kSpools> from{};
    std::array<Position, kStateParts> to{};
  };

  std::array<Spool, kSpools> spools_;
  std::array<Position, kStateParts> sweep_from_{};
  std::optional<Snapshot> staged_;
  std::optional<Snapshot> stored_;
};

}  // namespace flowkeel::rollback
