#include "tests/sim/rollback/scenario.hh"

namespace flowkeel::sim::recovery {
namespace {

constexpr Micros kPoll = 5'000;

}  // namespace

std::string Scenario::Totals::text() const {
  using std::to_string;
  return to_string(released) + " packets released, " + to_string(duplicates) + " duplicates suppressed, " +
         to_string(master_crashes) + " master crashes (" + to_string(in_restore) + " restoring, " +
         to_string(in_replay) + " replaying, " + to_string(in_snapshot) + " snapshotting), " +
         to_string(lost_pals) + " batches cut short by lost PALs, " + to_string(logger_crashes) +
         " logger crashes, " + to_string(quarantined) + " packets quarantined";
}

Scenario::Scenario(uint64_t seed, rollback::Safeguards safeguards, bool verbose)
    : world_(seed), planner_(world_, servers_), observer_(design_, history_) {
  world_.verbose = verbose;
  world_.deliver = [this](size_t to, const Buffer& frame) {
    if (to < servers_.size() && servers_[to]) servers_[to]->take_frame(frame);
  };
  choose_design(safeguards);
  servers_.resize(world_.dice.between(3, 4));
  for (size_t i = 0; i < servers_.size(); i++) boot(i);
}

void Scenario::choose_design(rollback::Safeguards safeguards) {
  Dice& dice = world_.dice;
  chain::Settings& settings = design_.settings;
  settings.shards = dice.pick<unsigned>({1, 2, 3, 3, 4});
  settings.fabric.chain = "sim";
  settings.fabric.mtu = dice.pick<uint16_t>({576, 1500, 1500, 9000});
  settings.tuning.first_contact = 100'000;
  design_.takes_turns = dice.percent(20);
  if (settings.shards > 1 && !design_.takes_turns) design_.preemption = dice.pick<unsigned>({0, 10, 40});
  design_.nat_capacity = dice.pick<uint32_t>({4, 16, 64});
  design_.nat_timeout = dice.pick<Millis>({20, 100, 10'000});
  strays_ = dice.pick<unsigned>({0, 0, 1, 10});
  inputs_ = dice.pick<unsigned>({0, 10, 100});

  // Small limits, so that a short run reaches them.
  rollback::Tuning& tuning = design_.tuning;
  tuning.safeguards = safeguards;
  tuning.log_limit = dice.pick<size_t>({8 << 10, 64 << 10, 1 << 20});
  tuning.queue_limit = dice.pick<size_t>({2 << 10, 1 << 20});
  tuning.window = dice.pick<size_t>({512, 4 << 10, 16 << 10});
  tuning.unsent_limit = dice.pick<size_t>({1 << 10, 64 << 10});
  tuning.hold_limit = dice.pick<size_t>({1 << 10, 1 << 20});
  tuning.piece = dice.pick<size_t>({32, 2048});
  tuning.least_sweep = dice.pick<size_t>({64, 64 << 10});
  tuning.sweep_floor = dice.pick<size_t>({0, 4 << 10});
  tuning.batch = dice.pick<size_t>({1, 4, 64});

  world_.note(std::to_string(settings.shards) + " shards" + (design_.takes_turns ? " taking turns" : "") +
              ", preemption " + std::to_string(design_.preemption) + ", strays " + std::to_string(strays_) +
              ", window " + std::to_string(tuning.window) + ", hold " + std::to_string(tuning.hold_limit));
}

void Scenario::boot(size_t number) {
  Server::Watcher& watcher = *this;
  if (!servers_[number])
    servers_[number] = std::make_shared<Server>(world_, design_, history_, watcher, number);
}

void Scenario::run(Totals& totals) {
  totals_ = &totals;
  planner_.deploy(world_.dice.pick<uint32_t>({1, 10, 40, 150}));
  storm();
  settle();
  poison();
  settle();
}

void Scenario::run_for(Micros duration) {
  for (Micros done = 0; done < duration; done += kPoll) {
    world_.run_for(kPoll, [this] { spring_ambush(); });
    planner_.poll();
    for (const auto& server : servers_) {
      if (!server) continue;
      observer_.check_bounds(*server);
      // As the gateways' repeated announcements do.
      if (!server->paused() &&
          server->node().shard(0).speaks_until(chain::Side::kInside, server->clock()) != 0)
        port_ = server->number();
    }
  }
}

void Scenario::settle() {
  for (int step = 0, calm = 0; calm < 12; step++) {
    require(step < 1000, planner_.settled() ? "the logs did not drain" : "no master went live");
    chain::Epoch before = planner_.layout().epoch;
    run_for(kPoll);
    bool quiet = planner_.settled() && planner_.layout().epoch == before;
    calm = quiet && observer_.drained(*planner_.logger()) ? calm + 1 : 0;
  }
  observer_.check_at_rest(*planner_.master(), *planner_.logger());
}

void Scenario::storm() {
  Dice& dice = world_.dice;
  traffic_ = true;
  send_traffic();
  run_for(dice.pick<Micros>({0, 20'000}));
  World::Weather calm = world_.weather;
  world_.brew_storm();
  planner_.layout_loss = dice.pick<unsigned>({0, 10, 40});
  planner_.sharing = dice.pick<unsigned>({0, 30});
  stormy_ = true;
  for (size_t faults = dice.between(4, 12); faults > 0; faults--) {
    inject_fault();
    run_for(dice.pick<Micros>({0, 5'000, 30'000, 70'000, 120'000}));
  }
  world_.note("calm");
  traffic_ = stormy_ = false;
  ambushes_.clear();
  world_.weather = calm;
  planner_.layout_loss = planner_.sharing = 0;
  planner_.reachable = true;
  run_for(200'000);
}

void Scenario::crash(size_t number) {
  std::string name = "n" + std::to_string(number);
  if (!servers_[number] || !planner_.can_spare(name)) return;
  if (servers_[number].get() == planner_.master()) {
    const rollback::Master& master = planner_.master()->node().master();
    totals_->master_crashes++;
    totals_->in_restore += master.phase() == Phase::kRestoring;
    totals_->in_replay += master.phase() == Phase::kReplaying || master.phase() == Phase::kFinishing;
    totals_->in_snapshot += master.phase() == Phase::kServing && !master.live();
  }
  totals_->logger_crashes += servers_[number].get() == planner_.logger();
  world_.note("crash " + name);
  servers_[number].reset();
  world_.after(world_.dice.pick<Micros>({0, 0, 20'000, 100'000}), [this, number] { boot(number); });
}

// Recovery is over so soon that a fault at a random time would seldom meet it.
void Scenario::spring_ambush() {
  if (ambushes_.empty() || !world_.dice.percent(20)) return;
  Server* master = planner_.master();
  if (master == nullptr || master->node().master().phase() != ambushes_.back() ||
      master->node().master().live())
    return;
  ambushes_.pop_back();
  world_.dice.percent(70) ? crash(master->number()) : planner_.move_master();
}

void Scenario::inject_fault() {
  Dice& dice = world_.dice;
  World::Weather& weather = world_.weather;
  size_t master = std::stoul(planner_.layout().master.substr(1));
  size_t logger = std::stoul(planner_.layout().logger.substr(1));
  size_t one = dice.pick<size_t>({master, logger, dice.next() % servers_.size()});
  size_t other = dice.pick<size_t>({master, logger});
  Micros duration = dice.between(2'000, dice.percent(50) ? 30'000 : 190'000);
  std::string names =
      " n" + std::to_string(one) + " n" + std::to_string(other) + " for " + std::to_string(duration);
  if (ambushes_.empty() || dice.percent(30)) {
    ambushes_ = {dice.pick<Phase>({Phase::kReplaying, Phase::kFinishing, Phase::kServing}),
                 dice.pick<Phase>({Phase::kRestoring, Phase::kReplaying})};
    ambushes_.resize(dice.between(0, 2));
  }
  switch (dice.next() % 12) {
    case 0:
      return crash(master);
    case 1:
      return crash(one);
    case 2:
      world_.note("pause the first of" + names);
      if (servers_[one]) servers_[one]->pause(duration, dice.percent(60));
      return;
    case 3:
      world_.note("cut" + names);
      if (dice.percent(50)) world_.cut_for(duration, weather.cut, {other, one});
      return world_.cut_for(duration, weather.cut, {one, other});
    case 4:
      world_.note("cut the logs of" + names);
      return world_.cut_for(duration, weather.logs_cut, {one, other});
    case 5:
    case 6:
    case 7:
      world_.note("cut the logs of one of the master's shards for " + std::to_string(duration));
      world_.cut_for(duration, weather.shard_logs_cut, {master, dice.next() % design_.settings.shards});
      if (dice.percent(80)) world_.after(duration, [this, master] { crash(master); });
      return;
    case 8:
      world_.note("controller down for " + std::to_string(duration));
      planner_.reachable = false;
      return world_.after(duration, [this] { planner_.reachable = true; });
    case 9:
      world_.note("buffers run short on the first of" + names);
      if (servers_[one]) servers_[one]->short_of_buffers = true;
      return;
    case 10:
      return planner_.move_master();
    default:
      return planner_.move_logger();
  }
}

void Scenario::poison() {
  world_.note("poison");
  if (planner_.master() == planner_.logger()) {
    planner_.move_master();
    settle();
  }
  std::vector<uint64_t> sent;
  for (size_t count = world_.dice.between(1, 2); count > 0; count--) {
    for (size_t others = world_.dice.between(0, 6); others > 0; others--) send(false);
    sent.push_back(send(true));
  }
  run_for(kPoll);
  settle();
  for (uint64_t number : sent) {
    require(kills_[number] <= 2, "a poison packet killed three masters");
    require(observer_.was_logged(number), "a packet was refused after the faults ended");
    require(observer_.was_quarantined(number) || spared_.contains(number),
            "a poison packet was not quarantined");
  }
}

// Only a master that could be replaced dies of it.
bool Scenario::poisoned(const Server& server, uint64_t packet) {
  if (!planner_.can_spare(server.identity().name)) {
    spared_.insert(packet);
    return false;
  }
  world_.note("packet " + std::to_string(packet) + " kills " + server.identity().name);
  kills_[packet]++;
  world_.after(0, [this, number = server.number()] {
    servers_[number].reset();
    boot(number);
  });
  return true;
}

}  // namespace flowkeel::sim::recovery
