#include <flowkeel/rollback/shard.hh>

namespace flowkeel::rollback {
namespace {

chain::Framing::Settings without_key(chain::Framing::Settings settings) {
  settings.key.reset();
  return settings;
}

}  // namespace

Shard::Loopback::Loopback(chain::Framing::Settings settings)
    : framing(without_key(std::move(settings)), *this), link(framing, {}, 0) {}

Shard::Shard(const chain::Settings& settings, const Tuning& tuning, uint8_t number, chain::Host& host)
    : Station(settings, number, host), tuning_(tuning), loopback_(settings.fabric) {}

void Shard::take_layout(Epoch epoch, const Layout* layout, Micros now) {
  to_master_ = to_logger_ = nullptr;
  if (layout == nullptr) return set_members(epoch, {}, now);
  set_members(epoch, layout->nodes, now);
  auto link_to = [&](const std::string& node) {
    return node == settings_.name ? &loopback_.link : peers_.link(node);
  };
  to_master_ = link_to(layout->master);
  to_logger_ = link_to(layout->logger);
  if (logger_since_ != layout->pairing.since) lease_until_ = 0;
  logger_since_ = layout->pairing.since;
  peers_.send_heartbeats(now);
  beat(now);
}

void Shard::from_side(Side side, const chain::Packet& packet) {
  logger_ != nullptr ? logger_->take(side, packet.bytes()) : drops_.count(Drop::kNotActive);
  host_.free_packet(packet);
}

void Shard::beat(Micros now) {
  if (logger_ == nullptr || number_ != 0) return;
  for (const auto& peer : peers_.all()) peer->link.send_control(Lease{logger_since_, now, false});
}

void Shard::on_lease(chain::Link& from, Lease lease) {
  if (lease.since != logger_since_) return;
  if (lease.granted) {
    lease_until_ = std::max(lease_until_, lease.asked_at + settings_.tuning.lease());
  } else if (&from == to_logger_) {
    from.send_control(Lease{lease.since, lease.asked_at, true});
  }
}

// Any peer's word will do, so that input is still logged while there is no master.
Micros Shard::speaks_until(Side, Micros now) const {
  if (logger_ == nullptr) return 0;
  if (peers_.all().empty()) return kNever;
  return now < lease_until_ ? lease_until_ : 0;
}

void Shard::dispatch(chain::Link& link, Type type, Reader& in, Micros) {
  bool for_logger = logger_ != nullptr && &link == to_master_;
  bool for_master = &link == to_logger_;
  switch (type) {
    case Type::kChunk:
      if (auto chunk = codec::read<Chunk>(in); in.ok()) {
        if (chunk.stream == StreamId::kOutput && for_logger) logger_->on_chunk(chunk, in.rest());
        if (chunk.stream < StreamId::kOutput && for_master) master_->on_chunk(chunk, in.rest());
      }
      break;
    case Type::kCredit:
      if (auto credit = codec::read<Credit>(in); in.ok()) {
        if (credit.stream < StreamId::kOutput && for_logger) logger_->on_credit(credit);
        if (credit.stream == StreamId::kOutput && for_master) master_->on_credit(credit);
      }
      break;
    case Type::kOffer:
      if (auto offer = codec::read<Offer>(in); in.ok() && for_master) master_->on_offer(offer);
      break;
    case Type::kLease:
      if (auto lease = codec::read<Lease>(in); in.ok()) on_lease(link, lease);
      break;
    default:
      break;
  }
}

void Shard::work(Micros now) {
  // An effect may lead back here, through a loop in the graph. The next call picks that input up.
  if (std::exchange(working_, true)) return host_.wake();
  for (const std::vector<uint8_t>& frame : std::exchange(loopback_.frames, {})) {
    Bytes messages = Bytes(frame).subspan(chain::Framing::kBefore);
    read_messages(loopback_.link, nullptr, messages.first(messages.size() - chain::Framing::kAfter), now);
  }
  bool pulse = now >= next_pulse_;
  if (pulse) next_pulse_ = now + tuning_.pulse;
  if (number_ == 0) {
    // The sides are taken with the first lease, and given up only with the role: a lapse is usually short.
    for (Side side : chain::kSides)
      set_owned(side, logger_ != nullptr && (owns(side) || speaks_until(side, now) != 0));
  }
  if (logger_ != nullptr) logger_->work(*to_master_, pulse, now);
  master_->work(to_logger_, pulse, now);
  peers_.flush();
  loopback_.link.flush();
  working_ = false;
  host_.finish(now);
  if (unfinished()) host_.wake();
}

Micros Shard::deadline(Micros now) const {
  bool has_role = to_logger_ == &loopback_.link || to_master_ == &loopback_.link;
  return has_role ? std::min(Station::deadline(now), next_pulse_) : Station::deadline(now);
}

}  // namespace flowkeel::rollback
