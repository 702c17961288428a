// Two nodes talk while their frames are forged. That may ruin their state, but they must stay within their memory,
// leak no packet, and not hang.
#include "tests/support/fabric_rig.hh"

#include <fuzzer/FuzzedDataProvider.h>

namespace flowkeel::test {
namespace {

using Script = FuzzedDataProvider;

void forge(Script& script, Buffer& frame) {
  using chain::Framing;
  for (int edits = script.ConsumeIntegralInRange(1, 4); edits > 0; edits--) {
    const size_t from = script.ConsumeIntegralInRange(0, 15) == 15 ? 0 : Framing::kBefore;
    uint8_t& byte = frame[script.ConsumeIntegralInRange(from, frame.size() - Framing::kAfter - 1)];
    byte += script.ConsumeIntegral<uint8_t>();
  }
  reseal(frame);
}

// Each epoch admits a learner, or fails over, or moves the head by plan.
class ChainPlanner {
 public:
  using Node = chain::Node;

  chain::Layout next(bool planned) {
    if (++epoch_ == 1) return layout();
    chain::Layout::Member& other = group_.members[0];
    group_.from.clear();
    if (std::exchange(other.learner, false)) return layout();
    std::swap(group_.head, other.node);
    group_.term = other.since = epoch_;
    group_.fresh = false;
    other.learner = !planned;
    if (planned) group_.from = other.node;
    return layout();
  }

 private:
  chain::Layout layout() const { return {{epoch_, {member(0), member(1)}}, 0, {group_}}; }

  chain::Epoch epoch_ = 0;
  chain::Layout::Group group_{"f", "a", 1, true, {{"b", 1, true}}, ""};
};

// Each epoch has a master recover, or changes the logger.
class RollbackPlanner {
 public:
  using Node = rollback::Node;

  rollback::Layout next(bool new_logger) {
    if (++layout_.epoch == 1) return layout_;
    (new_logger ? layout_.pairing.since : layout_.pairing.term) = layout_.epoch;
    if (new_logger) layout_.logger = layout_.logger == "a" ? "b" : "a";
    return layout_;
  }

 private:
  rollback::Layout layout_{{0, {member(0), member(1)}}, "b", "a", {1, 1}, 20};
};

template <class Planner>
void converse(Script& script) {
  const unsigned shards = script.ConsumeIntegralInRange(1, 2);
  Wire wire;
  Server<typename Planner::Node> servers[] = {{0, shards, wire}, {1, shards, wire}};
  Planner planner;
  chain::Micros now = 1'000'000;
  auto lay_out = [&](bool variant) {
    const auto layout = planner.next(variant);
    for (auto& server : servers) server.node->set_layout(layout, now);
  };
  auto deliver = [&](bool forged) {
    for (auto& server : servers) server.work(now += 10);
    if (wire.empty()) return;
    Buffer frame = std::move(wire.front());
    wire.pop_front();
    auto& receiver = servers[frame[5] % 2];
    if (forged) forge(script, frame);
    receiver.receive(frame, now);
  };

  lay_out(false);
  for (int steps = 0; steps < 200 && script.remaining_bytes() > 0; steps++) {
    const int action = script.ConsumeIntegralInRange(0, 9);
    if (action < 3) {
      for (int frames = script.ConsumeIntegralInRange(1, 16); frames > 0; frames--) deliver(false);
    } else if (action < 5) {
      deliver(true);
    } else if (action < 7) {
      const auto choice = script.ConsumeIntegral<uint8_t>();
      const Buffer payload(script.PickValueInArray({0, 1, 600, 3001}));
      servers[choice & 1].enter((choice >> 1) % shards, chain::Side(choice >> 2 & 1),
                                udp_packet({address("198.18.1.1"), static_cast<uint16_t>(choice >> 4)},
                                           {address("198.18.2.1"), 9}, payload));
    } else if (action == 7) {
      now += script.ConsumeIntegral<uint16_t>();
    } else if (action == 8) {
      lay_out(script.ConsumeBool());
    } else if (!wire.empty()) {
      wire.pop_front();
    }
  }
  // A host always has a shard work on what it has been given.
  for (auto& server : servers) {
    server.work(now);
    if (server.leaked() != 0) std::abort();
  }
}

}  // namespace
}  // namespace flowkeel::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace flowkeel::test;
  Script script(data, size);
  script.ConsumeBool() ? converse<RollbackPlanner>(script) : converse<ChainPlanner>(script);
  return 0;
}
