#include "tests/sim/world.hh"

#include <cstdio>

namespace flowkeel::sim {

void World::after(Micros delay, std::function<void()> action) {
  events_.emplace(now_ + delay, std::move(action));
}

void World::run_for(Micros duration, const std::function<void()>& check) {
  Micros end = now_ + duration;
  while (!events_.empty() && events_.begin()->first <= end) {
    auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
    check();
  }
  now_ = end;
}

void World::transmit(size_t from, size_t to, Bytes frame) {
  constexpr size_t kFlags = ether::kSize + ip::kSize + udp::kSize + 1;
  if (frame.size() - ether::kSize > weather.mtu || weather.cut.contains({from, to})) return;
  if ((frame[kFlags] & chain::FrameHeader::kCarriesLog) != 0) {
    if (weather.logs_cut.contains({from, to})) return;
    if (weather.shard_logs_cut.contains({from, chain::Framing::shard_of(frame)})) return;
    if (weather.logs_to_lose > 0) {
      weather.logs_to_lose--;
      return;
    }
  }
  if (dice.percent(weather.loss)) return;
  for (int copies = dice.percent(weather.duplication) ? 2 : 1; copies > 0; copies--) {
    Buffer bytes(frame.begin(), frame.end());
    if (dice.percent(weather.damage)) bytes[dice.next() % bytes.size()] ^= 1 << dice.next() % 8;
    Micros delay = weather.delay;
    if (dice.percent(weather.reordering)) delay += dice.between(1, dice.percent(10) ? 100'000 : 2'000);
    after(delay, [this, to, bytes = std::move(bytes)] { deliver(to, bytes); });
  }
}

void World::cut_for(Micros duration, Cuts& cuts, std::pair<size_t, size_t> which) {
  cuts.insert(which);
  after(duration, [&cuts, which] { cuts.erase(which); });
}

void World::brew_storm() {
  weather.loss = dice.pick<unsigned>({0, 1, 10, 30});
  weather.duplication = dice.pick<unsigned>({0, 5});
  weather.reordering = dice.pick<unsigned>({0, 2, 20});
  weather.damage = dice.pick<unsigned>({0, 2});
  note("storm, loss " + std::to_string(weather.loss));
}

void World::note(const std::string& what) const {
  if (verbose) std::printf("%9.3f ms  %s\n", static_cast<double>(now_) / 1000, what.c_str());
}

}  // namespace flowkeel::sim
