// What a PrefixMatch gateway seals, it opens. What the provider changes is dropped, or comes back as it was.
#include "tests/fuzz/packets/script.hh"
#include "tests/support/private_rig.hh"

namespace flowkeel::test {

void fuzz_sealing(Script& script) {
  static const auto setups = [] {
    std::array<std::shared_ptr<const privacy::Setup>, 2> made;
    for (size_t mode = 0; mode < made.size(); mode++) {
      privacy::Settings settings;
      settings.mode = privacy::Mode(mode);
      settings.capacity = 64;
      settings.capture = true;
      made[mode] = privacy::Setup::make(settings, keys_of(), "accept udp to any port 80", "rules", false);
    }
    return made;
  }();
  PrivateRig rig(setups[script.ConsumeIntegralInRange(0, 1)]);
  while (script.remaining_bytes() > 0) {
    const Direction direction = next_direction(script);
    Buffer packet = next_packet(script);
    const bool whole = !edge::is_fragment(packet);
    for (const Buffer& sealed : rig.encrypt(direction, packet).packets) {
      Packets opened = rig.decrypt(direction, changed(script, sealed)).packets;
      if (opened.empty()) opened = rig.decrypt(direction, sealed).packets;
      ASSERT_EQ(opened.size(), 1U);
      packet.resize(ip_length(packet.data()));
      if (whole) EXPECT_EQ(opened[0], packet);
    }
  }
}

}  // namespace flowkeel::test
