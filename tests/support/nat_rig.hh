// A NAT to send packets through.
#pragma once

#include "tests/support/rig.hh"

#include <flowkeel/nat/nat.hh>

namespace flowkeel::test {

using nat::Filtering;
using nat::Style;

struct NatRig : Rig {
  struct Setup {
    nat::Behaviour behaviour;
    std::vector<std::string> addresses = {to_string(kPublic)};
    uint32_t capacity = 8192;
    uint64_t secret = 1;

    explicit Setup(Style style = Style::kEndpoint, PortRange ports = {20000, 29999}) {
      behaviour.style = style;
      behaviour.ports = ports;
    }
  };

  explicit NatRig(const Setup& setup) {
    build(setup, core, head);
    build(setup, copy, replica);
  }
  explicit NatRig(Style style = Style::kEndpoint, PortRange ports = {20000, 29999})
      : NatRig(Setup(style, ports)) {}

  void process(Direction direction, std::span<Work> batch) override {
    serving->process(index(direction), batch);
  }
  auto& mappings() const { return serving->four->mappings; }

  // Replaces the forwards of one version on both nodes.
  void forward(const std::vector<std::string>& texts, bool six = false) {
    auto set = [&]<class Key>(nat::Translator<Key>& translator) {
      auto forwards = std::make_shared<nat::Forwards<Key>>();
      for (const std::string& text : texts) {
        EXPECT_EQ(forwards->add(text, translator.pool(), translator.behaviour().sharding), "");
      }
      translator.set_forwards(forwards);
    };
    for (nat::Nat* each : {&core, &copy}) six ? set(*each->six) : set(*each->four);
  }

  // The replica takes over. From then on, pass_time() is its clock.
  void fail_over() {
    EXPECT_TRUE(replicate());
    EXPECT_EQ(replica.hash(), head.hash());
    replica.set_mode(Partition::Mode::kLocal);
    replica.set_time(head.now());
    serving = &copy;
  }
  void pass_time(Millis time) const {
    Partition& state = mappings().partition();
    state.set_time(state.now() + time);
  }
  void sweep() const {
    for (int step = 0; step < 64; step++) mappings().partition().expire();
  }

  nat::Nat core;
  nat::Nat copy;
  nat::Nat* serving = &core;

 private:
  static void build(const Setup& setup, nat::Nat& built, Partition& state) {
    nat::Pool<Ipv4> four;
    nat::Pool<Ipv6> six;
    for (const std::string& text : setup.addresses) {
      EXPECT_EQ(text.find(':') == text.npos ? four.add(text) : six.add(text), "");
    }
    nat::Keystream::Secret secret{setup.secret};
    if (!four.empty()) built.four.emplace(setup.behaviour, four, secret);
    if (!six.empty()) built.six.emplace(setup.behaviour, six, secret);
    built.for_each([&](auto& translator) {
      EXPECT_TRUE(translator.allocate(setup.capacity, 1));
      translator.declare([&](const std::string& name, Object& object) { state.add(name, object); });
    });
  }
};

inline End host_number(uint32_t number, uint16_t port = 20000) {
  return {Ipv4::of(kClient.host.value() + number), port};
}

// Sends a datagram out, and returns its source as `to` sees it.
inline End seen_as(Rig& rig, End from, End to = kServer) {
  EXPECT_EQ(rig.send(kOut, udp_packet(from, to)), Drop::kNone);
  return source_of(rig.out);
}

}  // namespace flowkeel::test
