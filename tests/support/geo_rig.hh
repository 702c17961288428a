// Instances that are joined by hand, on a network that loses nothing unless the test says so.
#pragma once

#include "tests/support/rig.hh"

#include <flowkeel/geo.hh>
#include <flowkeel/geo/instance.hh>

#include <list>

namespace flowkeel::test {

// `Objects` has share(declare), which calls declare(object) for each Object and Convergent.
template <class Objects>
class GeoRig {
 public:
  struct Site : geo::Network, Objects {
    Site(GeoRig& rig, uint16_t port, geo::Settings settings)
        : rig(rig), instance((settings.address = {1, port}, settings), *this) {
      auto add = [&](const std::string& name, Object& object) { state.add(name, object); };
      instance.declare(add);
      this->share([&]<class T>(T& object) {
        if constexpr (std::is_base_of_v<Convergent, T>) {
          object.declare(add);
          instance.add("", object);
        } else {
          add("", object);
        }
      });
      instance.set_secret({1});
      instance.tick();
    }

    void send(const geo::Address& to, Bytes message) override { rig.carry(to.port, message, false); }
    void multicast(Bytes message) override {
      for (const Site& site : rig.sites) rig.carry(site.instance.settings().address.port, message, false);
    }
    size_t room(const geo::Address&) override { return 1 << 16; }
    void stream(const geo::Address& to, Bytes message) override { rig.carry(to.port, message, true); }

    GeoRig& rig;
    Partition state;
    geo::Instance instance;
  };

  explicit GeoRig(size_t count = 2, const geo::Settings& settings = {}) : settings_(settings) {
    while (sites.size() < count) join();
    run(300);
  }

  Site& operator[](size_t number) { return *std::next(sites.begin(), number); }

  // The blocks of ports are dealt out again.
  Site& join() {
    sites.emplace_back(*this, sites.size() + 1, settings_);
    geo::Roster roster{++epoch_, {}};
    for (size_t seat = 0; seat < sites.size(); seat++) {
      const geo::Instance& instance = (*this)[seat].instance;
      roster.members[seat] = {instance.standing().incarnation, 0, instance.settings().address};
      for (size_t block = seat; block < 64; block += sites.size())
        roster.members[seat].blocks |= uint64_t{1} << block;
    }
    for (Site& site : sites) site.instance.set_roster(roster);
    return sites.back();
  }

  void run(Millis time, Millis step = 1) {
    for (const Millis end = now + time; now < end;) {
      now += step;
      for (Site& site : sites) site.state.set_time(now);
      for (; !flying_.empty() && flying_.begin()->first <= now; flying_.erase(flying_.begin())) {
        const auto& [port, message] = flying_.begin()->second;
        if (port >= 1 && port <= sites.size()) (*this)[port - 1].instance.receive(fenced(message));
      }
      for (Site& site : sites) {
        site.state.expire();
        site.instance.tick();
        site.instance.release();
      }
    }
  }

  std::list<Site> sites;
  Millis now = 0;
  Millis delay = 0;
  std::function<bool(Buffer& message, bool on_tcp)> carries = [](Buffer&, bool) { return true; };

 private:
  void carry(uint16_t port, Bytes bytes, bool on_tcp) {
    if (Buffer message(bytes.begin(), bytes.end()); carries(message, on_tcp))
      flying_.emplace(now + delay, std::pair(port, message));
  }

  const geo::Settings settings_;
  uint32_t epoch_ = 0;
  std::multimap<Millis, std::pair<uint16_t, Buffer>> flying_;
};

// One of each kind.
struct AllObjects {
  void share(auto declare) {
    EXPECT_TRUE(map.allocate(20'000) && set.allocate(16) && sketch.allocate(256, 3) &&
                filter.allocate(1024, 3));
    std::apply([&](auto&... each) { (declare(each), ...); },
               std::tie(counter, latest, map, set, sketch, filter));
  }

  geo::Counter counter;
  geo::Register<int32_t> latest;
  geo::Map<uint32_t, uint32_t> map{[](uint32_t one, uint32_t other) { return std::min(one, other); }};
  geo::Set<uint32_t> set;
  geo::CountMinSketch sketch;
  geo::CountingBloomFilter filter;
};

}  // namespace flowkeel::test
