// What a controller does under either protection: it finds the servers that a layout lists, and sends them layouts.
#pragma once

#include "tests/sim/machine.hh"

namespace flowkeel::sim {

// Null unless that node is listed, and the run that was listed goes on.
template <class AnyServer>
AnyServer* running(const std::vector<std::shared_ptr<AnyServer>>& servers, const chain::Membership& layout,
                   const std::string& node) {
  const chain::Membership::Node* listed = layout.node(node);
  AnyServer* server = servers[std::stoul(node.substr(1))].get();
  return listed != nullptr && server != nullptr && server->identity().incarnation == listed->incarnation
             ? server
             : nullptr;
}

// `loss` is the percentage of layouts that are lost, and of the rest that are late.
template <class AnyServer, class AnyLayout>
void send_layout(World& world, AnyServer& server, const AnyLayout& layout, Micros delay, unsigned loss) {
  if (world.dice.percent(loss)) return;
  if (world.dice.percent(loss)) delay += world.dice.between(0, 150'000);
  world.after(delay, [weak = server.weak_from_this(), &server, layout] {
    if (weak.expired()) return;
    server.act([layout](auto& node, Micros now) {
      std::string refusal = node.set_layout(layout, now);
      if (!refusal.empty() && layout.epoch > node.epoch())
        throw Violation("a lawful layout was refused: " + refusal);
    });
  });
}

}  // namespace flowkeel::sim
