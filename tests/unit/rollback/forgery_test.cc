// Frames that no node would send.
#include "tests/support/fabric_rig.hh"

#include <gtest/gtest.h>

namespace flowkeel::test {
namespace {

// Changes the cause of each record in the frame's pieces of the record stream.
unsigned turn_input_into_expiry(Buffer& frame) {
  using namespace rollback;
  unsigned changed = 0;
  Reader messages(Bytes(frame).first(frame.size() - chain::Framing::kAfter).subspan(chain::Framing::kBefore));
  while (!messages.empty()) {
    const auto type = messages.get<Type>();
    Reader body(messages.take(messages.get<uint16_t>()));
    if (type != Type::kChunk || codec::read<Chunk>(body).stream != StreamId::kRecords) continue;
    while (!body.empty()) {
      Reader start = body;
      auto record = codec::read<rollback::Record>(start);
      Writer out(&frame[body.take(record.size()).data() - frame.data()]);
      changed += record.cause == rollback::Record::Cause::kInside ? 1 : 0;
      record.cause = rollback::Record::Cause::kExpiry;
      codec::write(out, record);
    }
  }
  reseal(frame);
  return changed;
}

TEST(Forgery, ARecordThatDisownsItsInputLeaksNoPacket) {
  Wire wire;
  Server<rollback::Node> servers[] = {{0, 1, wire}, {1, 1, wire}};
  chain::Micros now = 1'000'000;
  unsigned forged = 0;
  const auto converse = [&] {
    for (int turn = 0; turn < 100; turn++) {
      for (auto& server : servers) server.work(now += 10);
      for (Buffer& frame : std::exchange(wire, {})) {
        forged += turn_input_into_expiry(frame);
        servers[frame[5]].receive(frame, now);
      }
    }
  };
  const auto appoint = [&](chain::Epoch term) {
    const rollback::Layout layout{{term, {member(0), member(1)}}, "b", "a", {term, 1}, 60'000};
    for (auto& server : servers) ASSERT_EQ(server.node->set_layout(layout, now), "");
    converse();
  };
  appoint(1);
  servers[0].enter(0, chain::Side::kInside,
                   udp_packet({address("198.18.1.1"), 1}, {address("198.18.2.1"), 9}));
  converse();
  appoint(2);
  EXPECT_EQ(forged, 1);
  ASSERT_FALSE(servers[1].node->master().recovering());
  EXPECT_EQ(servers[1].leaked(), 0);
}

}  // namespace
}  // namespace flowkeel::test
