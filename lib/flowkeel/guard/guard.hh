// Finds port scans and floods, in the traffic of all the instances that share its state.
#pragma once

#include <flowkeel/functions/function.hh>
#include <flowkeel/geo.hh>

namespace flowkeel::guard {

struct Settings {
  enum class Victim : uint8_t { kService, kDestination, kSource };

  std::array<bool, 2> watches = {false, true};  // by Direction
  uint32_t scan_targets = 100;                  // 0: scans are not looked for
  Millis scan_period = 60'000;
  Millis block = 300'000;
  uint64_t flood_packets = 0;  // 0: nor are floods
  Millis flood_period = 1000;
  Victim flood_per = Victim::kService;
  std::vector<Prefix6> exempt;  // IPv4 is mapped
};

class Guard {
 public:
  Guard();

  template <class Declare, class Share>
  void declare(Declare declare, Share share) {
    declare("scanners", scanners_);
    share("blocked", blocked);
    share("probes", probes_);
    share("volumes", volumes_);
  }
  [[nodiscard]] bool allocate(uint32_t capacity);
  size_t memory() const { return blocked.memory() + probes_.memory() + scanners_.memory(); }

  void process(Direction direction, std::span<Work> batch);
  // Also forgets what that host has tried.
  void unblock(const Ipv6& host);
  // An IPv6 host is its /64.
  static Ipv6 host_of(const Ipv6& address);

  Settings settings;
  geo::Set<Ipv6> blocked;
  uint64_t unwatched = 0;  // probes for which there was no room; soft

 private:
  struct Scanner {
    Ipv6 host;
    uint32_t targets = 0;

    Ipv6 key(unsigned) const { return host; }
    void describe(auto& field) {
      field("host", host);
      field("targets", targets);
    }
  };

  template <class Key>
  Drop judge(Work& work);
  bool floods(const FlowKey6& key);
  void count(const FlowKey6& probe, Turnover why);

  geo::Set<FlowKey6> probes_;  // with no source port
  geo::CountMinSketch volumes_;
  Table<Scanner> scanners_;  // each instance derives it from the probes
};

}  // namespace flowkeel::guard
