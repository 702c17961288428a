#include "tests/sim/rollback/planner.hh"

namespace flowkeel::sim::recovery {

void Planner::deploy(uint32_t snapshot_ms) {
  for (const auto& server : servers_) layout_.nodes.push_back(server->identity());
  layout_.snapshot_ms = snapshot_ms;
  appoint(layout_.logger, layout_.pairing.since, "");
  appoint(layout_.master, layout_.pairing.term, layout_.logger);
  publish();
}

Server* Planner::master() const {
  Server* server = running(servers_, layout_, layout_.master);
  if (server == nullptr || server->halted()) return nullptr;
  return server->node().master().pairing().term == layout_.pairing.term ? server : nullptr;
}

Server* Planner::logger() const {
  Server* server = running(servers_, layout_, layout_.logger);
  const rollback::Logger* role = server != nullptr ? server->node().logger() : nullptr;
  return role != nullptr && role->pairing().since == layout_.pairing.since ? server : nullptr;
}

bool Planner::master_has_state() const {
  return master() != nullptr && master()->node().master().phase() == Phase::kServing;
}

bool Planner::logger_has_state() const {
  const rollback::Logger* role = logger() != nullptr ? logger()->node().logger() : nullptr;
  return role != nullptr && (role->synced() || role->shard(0).archive().stored() != nullptr);
}

bool Planner::can_spare(const std::string& node) const {
  if (node == layout_.master) return node != layout_.logger && logger_has_state();
  return node != layout_.logger || master_has_state();
}

bool Planner::settled() const {
  return layout_.nodes.size() == servers_.size() && master() != nullptr && logger() != nullptr &&
         master()->node().master().pairing() == layout_.pairing && master()->node().master().live() &&
         logger()->node().logger()->pairing() == layout_.pairing;
}

void Planner::appoint(std::string& role, chain::Epoch& since, const std::string& other_role) {
  bool may_share = layout_.nodes.size() == 1 || world_.dice.percent(sharing);
  do {
    role = world_.dice.pick(layout_.nodes).name;
  } while (role == other_role && !may_share);
  since = layout_.epoch + 1;
}

bool Planner::evict(const std::string& node) {
  if (layout_.node(node) == nullptr || !can_spare(node)) return false;
  world_.note("evict " + node);
  std::erase_if(layout_.nodes, [&](const chain::Membership::Node& listed) { return listed.name == node; });
  if (node == layout_.master) appoint(layout_.master, layout_.pairing.term, layout_.logger);
  if (node == layout_.logger) appoint(layout_.logger, layout_.pairing.since, layout_.master);
  publish();
  return true;
}

void Planner::on_event(const chain::Event& event) {
  if (!reachable || event.kind != chain::Event::Kind::kSuspect) return;
  world_.after(world_.dice.between(100, 3'000), [this, event] {
    if (event.epoch == layout_.epoch) evict(world_.dice.pick(event.silent));
  });
}

void Planner::move_master() {
  if (!reachable || !logger_has_state()) return;
  appoint(layout_.master, layout_.pairing.term, layout_.logger);
  publish();
}

void Planner::move_logger() {
  if (!reachable || !master_has_state()) return;
  appoint(layout_.logger, layout_.pairing.since, layout_.master);
  publish();
}

void Planner::poll() {
  for (const auto& server : servers_) {
    if (!reachable || !server || server->paused()) continue;
    std::string name = server->identity().name;
    if (layout_.node(name) == nullptr && world_.dice.percent(25)) {
      layout_.nodes.push_back(server->identity());
      return publish();
    }
    if (running(servers_, layout_, name) == nullptr && evict(name)) return;
    if (server->node().epoch() < layout_.epoch) send_layout(world_, *server, layout_, 1'000, layout_loss);
  }
}

void Planner::publish() {
  layout_.epoch++;
  world_.note("epoch " + std::to_string(layout_.epoch) + ": master " + layout_.master + "@" +
              std::to_string(layout_.pairing.term) + ", logger " + layout_.logger + "@" +
              std::to_string(layout_.pairing.since));
  for (const auto& server : servers_) {
    if (server) send_layout(world_, *server, layout_, world_.dice.between(100, 3'000), layout_loss);
  }
}

}  // namespace flowkeel::sim::recovery
