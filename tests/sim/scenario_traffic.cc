// The part of Scenario that plays the client, the echoing server and the switches.
#include "tests/sim/scenario.hh"

namespace flowkeel::sim {

void Scenario::send_traffic() {
  if (!traffic_) return;
  Dice& dice = world_.dice;
  for (size_t burst = dice.between(1, 3); burst > 0; burst--) {
    if (flows_ < kMostFlows && dice.percent(25)) flows_++;
    // The newest flows most often: their state is what may not be replicated yet.
    uint64_t flow =
        dice.percent(60) ? flows_ - 1 - dice.next() % std::min<uint64_t>(flows_, 2) : dice.next() % flows_;
    send(flow, dice.percent(10) ? dice.between(1300, 1500) : 0);
  }
  world_.after(dice.between(1, 3'000), [this] { send_traffic(); });
}

uint64_t Scenario::send(uint64_t flow, size_t size) {
  Label label{flow, next_number_++, {}};
  Buffer payload(std::max(size, Label::kAt + sizeof label) - Label::kAt);
  for (size_t at = 0; at < payload.size(); at++) payload[at] = Label::kAt + at + label.number;
  store(payload.data(), label);
  test::End client{Ipv4::of(0xc6120101 + flow % 7), static_cast<uint16_t>(5000 + flow)};
  enter(chain::Side::kInside, test::udp_packet(client, {Ipv4::of(0xc612020a), 7000}, payload));
  return label.number;
}

void Scenario::enter(chain::Side side, const Buffer& packet) {
  world_.after(world_.weather.delay, [this, side, packet, port = port_of_[static_cast<size_t>(side)]] {
    if (servers_[port]) servers_[port]->take_packet(side, packet);
  });
}

void Scenario::on_emitted(chain::Side side, const Buffer& packet) {
  delivered_++;
  observer_->on_packet(side == chain::Side::kOutside ? Direction::kForward : Direction::kReverse, packet);
  if (side == chain::Side::kInside) return;
  Buffer payload(packet.begin() + Label::kAt, packet.end());
  enter(side, test::udp_packet(test::destination_of(packet), test::source_of(packet), payload));
}

void Scenario::on_event(const Server& from, const chain::Event& event) {
  if (event.kind == chain::Event::Kind::kSide && event.active)
    port_of_[static_cast<size_t>(event.side)] = from.number();
  planner_->on_event(from, event);
}

}  // namespace flowkeel::sim
