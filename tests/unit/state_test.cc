// Tables, values and partitions: what a replica ends up with, and who has to wait for it.
#include "tests/support/fence.hh"
#include "tests/support/mirror.hh"
#include "tests/support/random.hh"

#include <gtest/gtest.h>

#include <map>

namespace flowkeel::test {
namespace {

struct Row {
  uint32_t id = 0;
  uint16_t value = 0;

  uint32_t key(unsigned which) const { return 2 * id + which; }
  void describe(auto& field) {
    field("id", id);
    field("value", value);
  }
};

using Rows = Table<Row, 2>;
using Contents = std::map<uint32_t, uint16_t>;

struct Copies : Mirror {
  explicit Copies(uint32_t capacity = 64) {
    EXPECT_TRUE(rows.allocate(capacity, 1));
    EXPECT_TRUE(copied_rows.allocate(capacity, 2));
    head.add("rows", rows);
    head.add("count", count);
    replica.add("rows", copied_rows);
    replica.add("count", copied_count);
  }

  Rows rows;
  Rows copied_rows;
  Counter count;
  Counter copied_count;
};

Contents contents(const Rows& rows) {
  Contents all;
  rows.for_each([&](const Row& row) { all[row.id] = row.value; });
  return all;
}

void churn(Copies& copies, Random& random, uint32_t ids) {
  Row row{random.below(ids), static_cast<uint16_t>(random.word())};
  if (auto entry = copies.rows.find(row.key(0)); !entry) {
    copies.rows.insert(row, 60'000);
  } else if (random.below(2) == 0) {
    copies.rows.erase(entry);
  } else {
    copies.rows.update(entry, row, 60'000);
  }
  copies.count.add();
}

TEST(Table, FollowsAMapAndItsReplicaFollowsItAcrossTheClocksWrap) {
  struct Known {
    uint16_t value;
    uint64_t seen;
    Millis timeout;
  };
  for (uint32_t capacity : {1, 7, 200}) {
    Random random(capacity);
    Copies copies(capacity);
    std::map<uint32_t, Known> model;
    uint64_t now = (uint64_t{1} << 32) - 20'000;
    for (int step = 0; step < 40'000; step++) {
      copies.head.set_time(now += random.below(3));
      Row row{random.below(2 * capacity), static_cast<uint16_t>(random.word())};
      unsigned which = random.below(2);
      Millis timeout = 1 + random.below(20 * capacity);
      auto known = model.find(row.id);
      bool live = known != model.end() && now - known->second.seen <= known->second.timeout;
      auto entry = copies.rows.find(row.key(which));
      ASSERT_EQ(bool(entry), live) << step;
      if (!live) {
        model.erase(row.id);
        if (copies.rows.insert(row, timeout)) model[row.id] = {row.value, now, timeout};
        ASSERT_TRUE(model.contains(row.id) || copies.rows.size() == capacity);
      } else {
        ASSERT_EQ(entry->value, known->second.value);
        ASSERT_EQ(entry.which(), which);
        known->second.seen = now;
        if (uint32_t choice = random.below(4); choice == 0) {
          copies.rows.erase(entry);
          model.erase(known);
        } else if (choice == 1) {
          copies.rows.update(entry, row, timeout);
          known->second = {row.value, now, timeout};
        }
      }
      if (random.below(50) == 0) copies.head.expire();
      if (random.below(20) != 0) continue;
      ASSERT_TRUE(copies.replicate());
      ASSERT_EQ(copies.replica.hash(), copies.head.hash()) << step;
    }
    ASSERT_TRUE(copies.replicate());
    EXPECT_EQ(contents(copies.copied_rows), contents(copies.rows));
    for (const auto& [id, known] : model) {
      if (now - known.seen > known.timeout) continue;
      EXPECT_TRUE(copies.copied_rows.look_up(2 * id) && copies.copied_rows.look_up(2 * id + 1)) << id;
    }
  }
}

TEST(Table, IsCopiedToANewReplicaWhileWritesGoOn) {
  for (uint64_t seed = 0; seed < 20; seed++) {
    Random random(seed);
    Copies copies(500);
    for (int i = 0; i < 2000; i++) churn(copies, random, 800);
    // The replica starts with state from some other time.
    ASSERT_TRUE(copies.replicate());
    for (int i = 0; i < 2000; i++) churn(copies, random, 800);
    copies.write();
    copies.replica.clear();
    Partition::CopyCursor cursor;
    int chunks = 0;
    for (bool done = false; !done; chunks++) {
      for (int i = 0; i < 10; i++) churn(copies, random, 800);
      done = copies.head.copy(cursor, 200);
      ASSERT_TRUE(copies.replicate());
    }
    EXPECT_GT(chunks, 20);
    EXPECT_EQ(contents(copies.copied_rows), contents(copies.rows));
    EXPECT_EQ(copies.replica.hash(), copies.head.hash());
  }
}

TEST(Table, WhenFullEvictsNothingButReusesWhatHasExpired) {
  Copies copies(4);
  for (uint32_t id = 0; id < 4; id++) ASSERT_TRUE(copies.rows.insert({id, 0}, id == 2 ? 10 : 1000));
  EXPECT_FALSE(copies.rows.insert({4, 0}, 1000));
  EXPECT_EQ(copies.rows.refusals(), 1);
  copies.head.set_time(11);
  EXPECT_TRUE(copies.rows.insert({4, 0}, 1000));
  EXPECT_EQ(contents(copies.rows), (Contents{{0, 0}, {1, 0}, {3, 0}, {4, 0}}));
  EXPECT_FALSE(Rows().allocate(0));
  EXPECT_FALSE(Rows().allocate(kLargestTable + 1));
}

TEST(Table, OnlyTheHeadExpiresAndNoPacketWaitsForIt) {
  Copies copies(5000);
  for (uint32_t id = 0; id < 5000; id++) copies.rows.insert({id, 0}, 1000);
  ASSERT_TRUE(copies.replicate());
  copies.head.set_time(5000);
  ASSERT_TRUE(copies.replicate());
  copies.replica.expire();
  EXPECT_EQ(copies.copied_rows.size(), 5000);
  copies.head.expire();
  EXPECT_GT(copies.rows.size(), 4000) << "a step is bounded";
  for (int step = 0; step < 200; step++) copies.head.expire();
  EXPECT_EQ(copies.head.take_stamp(), 0);
  ASSERT_TRUE(copies.replicate());
  EXPECT_EQ(copies.copied_rows.size(), 0);
}

TEST(Table, LogsLastSeenOnlyWhenAQuarterStaleAndHoldsNoPacketForIt) {
  Copies copies;
  copies.rows.insert({1, 0}, 1000);
  ASSERT_TRUE(copies.replicate());
  for (Millis now = 1; now < 600; now++) {
    copies.head.set_time(now);
    ASSERT_TRUE(copies.rows.find(2));
    ASSERT_EQ(copies.head.take_stamp(), 0);
    ASSERT_EQ(copies.write().size() > Partition::kRecordHeader, now % 251 == 0) << now;
  }
}

TEST(Table, APromotedReplicaKeepsActiveEntriesAndExpiresIdleOnes) {
  for (Millis start : {Millis{0}, Millis{0} - 1100}) {
    Copies copies;
    copies.head.set_time(start);
    for (uint32_t id : {1, 2, 3}) copies.rows.insert({id, 0}, 1000);
    ASSERT_TRUE(copies.replicate());
    copies.changed_bytes = 0;
    copies.head.set_time(start + 250);
    ASSERT_TRUE(copies.rows.find(2) && copies.rows.find(4));
    ASSERT_TRUE(copies.replicate());
    ASSERT_EQ(copies.changed_bytes, 0) << "the replica has not been told";

    EXPECT_EQ(copies.replica.now(), start + 250);
    copies.replica.set_mode(Partition::Mode::kLogged);
    copies.replica.set_time(start + 1250);
    EXPECT_TRUE(copies.copied_rows.find(2));
    copies.replica.set_time(start + 1251);
    copies.replica.expire();
    EXPECT_EQ(contents(copies.copied_rows), (Contents{{1, 0}}));
  }
}

TEST(Stamps, AReadWaitsForJustTheWriteThatItSaw) {
  Copies copies;
  copies.rows.insert({1, 0}, 1000);
  copies.rows.insert({2, 0}, 1000);
  ASSERT_TRUE(copies.replicate());
  auto stamp_of = [&](uint32_t id) {
    copies.rows.find(2 * id);
    return copies.head.take_stamp();
  };
  EXPECT_EQ(stamp_of(9), 0);

  copies.rows.insert({3, 0}, 1000);
  EXPECT_EQ(copies.head.take_stamp(), 1);
  size_t first = copies.write().size();
  copies.rows.erase(copies.rows.find(4));
  copies.count.add();
  copies.write();
  EXPECT_EQ(stamp_of(1), 0);
  EXPECT_EQ(stamp_of(3), 1);
  EXPECT_EQ(stamp_of(2), first + 1) << "a miss depends on the erase";
  EXPECT_EQ(copies.count.peek(), 1);
  EXPECT_EQ(copies.head.take_stamp(), 0);
  EXPECT_EQ(copies.count.get(), 1);
  EXPECT_EQ(copies.head.take_stamp(), first + 1);

  copies.commit();
  EXPECT_EQ(stamp_of(3) + stamp_of(2), 0);
}

TEST(Stamps, SurviveThePositionPassingFourGibibytes) {
  Copies copies;
  uint64_t edge = uint64_t{1} << 32;
  copies.head.set_positions(edge - 10, edge + 10);
  copies.count.add();
  copies.head.take_stamp();
  copies.head.set_positions(edge - 5, edge + 50);
  copies.count.get();
  EXPECT_EQ(copies.head.take_stamp(), 16);
  copies.head.set_positions(edge + 50, edge + 50);
  copies.count.get();
  EXPECT_EQ(copies.head.take_stamp(), 0);
}

TEST(Partition, ADormantOneIgnoresWrites) {
  Copies copies;
  copies.rows.insert({1, 5}, 1000);
  ASSERT_TRUE(copies.replicate());
  copies.copied_count.add();
  EXPECT_FALSE(copies.copied_rows.insert({2, 0}, 1000));
  copies.copied_rows.update(copies.copied_rows.find(2), {1, 6}, 1000);
  copies.copied_rows.erase(copies.copied_rows.find(2));
  EXPECT_EQ(copies.replica.hash(), copies.head.hash());
}

TEST(Partition, AnAuditAgreesUnderWritesAndNoticesALostRecord) {
  for (bool lose : {false, true}) {
    Random random(5);
    Copies copies(500);
    for (int i = 0; i < 1000; i++) churn(copies, random, 400);
    copies.rows.insert({1000, 1}, 60'000);
    ASSERT_TRUE(copies.replicate());
    copies.rows.update(copies.rows.find(2000), {1000, 2}, 60'000);
    if (lose) copies.write();
    copies.head.start_audit(7);
    while (!copies.head.audit().done) {
      churn(copies, random, 400);
      ASSERT_TRUE(copies.replicate());
      Buffer record(Partition::kAuditRecord);
      copies.head.write_audit_record(record.data(), 16);
      ASSERT_TRUE(copies.replica.apply_record(record));
    }
    EXPECT_TRUE(copies.replica.audit().done);
    EXPECT_EQ(copies.replica.audit().id, 7);
    EXPECT_EQ(copies.replica.audit().hash != copies.head.audit().hash, lose);
  }
}

// Nodes of different builds exchange these during an upgrade. A change needs a new wire version.
TEST(Partition, TheRecordFormatIsFixed) {
  Copies copies;
  copies.head.set_time(0x01020304);
  copies.rows.insert({0x0a0b0c0d, 0x1122}, 0x5566);
  copies.rows.erase(copies.rows.insert({2, 0}, 1));
  copies.count.add(0x0908);
  const Buffer expected = {46,  0,   0,   0,    4,    3,    2, 1,                    // length, time
                           0,   0,   2,   0,    0,    0,                             // object 0, two slots
                           0,   0,   0,   0,    4,    3,    2, 1, 0x66, 0x55, 0, 0,  // slot 0, seen, timeout
                           0xd, 0xc, 0xb, 0xa,  0x22, 0x11,                          // its fields
                           1,   0,   0,   0x80,                                      // slot 1, erased
                           1,   0,   8,   9,    0,    0,    0, 0, 0,    0};          // object 1
  EXPECT_EQ(copies.write(), expected);
  EXPECT_EQ(copies.head.schema(), 0x88b4f1d3237a075bULL);
}

TEST(Partition, RefusesCutRecordsAndSurvivesDamagedOnes) {
  Random random(6);
  Copies copies;
  for (int i = 0; i < 20; i++) churn(copies, random, 40);
  Buffer record = copies.write();
  size_t table_end = record.size() - sizeof(uint16_t) - sizeof(uint64_t);
  for (size_t size = 0; size < record.size(); size++) {
    if (size == Partition::kRecordHeader || size == table_end) continue;  // whole records of fewer objects
    EXPECT_FALSE(copies.replica.apply_record(fenced(Bytes(record).first(size)))) << size;
  }
  for (int round = 0; round < 5000; round++) copies.replica.apply_record(fenced(random.mutated(record)));
  copies.replica.clear();
  ASSERT_TRUE(copies.replica.apply_record(record));
  EXPECT_EQ(copies.replica.hash(), copies.head.hash());
}

template <class T>
uint64_t schema_with(const char* name) {
  Partition partition;
  Value<T> value;
  partition.add(name, value);
  return partition.schema();
}

TEST(Partition, TheSchemaCoversNamesTypesAndCapacityButNotLayout) {
  struct Padded : Row {
    uint64_t soft = 0;
  };
  EXPECT_EQ(schema_with<Row>("a"), schema_with<Padded>("a"));
  EXPECT_NE(schema_with<Row>("a"), schema_with<Row>("b"));
  EXPECT_NE(schema_with<uint32_t>("a"), schema_with<uint64_t>("a"));
  EXPECT_NE(schema_with<uint32_t>("a"), schema_with<Row>("a"));
  EXPECT_EQ(Copies(64).head.schema(), Copies(64).replica.schema());
  EXPECT_NE(Copies(64).head.schema(), Copies(65).head.schema());
}

}  // namespace
}  // namespace flowkeel::test
