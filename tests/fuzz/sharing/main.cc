// Whatever an instance that has the key sends, the others neither crash nor grow without bound.
#include "tests/support/geo_rig.hh"

#include <fuzzer/FuzzedDataProvider.h>

namespace {

using namespace flowkeel;

struct FewObjects : test::AllObjects {
  void share(auto declare) {
    EXPECT_TRUE(map.allocate(8) && sketch.allocate(8, 2));
    declare(map);
    declare(sketch);
  }
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kLogLimit = 512;
  GTEST_FLAG_SET(break_on_failure, true);
  FuzzedDataProvider script(data, size);
  test::GeoRig<FewObjects> rig(0, {.address = {}, .multicast = script.ConsumeBool(), .log_limit = kLogLimit});
  geo::Sealer sealer({1});
  rig.join();
  rig.join();
  rig.run(200, 20);
  rig.carries = [&](test::Buffer& message, bool) {
    if (!script.ConsumeBool()) return true;
    message.resize(message.size() - geo::Sealer::kTagSize);
    for (int edits = script.ConsumeIntegralInRange(0, 4); edits > 0; edits--)
      message[script.ConsumeIntegral<uint16_t>() % message.size()] = script.ConsumeIntegral<uint8_t>();
    if (script.ConsumeBool()) message.resize(1 + script.ConsumeIntegral<uint8_t>());
    sealer.seal(message);
    return script.ConsumeBool();
  };
  while (script.remaining_bytes() > 0) {
    auto& site = rig[script.ConsumeIntegralInRange<size_t>(0, rig.sites.size() - 1)];
    const auto key = script.ConsumeIntegralInRange<uint32_t>(0, 15);
    const int step = script.ConsumeIntegralInRange(0, 4);
    if (step == 0) site.map.set(key, key, script.ConsumeBool() ? 100 : kUntilErased);
    if (step == 1) site.map.erase(key);
    if (step == 2) site.sketch.add(key);
    if (step == 3 && rig.sites.size() < 4) rig.join();
    rig.run(1, script.PickValueInArray<Millis>({1, 20, 300}));
    EXPECT_LE(site.instance.log_bytes(), 4 * kLogLimit * Seat::kMost);
  }
  return 0;
}
