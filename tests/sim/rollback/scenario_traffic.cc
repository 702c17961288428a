// The part of Scenario that plays the client, the echoing server, the switches, and the master's timers.
#include "tests/sim/rollback/scenario.hh"

namespace flowkeel::sim::recovery {

void Scenario::send_traffic() {
  if (!traffic_) return;
  Dice& dice = world_.dice;
  for (size_t burst = dice.between(1, dice.percent(20) ? 16 : 3); burst > 0; burst--)
    send(stormy_ && dice.next() % 2'000 == 0);
  for (const auto& server : servers_) {
    if (!server || server->node().master().phase() == Phase::kNone) continue;
    if (dice.percent(inputs_)) server->perform(dice.between(0, dice.percent(30) ? 1'000 : 8));
    if (!dice.percent(strays_)) continue;
    // While this burst is being run.
    world_.after(dice.between(200, 500), [weak = std::weak_ptr(server)] {
      if (auto alive = weak.lock()) alive->stray();
    });
  }
  world_.after(dice.between(1, 5'000), [this] { send_traffic(); });
}

uint64_t Scenario::send(bool poison) {
  Dice& dice = world_.dice;
  if (dice.percent(15)) flows_++;
  Label label{};
  label.flow = flows_ - dice.next() % std::min<uint64_t>(flows_, dice.percent(70) ? 8 : 64);
  label.poison = poison;
  test::End client{Ipv4::of(0xc6120101 + label.flow % 7), static_cast<uint16_t>(5000 + label.flow)};
  enter(chain::Side::kInside, client, {Ipv4::of(0xc612020a), 7000}, label,
        stormy_ && dice.percent(5) ? dice.between(1300, 1500) : 0);
  return next_number_ - 1;
}

void Scenario::enter(chain::Side side, test::End from, test::End to, Label label, size_t size) {
  label.number = next_number_++;
  Buffer payload(std::max(size, Label::kAt + sizeof label) - Label::kAt);
  store(payload.data(), label);
  world_.after(world_.weather.delay,
               [this, side, port = port_, packet = test::udp_packet(from, to, payload)] {
                 if (servers_[port]) servers_[port]->take_packet(side, packet);
               });
}

void Scenario::released(Queue queue, const Buffer& packet) {
  totals_->released++;
  world_.after(0, [this, queue, packet] {
    observer_.on_released(queue, packet);
    if (queue.from == chain::Side::kInside && world_.dice.percent(40))
      enter(chain::Side::kOutside, test::destination_of(packet), test::source_of(packet), {}, 0);
  });
}

void Scenario::suppressed(Bytes packet) {
  totals_->duplicates++;
  world_.after(0, [this, copy = Buffer(packet.begin(), packet.end())] { observer_.on_suppressed(copy); });
}

void Scenario::quarantined(Bytes packet) {
  totals_->quarantined++;
  world_.after(0, [this, copy = Buffer(packet.begin(), packet.end())] { observer_.on_quarantined(copy); });
}

void Scenario::reported(const Server& from, const chain::Event& event) {
  if (event.kind == chain::Event::Kind::kSide && event.active) port_ = from.number();
  planner_.on_event(event);
}

}  // namespace flowkeel::sim::recovery
