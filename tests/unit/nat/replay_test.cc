// Under rollback recovery, a backup replays with other random numbers, and perhaps after the forwards have changed.
#include "tests/support/nat_rig.hh"

#include <random>

namespace flowkeel::test {
namespace {

struct NeverWaits : Journal::Waiter {
  void yield() override {}
};

TEST(NatReplay, RepeatsEveryDecisionWhateverTheForwardsAreByThen) {
  for (Style style : {Style::kEndpoint, Style::kFlow}) {
    NatRig::Setup setup(style, {20000, 20007});
    setup.addresses = {"198.18.2.254", "198.18.2.253"};
    setup.capacity = 48;
    setup.behaviour.filtering = Filtering::kAddress;
    setup.behaviour.random_ports = true;
    setup.behaviour.host_limit = 12;
    NatRig master(setup);
    setup.secret++;
    NatRig backup(setup);
    master.has_sides = backup.has_sides = false;
    const std::vector<std::string> forwards[] = {
        {}, {"udp 20000-20003 198.18.1.1", "tcp 20001 198.18.1.2"}, {"udp 20002 198.18.1.3:20001"}};
    NeverWaits waiter;
    Journal recording;
    Journal replay;
    Journal* journals[] = {&recording, &replay};
    recording.join({journals, 1}, 0, waiter);
    replay.join({journals + 1, 1}, 0, waiter);
    replay.start_replaying(0);

    std::mt19937 dice(6);
    int passed = 0;
    for (int step = 0; step < 10'000; step++) {
      if (step % 100 == 0) master.forward(forwards[dice() % 3]);
      if (step % 70 == 0) backup.forward(forwards[dice() % 3]);
      auto port = [&] { return static_cast<uint16_t>(20000 + dice() % 4); };
      End peer{Ipv4::of(kServer.host.value() + dice() % 3), port()};
      End front{kPublic, port()};
      Direction direction = dice() % 2 == 0 ? kOut : kIn;
      End from = direction == kOut ? host_number(dice() % 3, port()) : peer;
      End to = direction == kIn || dice() % 4 == 0 ? front : peer;
      uint8_t flags = std::array{kSyn, kSyn, kAck, kRst}[dice() % 4];
      Buffer packet = dice() % 2 == 0 ? udp_packet(from, to) : tcp_packet(from, to, flags);
      for (NatRig* rig : {&master, &backup}) rig->wait(5000);

      recording.begin_record();
      current_journal = &recording;
      Drop verdict = master.send(direction, packet);
      replay.begin_replay(recording.pals(), recording.values());
      current_journal = &replay;
      Drop again = backup.send(direction, packet);
      current_journal = nullptr;
      ASSERT_TRUE(replay.end_replay(replay.steps())) << step;
      ASSERT_EQ(again, verdict) << step;
      ASSERT_EQ(backup.out, master.out) << step;
      ASSERT_TRUE(step % 20 != 0 || backup.head.hash() == master.head.hash()) << step;
      passed += verdict == Drop::kNone ? 1 : 0;
    }
    EXPECT_GT(passed, 1000);
    master.fail_over();
    master.pass_time(2 * kTimeouts.tcp);
    master.sweep();
    EXPECT_EQ(master.mappings().size() + master.copy.four->hosts.size() + master.copy.four->forwarded.peek(),
              0);
  }
}

}  // namespace
}  // namespace flowkeel::test
