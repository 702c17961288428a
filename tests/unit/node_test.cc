// A head whose replica never answers: what its bounds do. The simulator covers the protocol itself.
#include "tests/support/packets.hh"

#include <flowkeel/chain/node.hh>
#include <flowkeel/state.hh>

#include <gtest/gtest.h>

#include <set>

namespace flowkeel::test {
namespace {

class LoneHead : public testing::Test, private chain::Host {
 protected:
  void start(const chain::Tuning& tuning) {
    chain::Settings settings{"a", {"count"}, 1, {}, tuning};
    settings.fabric.incarnation = 1;
    chain::Host* self = this;
    node.emplace(settings, std::span(&self, 1));
    node->state(0, 0).add("count", counted);
    chain::Layout layout{
        1, 0, {{"a", 1, {}}, {"b", 2, {}}}, {{"count", "a", 1, true, {{"b", 1, false}}, ""}}};
    ASSERT_EQ(node->set_layout(layout, 1), "");
  }

  void offer(size_t packets) {
    for (size_t i = 0; i < packets; i++) {
      chain::Packet packet = *make_packet(udp_packet({address("198.18.1.1"), 1}, {address("198.18.2.1"), 2}));
      device_buffers.insert(packet.handle);
      node->shard(0).from_side(chain::Side::kInside, packet);
      node->shard(0).work(2);
    }
  }

  void TearDown() override {
    node.reset();
    EXPECT_EQ(alive, 0);
  }

  uint64_t dropped(Drop reason) const { return node->shard(0).drops()[reason]; }

  Counter counted;
  std::set<void*> device_buffers;
  size_t alive = 0;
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
  void wake() override {}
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

}  // namespace
}  // namespace flowkeel::test
