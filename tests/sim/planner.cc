#include "tests/sim/planner.hh"

namespace flowkeel::sim {

using chain::Layout;

Planner::Planner(World& world, Servers& servers, const std::vector<std::string>& functions, size_t failures,
                 bool stall)
    : world_(world), servers_(servers), failures_(failures), births_(functions.size(), {1}) {
  layout_.min_replicas = stall ? failures : 0;
  for (const std::string& function : functions) layout_.groups.push_back({function, "", 1, true, {}, ""});
}

void Planner::deploy() {
  for (const auto& server : servers_) layout_.nodes.push_back(server->identity());
  for (size_t i = 0; i < layout_.groups.size(); i++) {
    layout_.groups[i].head = layout_.nodes[i % layout_.nodes.size()].name;
    for (size_t k = 1; k <= failures_; k++) {
      layout_.groups[i].members.push_back({layout_.nodes[(i + k) % layout_.nodes.size()].name, 1, true});
    }
  }
  publish();
}

uint64_t Planner::lineage(size_t function, chain::Epoch term) const {
  return *--births_[function].upper_bound(term);
}

bool Planner::has_last_copy(const std::string& node) const {
  return std::ranges::any_of(layout_.groups, [&](const Layout::Group& group) {
    return group.head == node && std::ranges::all_of(group.members, &Layout::Member::learner);
  });
}

bool Planner::in_term(const std::string& node, size_t function) const {
  const Server* server = running(node);
  if (server == nullptr) return false;
  const chain::Stage& stage = server->node().shard(0).stage(function);
  chain::Epoch term = layout_.groups[function].term;
  return stage.head ? stage.head->stream().term == term
                    : stage.replica && stage.replica->stream().term == term &&
                          server->node().replica_synced(function);
}

void Planner::replace_head(size_t function) {
  Layout::Group& group = layout_.groups[function];
  std::vector<std::string> candidates;
  for (const Layout::Member& member : group.members) {
    if (!member.learner) candidates.push_back(member.node);
  }
  if (!group.from.empty()) candidates = {group.from};
  group.term = layout_.epoch + 1;
  group.fresh = candidates.empty();
  group.head = group.fresh ? world_.dice.pick(layout_.nodes).name : world_.dice.pick(candidates);
  group.from.clear();
  std::erase_if(group.members, [&](const Layout::Member& member) { return member.node == group.head; });
  if (group.fresh) births_[function].insert(group.term);
  failovers++;
}

void Planner::evict(const std::string& node) {
  world_.note("evict " + node);
  std::erase_if(layout_.nodes, [&](const Layout::Node& listed) { return listed.name == node; });
  admit_from_[node] = world_.now() + world_.dice.between(0, 100'000);
  for (size_t i = 0; i < layout_.groups.size(); i++) {
    Layout::Group& group = layout_.groups[i];
    std::erase_if(group.members, [&](const Layout::Member& member) { return member.node == node; });
    if (group.head == node) replace_head(i);
    if (group.from != node) continue;
    group.from.clear();
    group.term = layout_.epoch + 1;
  }
}

bool Planner::fill_groups() {
  bool changed = false;
  for (Layout::Group& group : layout_.groups) {
    while (group.members.size() < std::min(failures_, layout_.nodes.size() - 1)) {
      const std::string& node = world_.dice.pick(layout_.nodes).name;
      if (node == group.head || group.member(node) != nullptr) continue;
      group.members.push_back({node, layout_.epoch + 1, true});
      changed = true;
    }
  }
  return changed;
}

bool Planner::mark_synced(const std::string& function, const std::string& node, chain::Epoch term,
                          chain::Epoch since) {
  Layout::Group& group = *std::ranges::find(layout_.groups, function, &Layout::Group::function);
  auto member = std::ranges::find(group.members, node, &Layout::Member::node);
  if (group.term != term || member == group.members.end() || member->since != since) return false;
  return std::exchange(member->learner, false);
}

void Planner::on_event(const Server& from, const chain::Event& event) {
  if (!reachable) return;
  world_.after(world_.dice.between(100, 3'000), [this, accuser = from.identity().name, event] {
    // No new layout is needed for this: the next one will say so.
    if (event.kind == chain::Event::Kind::kSynced)
      mark_synced(event.function, event.member, event.term, event.since);
    if (event.kind != chain::Event::Kind::kSuspect || event.epoch != layout_.epoch ||
        layout_.nodes.size() < 2)
      return;
    const std::string& accused = world_.dice.pick(event.silent);
    if (running(accused) != nullptr && has_last_copy(accused)) return;
    evict(accused);
    fill_groups();
    publish();
  });
}

bool Planner::start_move() {
  size_t function = world_.dice.next() % layout_.groups.size();
  Layout::Group& group = layout_.groups[function];
  auto moving = [](const Layout::Group& any) { return !any.from.empty(); };
  auto ready = [&](const Layout::Member& member) {
    return !member.learner && in_term(member.node, function);
  };
  if (!reachable || std::ranges::any_of(layout_.groups, moving) || group.members.empty() ||
      !in_term(group.head, function) || !std::ranges::all_of(group.members, ready)) {
    return false;
  }
  Layout::Member& successor = group.members[world_.dice.next() % group.members.size()];
  group.from = std::exchange(group.head, successor.node);
  group.term = layout_.epoch + 1;
  group.fresh = false;
  successor = {group.from, group.term, false};
  world_.note("move " + group.function + " from " + group.from + " to " + group.head);
  moves++;
  publish();
  return true;
}

void Planner::poll() {
  if (!reachable) return;
  bool changed = false;
  for (const auto& server : servers_) {
    if (!server || server->paused()) continue;
    Layout::Node node = server->identity();
    const Layout::Node* listed = layout_.node(node.name);
    if (listed != nullptr && listed->incarnation != node.incarnation && layout_.nodes.size() > 1) {
      evict(node.name);
      changed = true;
    } else if (listed == nullptr && !changed && world_.now() >= admit_from_[node.name]) {
      layout_.nodes.push_back(node);
      changed = true;
    }
  }
  for (size_t i = 0; i < layout_.groups.size(); i++) {
    Layout::Group& group = layout_.groups[i];
    for (const Layout::Member& member : group.members) {
      const Server* server = running(member.node);
      if (server == nullptr || !server->node().replica_synced(i)) continue;
      const chain::Replica& replica = *server->node().shard(0).stage(i).replica;
      mark_synced(group.function, member.node, replica.stream().term, replica.since());
    }
    if (group.from.empty() || !in_term(group.head, i) || !in_term(group.from, i)) continue;
    group.from.clear();
    changed = true;
  }
  if (fill_groups() || changed) return publish();
  for (const auto& server : servers_) {
    if (server && server->node().epoch() < layout_.epoch) send(*server, 1'000);
  }
}

bool Planner::settled() const {
  for (size_t i = 0; i < layout_.groups.size(); i++) {
    const Layout::Group& group = layout_.groups[i];
    if (!group.from.empty() || !in_term(group.head, i) || group.members.size() < failures_) return false;
    for (const Layout::Member& member : group.members) {
      if (member.learner || !in_term(member.node, i)) return false;
    }
  }
  return layout_.nodes.size() == servers_.size();
}

void Planner::publish() {
  layout_.epoch++;
  if (world_.verbose) {
    std::string text = "epoch " + std::to_string(layout_.epoch) + ":";
    for (const Layout::Group& group : layout_.groups) {
      text += "  " + group.function + "=" + group.head + (group.fresh ? "*" : "") + "@" +
              std::to_string(group.term);
      for (const Layout::Member& member : group.members) text += (member.learner ? " ?" : " ") + member.node;
    }
    world_.note(text);
  }
  for (const auto& server : servers_) {
    if (!server) continue;
    // A successor is told first.
    bool first = std::ranges::any_of(layout_.groups, [&](const Layout::Group& group) {
      return !group.from.empty() && group.head == server->identity().name;
    });
    send(*server, first ? 50 : world_.dice.between(100, 3'000));
  }
}

}  // namespace flowkeel::sim
