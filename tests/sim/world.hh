// The simulator's clock, dice and network. One seed replays a whole run.
#pragma once

#include "tests/support/packets.hh"

#include <flowkeel/chain/node.hh>

#include <functional>
#include <map>
#include <set>
#include <stdexcept>

namespace flowkeel::sim {

using chain::Micros;
using test::Buffer;

struct Violation : std::runtime_error {
  using runtime_error::runtime_error;
};

inline void require(bool holds, const char* invariant) {
  if (!holds) throw Violation(invariant);
}

// Not <random>: its distributions differ between standard libraries, and a seed must replay anywhere.
class Dice {
 public:
  explicit Dice(uint64_t seed) : seed_(seed) {}

  uint64_t next() { return hash_key(draws_++, seed_); }
  uint64_t between(uint64_t low, uint64_t high) { return low + next() % (high - low + 1); }
  bool percent(unsigned chance) { return chance > 0 && next() % 100 < chance; }
  template <class T>
  const T& pick(const std::vector<T>& from) {
    return from[next() % from.size()];
  }

 private:
  uint64_t seed_;
  uint64_t draws_ = 0;
};

class World {
 public:
  using Cuts = std::set<std::pair<size_t, size_t>>;

  struct Weather {
    unsigned loss = 0;  // percentages
    unsigned duplication = 0;
    unsigned reordering = 0;
    unsigned damage = 0;
    Micros delay = 100;
    size_t mtu = 9000;
    Cuts cut;  // from, to
    Cuts logs_cut;
    Cuts shard_logs_cut;  // from, shard
    unsigned logs_to_lose = 0;
  };

  explicit World(uint64_t seed) : dice(seed) {}

  Micros now() const { return now_; }
  void after(Micros delay, std::function<void()> action);
  // Calls `check` after every event.
  void run_for(Micros duration, const std::function<void()>& check);
  void transmit(size_t from, size_t to, Bytes frame);
  // Adds `which` to one of the weather's sets, for a while.
  void cut_for(Micros duration, Cuts& cuts, std::pair<size_t, size_t> which);
  // Chooses how badly the fabric treats frames.
  void brew_storm();
  void note(const std::string& what) const;

  Dice dice;
  Weather weather;
  bool verbose = false;
  std::function<void(size_t to, const Buffer& frame)> deliver;

 private:
  Micros now_ = 1'000'000;
  std::multimap<Micros, std::function<void()>> events_;  // equal times keep their order
};

}  // namespace flowkeel::sim
