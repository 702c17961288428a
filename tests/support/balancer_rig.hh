// A load balancer to send packets through. Its clients are outside.
#pragma once

#include "tests/support/packets6.hh"
#include "tests/support/rig.hh"

#include <flowkeel/balancer/balancer.hh>
#include <flowkeel/balancer/report.hh>

namespace flowkeel::test {

inline const End kVip{kPublic, 80};
inline const End kA{address("198.18.1.10"), 8080};
inline const End kB{address("198.18.1.11"), 80};
inline const std::string kBoth = "198.18.1.10:8080,198.18.1.11";

inline End visitor(uint16_t port) { return {address("198.18.2.1"), port}; }

struct BalancerRig : Rig {
  explicit BalancerRig(const std::string& backends = kBoth, const std::string& check = "",
                       uint32_t capacity = 1024) {
    EXPECT_TRUE(core.connections.allocate(capacity, 1) && core.connections6.allocate(capacity, 1) &&
                core.ledger.allocate(balancer::Ledger::kAccounts, 1));
    head.add("connections", core.connections);
    head.add("connections6", core.connections6);
    head.add("ledger", core.ledger);
    load(backends, check);
  }

  // The services "t" and "u" get the same `backends`, which commas separate, and the same check.
  void load(const std::string& backends, const std::string& check = "",
            const std::string& at = "198.18.2.254:80") {
    balancer::Services services;
    for (const std::string name : {"t ", "u "}) {
      EXPECT_EQ(services.add_service(std::string(name).append(name == "t " ? "tcp " : "udp ").append(at)),
                "");
      std::istringstream list(backends);
      for (std::string backend; std::getline(list, backend, ',');)
        EXPECT_EQ(services.add_backend(name + backend), "");
      EXPECT_EQ(check.empty() ? "" : services.add_check(name + check), "");
    }
    load(services);
  }
  void load(const balancer::Services& services) {
    auto plan = std::make_shared<balancer::Plan>(services, kTimeouts);
    EXPECT_TRUE(plan->build(SIZE_MAX, prober.plan().get()));
    prober.set_plan(plan);
  }

  void process(Direction direction, std::span<Work> batch) override { core.process(direction, batch); }

  // Each returns the backend that the visitor's packet went to.
  End to(const Buffer& packet) {
    EXPECT_EQ(send(kIn, packet), Drop::kNone);
    return destination_of(out);
  }
  End datagram(uint16_t port) { return to(udp_packet(visitor(port), kVip)); }
  End segment(uint16_t port, uint8_t flags) { return to(tcp_packet(visitor(port), kVip, flags)); }
  End connect(uint16_t port) {
    End backend = segment(port, kSyn);
    EXPECT_TRUE(passes(kOut, tcp_packet(backend, visitor(port), kSyn | kAck)));
    EXPECT_EQ(out, tcp_packet(kVip, visitor(port), kSyn | kAck));
    EXPECT_EQ(segment(port, kAck), backend);
    return backend;
  }

  // Becomes the head in place of `old`, which has logged nothing yet.
  void succeed(BalancerRig& old) {
    head.set_mode(Partition::Mode::kDormant);
    EXPECT_TRUE(head.apply_record(old.write()));
    head.set_mode(Partition::Mode::kLogged);
  }

  std::string report() const {
    const balancer::Ledger* ledger = &core.ledger;
    return balancer::report_backends(prober, {&ledger, 1});
  }
  bool shows(const std::string& text) const { return report().find(text) != std::string::npos; }

  balancer::Prober prober{[](const FlowKey6& key) { return key.source_port().value() % 4 == 0; }, 1};
  balancer::Balancer core{prober, kIn};
};

}  // namespace flowkeel::test
