#include "tests/sim/scenario.hh"

namespace flowkeel::sim {
namespace {

constexpr Micros kPoll = 5'000;

}  // namespace

Scenario::Scenario(uint64_t seed, chain::Safeguards safeguards, bool verbose)
    : world_(seed),
      around_{world_,
              {},
              {},
              [this](chain::Side side, const Buffer& packet) { on_emitted(side, packet); },
              [this](const Server& from, const chain::Event& event) { on_event(from, event); },
              [this](size_t function, chain::Epoch term) { return planner_->lineage(function, term); }} {
  world_.verbose = verbose;
  world_.deliver = [this](size_t to, const Buffer& frame) {
    // The answer to a damaged frame may be addressed to nobody.
    if (to < servers_.size() && servers_[to]) servers_[to]->take_frame(frame);
  };
  choose_chain(safeguards);
}

std::string Scenario::Totals::text() const {
  return std::to_string(delivered) + " packets delivered, " + std::to_string(failovers) + " failovers, " +
         std::to_string(moves) + " planned moves";
}

void Scenario::choose_chain(chain::Safeguards safeguards) {
  Dice& dice = world_.dice;
  chain::Settings& settings = around_.settings;
  for (size_t i = 0, count = dice.between(1, 4); i < count; i++) {
    Kind kind = dice.pick<Kind>(
        {Kind::kLedger, Kind::kSharedLedger, Kind::kSharedLedger, Kind::kMonitor, Kind::kStateless});
    around_.kinds.push_back(i + 1 == count && dice.percent(50) ? Kind::kNat : kind);
    settings.functions.push_back("f" + std::to_string(i));
  }
  settings.shards = dice.pick<unsigned>({1, 1, 2, 3});
  settings.fabric.chain = "sim";
  settings.fabric.mtu = dice.pick<uint16_t>({576, 1500, 1500, 9000});
  if (dice.percent(10)) settings.fabric.key = chain::FrameKey{1, 2, 3};
  world_.weather.mtu = dice.percent(50) ? 1500 : 9000;

  // Small limits, so that a short run reaches them.
  settings.tuning.safeguards = safeguards;
  settings.tuning.log_limit = dice.pick<size_t>({32 << 10, 1 << 20});
  settings.tuning.send_window = dice.pick<size_t>({4 << 10, 16 << 10});
  settings.tuning.copy_chunk = dice.pick<size_t>({64, 1024});
  settings.tuning.copy_rate = dice.pick<size_t>({1, 100});
  settings.tuning.audit_piece = 64;
  settings.tuning.hold_limit = dice.pick<size_t>({100, 1000});
  settings.tuning.hold_in_place = 8;
  settings.tuning.turn = 2;
  settings.tuning.full_batch = dice.pick<size_t>({1, 2, 32});
  settings.tuning.gather = 300;
  settings.tuning.first_contact = 100'000;

  failures_ = dice.pick<size_t>({1, 1, 1, 2, 2, 3});
  for (size_t i = 0, count = failures_ + dice.between(1, 3); i < count; i++) {
    servers_.push_back(std::make_shared<Server>(around_, i));
  }
  planner_.emplace(world_, servers_, settings.functions, failures_, dice.percent(20));
  observer_.emplace(around_, servers_, *planner_);
}

void Scenario::run(Totals& totals) {
  planner_->deploy();
  settle();
  move_without_loss();
  storm();
  settle();
  lose_a_last_log();
  audit();
  observer_->check_counts();
  totals.delivered += delivered_;
  totals.failovers += planner_->failovers;
  totals.moves += planner_->moves;
}

void Scenario::run_for(Micros duration) {
  for (Micros done = 0; done < duration; done += kPoll) {
    world_.run_for(kPoll, [this] { observer_->check_heads(); });
    planner_->poll();
    if (world_.dice.percent(25)) observer_->check_copies();
    // As the gateways' repeated announcements do.
    for (const auto& server : servers_) {
      for (size_t side = 0; server && !server->paused() && side < 2; side++) {
        if (server->node().shard(0).speaks_until(chain::Side(side), server->clock()) != 0)
          port_of_[side] = server->number();
      }
    }
  }
}

void Scenario::settle() {
  int calm = 0;
  for (int step = 0; calm < 20; step++) {
    require(step < 1000, "the chain did not return to full protection");
    chain::Epoch before = planner_->layout().epoch;
    run_for(kPoll);
    calm = planner_->settled() && planner_->layout().epoch == before ? calm + 1 : 0;
  }
}

void Scenario::move_without_loss() {
  world_.note("planned moves");
  observer_->expect_order = traffic_ = true;
  send_traffic();
  for (int i = 0; i < 4; i++) {
    run_for(15'000);
    planner_->start_move();
  }
  traffic_ = false;
  settle();
  observer_->expect_order = false;
  require(planner_->failovers == 0, "a planned move caused a failover");
  for (uint64_t number = 1; number < next_number_; number++) {
    require(number % 11 == 10 || observer_->arrived(Direction::kReverse, number),
            "a planned move lost a packet");
  }
}

void Scenario::storm() {
  Dice& dice = world_.dice;
  World::Weather calm = world_.weather;
  world_.brew_storm();
  planner_->layout_loss = dice.pick<unsigned>({0, 10, 40});
  traffic_ = true;
  send_traffic();
  for (size_t faults = dice.between(4, 12); faults > 0; faults--) {
    inject_fault();
    run_for(dice.pick<Micros>({0, 5'000, 30'000, 70'000, 120'000}));
  }
  world_.note("calm");
  traffic_ = false;
  world_.weather = calm;
  planner_->layout_loss = 0;
  planner_->reachable = true;
  for (size_t i = 0; i < servers_.size(); i++) {
    if (!servers_[i]) servers_[i] = std::make_shared<Server>(around_, i);
  }
  run_for(200'000);
}

void Scenario::crash(size_t number) {
  // The planner needs one node to build on.
  const auto& nodes = planner_->layout().nodes;
  auto others = std::ranges::count_if(nodes, [&](const chain::Layout::Node& node) {
    const Server* server = planner_->running(node.name);
    return server != nullptr && server->number() != number;
  });
  if (others == 0) return;
  world_.note("crash n" + std::to_string(number));
  servers_[number].reset();
  world_.after(world_.dice.pick<Micros>({0, 20'000, 200'000}), [this, number] {
    if (!servers_[number]) servers_[number] = std::make_shared<Server>(around_, number);
  });
}

void Scenario::inject_fault() {
  Dice& dice = world_.dice;
  size_t one = dice.next() % servers_.size();
  std::pair<size_t, size_t> pair{one, dice.next() % servers_.size()};
  Micros duration = dice.between(10'000, 190'000);
  std::string names =
      " n" + std::to_string(one) + " n" + std::to_string(pair.second) + " for " + std::to_string(duration);
  switch (dice.next() % 8) {
    case 0:
    case 1:
      return crash(one);
    case 2:
      world_.note("pause the first of" + names);
      if (servers_[one]) servers_[one]->pause(duration, dice.percent(60));
      return;
    case 3:
      world_.note("cut one way" + names);
      return world_.cut_for(duration, world_.weather.cut, pair);
    case 4:
      world_.note("cut both ways" + names);
      world_.cut_for(duration, world_.weather.cut, {pair.second, pair.first});
      return world_.cut_for(duration, world_.weather.cut, pair);
    case 5:
      world_.note("cut the logs of the first of" + names);
      for (size_t to = 0; to < servers_.size(); to++)
        world_.cut_for(duration, world_.weather.logs_cut, {one, to});
      if (dice.percent(50)) world_.after(duration / 2, [this, one] { crash(one); });
      return;
    case 6:
      world_.note("controller down for " + std::to_string(duration));
      planner_->reachable = false;
      return world_.after(duration, [this] { planner_->reachable = true; });
    default:
      planner_->start_move();
  }
}

// One new flow, whose first log is lost, and then silence.
void Scenario::lose_a_last_log() {
  if (next_number_ % 11 == 10) next_number_++;
  world_.weather.logs_to_lose = around_.kinds.size() == 1 ? 1 : 0;
  uint64_t number = send(kMostFlows, 0);
  run_for(60'000);
  require(observer_->arrived(Direction::kReverse, number),
          "a packet did not get through after the faults ended");
}

void Scenario::audit() {
  traffic_ = true;
  send_traffic();
  for (const auto& server : servers_)
    server->act([](chain::Node& node, Micros now) { node.start_audit(7, now); });
  run_for(20'000);
  traffic_ = false;
  run_for(50'000);
  observer_->check_audit(7);
}

}  // namespace flowkeel::sim
