// A head whose replica answers once or never, and what passes between heads. The simulator covers the rest.
#include "tests/support/packets.hh"

#include <flowkeel/chain/node.hh>
#include <flowkeel/state.hh>

#include <gtest/gtest.h>

#include <set>

namespace flowkeel::test {
namespace {

class LoneHead : public testing::Test, private chain::Host {
 protected:
  void start(const chain::Tuning& tuning, unsigned shards = 1) {
    chain::Settings settings{"a", {"count"}, shards, {}, tuning};
    settings.fabric.incarnation = 1;
    node.emplace(settings, std::vector<chain::Host*>(shards, this));
    node->shared_state(0).add("count", counted);
    chain::Layout layout{
        {1, {{"a", 1, {}}, {"b", 2, {}}}}, 0, {{"count", "a", 1, true, {{"b", 1, false}}, ""}}};
    ASSERT_EQ(node->set_layout(layout, 1), "");
  }

  void enter() {
    chain::Packet packet = *make_packet(udp_packet({address("198.18.1.1"), 1}, {address("198.18.2.1"), 2}));
    device_buffers.insert(packet.handle);
    node->shard(0).from_side(chain::Side::kInside, packet);
  }

  void offer(size_t packets) {
    for (size_t i = 0; i < packets; i++) {
      enter();
      node->shard(0).work(2);
    }
  }

  chain::Head& head() { return const_cast<chain::Head&>(*node->shard(0).stage(0).head); }

  // The replica says where it stands, so that the log is sent to it.
  void answer() {
    head().on_ack(*head().followers()[0].link, {head().stream(), 1}, 1);
    node->shard(0).work(1);
  }

  // Returns how many bytes of the log have not been sent.
  size_t run_batch(size_t packets, chain::Micros now) {
    for (size_t i = 0; i < packets; i++) enter();
    wakes = 0;
    node->shard(0).work(now);
    return head().position() - head().followers()[0].sent;
  }

  void send_from_timer(size_t shard) {
    chain::Packet packet = *make_packet(udp_packet({address("198.18.1.1"), 1}, {address("198.18.2.1"), 2}));
    packet.stamp = chain::kUnstamped;
    node->shard(shard).from_function(0, Direction::kForward, packet);
    node->shard(shard).work(2);
  }

  void TearDown() override {
    node.reset();
    EXPECT_EQ(alive, 0);
  }

  uint64_t dropped(Drop reason) const { return node->shard(0).drops()[reason]; }

  Counter counted;
  std::set<void*> device_buffers;
  size_t alive = 0;
  size_t wakes = 0;
  std::optional<chain::Node> node;

 private:
  void run(size_t function, Direction direction, std::span<chain::Packet> packets) override {
    counted.add(packets.size());
    for (const chain::Packet& packet : packets) node->shard(0).from_function(function, direction, packet);
  }
  void emit(chain::Side, std::span<chain::Packet>) override { FAIL() << "a packet left with no replica"; }
  std::optional<chain::Packet> make_packet(Bytes bytes) override {
    auto* buffer = new Buffer(bytes.begin(), bytes.end());
    alive++;
    return chain::Packet{buffer, buffer->data(), static_cast<uint32_t>(buffer->size()), 0};
  }
  void free_packet(const chain::Packet& packet) override {
    device_buffers.erase(packet.handle);
    delete static_cast<Buffer*>(packet.handle);
    alive--;
  }
  void send_frame(Bytes) override {}
  void report(const chain::Event&) override {}
  void finish(chain::Micros) override {}
  void wake() override { wakes++; }
  void wake_node() override {}
};

TEST_F(LoneHead, HoldsOnlySoManyPacketsAndFewerOfTheDevicesBuffers) {
  start({});
  offer(10'000);
  EXPECT_EQ(node->shard(0).stage(0).held(), 8192);
  EXPECT_EQ(dropped(Drop::kHoldFull), 10'000 - 8192);
  EXPECT_EQ(device_buffers.size(), 1024);
}

TEST_F(LoneHead, DropsInputUntouchedOnceTheLogIsFull) {
  chain::Tuning tuning;
  tuning.log_limit = 1800;  // a record of one counter takes 18 bytes
  start(tuning);
  offer(150);
  EXPECT_EQ(counted.peek(), 100);
  EXPECT_EQ(dropped(Drop::kLogFull), 50);
}

TEST_F(LoneHead, RunsAFloodATurnAtATime) {
  start({});
  for (int i = 0; i < 9000; i++) enter();
  node->shard(0).work(2);
  EXPECT_EQ(counted.peek(), 64);
  while (node->shard(0).unfinished()) node->shard(0).work(2);
  EXPECT_EQ(counted.peek(), 8192);
  EXPECT_EQ(dropped(Drop::kQueueFull), 9000 - 8192);
}

TEST_F(LoneHead, GathersRecordsOnlyWhileFullBatchesFollowClosely) {
  start({});
  answer();
  EXPECT_EQ(run_batch(32, 100), 0);
  EXPECT_EQ(run_batch(32, 105), 18);
  EXPECT_EQ(run_batch(32, 110), 36);
  EXPECT_EQ(run_batch(31, 115), 0);
  EXPECT_EQ(run_batch(32, 120), 0);
  EXPECT_EQ(run_batch(32, 145), 0);
}

TEST_F(LoneHead, AsksToBeWokenUntilGatheredRecordsHaveGone) {
  start({});
  answer();
  run_batch(32, 100);
  EXPECT_EQ(run_batch(32, 105), 18);
  EXPECT_EQ(run_batch(32, 120), 36);
  EXPECT_EQ(run_batch(0, 129), 36);
  EXPECT_EQ(wakes, 1);
  EXPECT_EQ(run_batch(0, 130), 0);
  EXPECT_EQ(wakes, 0);
}

TEST_F(LoneHead, SendsGatheredRecordsOnceTheyAreWorthAFrame) {
  chain::Tuning tuning;
  tuning.gather_bytes = 50;
  start(tuning);
  answer();
  for (size_t unsent : {0, 18, 36, 0, 18}) EXPECT_EQ(run_batch(32, 100), unsent);
}

TEST_F(LoneHead, APacketFromATimerDependsOnSharedWritesInOtherShardsLogs) {
  start({}, 2);
  offer(1);
  const chain::Copy& copy = node->shard(1).stage(0).copy();
  chain::Position before = copy.log.end();
  chain::LinkId write = copy.shared->applied;
  send_from_timer(1);
  ASSERT_GT(copy.log.end(), before);
  EXPECT_EQ(chain::Record(copy.log, before).previous, write);
}

struct Described {
  uint32_t number = 0;

  uint32_t key(unsigned) const { return number; }
  void describe(auto& field) { field("number", number); }
};

TEST(Failback, AFormerHeadAllowsForWhatItsSuccessorSawAndDidNotLog) {
  Partition state;
  Table<Described> table;
  ASSERT_TRUE(table.allocate(4));
  state.add("hosts", table);
  table.insert({1}, 1000);
  state.set_mode(Partition::Mode::kDormant);
  state.set_mode(Partition::Mode::kLocal);
  state.set_time(1);
  table.insert({2}, 1000);

  state.set_time(1250);
  EXPECT_TRUE(table.look_up(1));
  EXPECT_FALSE(table.look_up(2));
  state.set_time(1251);
  EXPECT_FALSE(table.look_up(1));
}

}  // namespace
}  // namespace flowkeel::test
