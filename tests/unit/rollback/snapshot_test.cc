// Incremental snapshots of a table that is being written, as the logger's archive keeps them.
#include "tests/support/random.hh"

#include <flowkeel/rollback/archive.hh>
#include <flowkeel/rollback/snapshotter.hh>
#include <flowkeel/state/table.hh>

#include <gtest/gtest.h>

namespace flowkeel::rollback {
namespace {

struct Tally {
  uint32_t flow = 0;
  uint32_t packets = 0;

  uint32_t key(unsigned) const { return flow; }
  void describe(auto& field) {
    field("flow", flow);
    field("packets", packets);
  }
};

struct Tallies {
  static constexpr uint32_t kFlows = 5000;
  static constexpr size_t kSlotBytes = 20;

  Tallies() {
    EXPECT_TRUE(table.allocate(kFlows));
    state.add("table", table);
    state.make_repeatable();
    state.set_mode(Partition::Mode::kLogged);
  }

  Partition state;
  Table<Tally> table;
};

class Snapshots : public testing::Test {
 protected:
  Snapshots() {
    tuning.piece = 512;
    tuning.least_sweep = 4096;
    tuning.sweep_floor = 4096;
  }

  // Each writes a slot, and some end their flow.
  void run_packets(size_t count) {
    for (; count > 0; count--) {
      uint32_t flow = random.below(Tallies::kFlows);
      auto entry = live.table.find(flow);
      if (!entry) {
        live.table.insert({flow, 1}, 1000);
      } else if (random.below(8) == 0) {
        live.table.erase(entry);
      } else {
        live.table.update(entry, {flow, entry->packets + 1}, 1000);
      }
    }
  }

  // With a batch before each piece. Returns the bytes that were written with every shard stopped.
  size_t write_snapshot(size_t batch) {
    Spool out;
    snapshotter.begin(out);
    for (int steps = 0; !snapshotter.drained() && steps < 10'000; steps++) {
      run_packets(batch);
      snapshotter.step(out, tuning.piece);
    }
    EXPECT_TRUE(snapshotter.drained());
    run_packets(batch);
    size_t before = out.size();
    Cut cut;
    cut.swept[0] = snapshotter.finish(out);
    sweeps += cut.swept[0];
    for (Position at = 0; at < out.end();) {
      Entry entry = *Entry::read(out.run_at(at));
      entry.kind == Kind::kSweep ? archive.begin_sweep(0) : archive.add_piece(0, entry.body);
      at += entry.size;
    }
    archive.stage(cut);
    return out.size() - before;
  }

  const Spool& pieces() const { return archive.spool(StreamId::kOwnState); }

  uint64_t restored_hash() const {
    Tallies backup;
    for (Position at = pieces().begin(); at < pieces().end();) {
      test::Buffer record;
      for (size_t size = load<uint32_t>(pieces().run_at(at).data()); record.size() < size;) {
        Bytes run = pieces().run_at(at + record.size());
        record.insert(record.end(), run.begin(), run.begin() + std::min(run.size(), size - record.size()));
      }
      EXPECT_TRUE(backup.state.apply_record(record));
      at += record.size();
    }
    return backup.state.hash();
  }

  test::Random random{3};
  Tuning tuning;
  Tallies live;
  Snapshotter snapshotter{live.state, StreamId::kOwnState, tuning};
  Archive archive;
  unsigned sweeps = 0;
};

TEST_F(Snapshots, EqualTheStateAtTheirCutUnderAWriteOnEveryPacket) {
  constexpr size_t kBatch = 64;
  for (int i = 0; i < 30; i++) {
    run_packets(random.below(5000));
    EXPECT_LT(write_snapshot(kBatch), tuning.piece + 2 * kBatch * Tallies::kSlotBytes);
    archive.store();
    ASSERT_EQ(restored_hash(), live.state.hash()) << i;
  }
  EXPECT_GT(sweeps, 2U);
}

TEST_F(Snapshots, SweepsKeepTheArchiveBounded) {
  constexpr size_t kState = Tallies::kFlows * Tallies::kSlotBytes;
  run_packets(20'000);
  for (int i = 0; i < 1000; i++) {
    run_packets(200);
    write_snapshot(4);
    archive.store();
    ASSERT_LT(pieces().size(), 5 * kState) << i;
  }
  EXPECT_GT(pieces().end(), 40 * kState);
  EXPECT_EQ(restored_hash(), live.state.hash());
}

TEST_F(Snapshots, HoldOnlyWhatHasChanged) {
  run_packets(20'000);
  write_snapshot(0);
  archive.store();
  Position before = pieces().end();
  run_packets(3);
  write_snapshot(0);
  EXPECT_LT(pieces().end() - before, 100U);
}

TEST_F(Snapshots, OneThatIsNotStoredLeavesNoTrace) {
  run_packets(1000);
  write_snapshot(4);
  archive.store();
  uint64_t stored = live.state.hash();
  snapshotter.start_over();
  write_snapshot(4);
  archive.discard_staged();
  EXPECT_EQ(restored_hash(), stored);
}

}  // namespace
}  // namespace flowkeel::rollback
