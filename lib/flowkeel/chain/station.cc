#include <flowkeel/chain/station.hh>

namespace flowkeel::chain {
namespace {

Framing::Settings for_shard(Framing::Settings fabric, uint8_t shard) {
  fabric.shard = shard;
  return fabric;
}

}  // namespace

Station::Station(const Settings& settings, uint8_t number, Host& host)
    : settings_(settings),
      number_(number),
      host_(host),
      framing_(for_shard(settings.fabric, number), host),
      peers_(framing_, settings.tuning) {}

void Station::set_members(Epoch epoch, const std::vector<Layout::Node>& nodes, Micros now) {
  framing_.epoch = epoch;
  admitted_ = !nodes.empty();
  peers_.update(nodes, now);
}

void Station::set_owned(Side side, bool owned) {
  if (std::exchange(owns_[static_cast<size_t>(side)], owned) == owned) return;
  Event change(Event::Kind::kSide, epoch());
  change.side = side;
  change.active = owned;
  host_.report(change);
}

void Station::from_fabric(Bytes bytes, Micros now) {
  std::optional<Frame> frame = framing_.open(bytes);
  if (!frame) return;
  Peer* peer = peers_.find(frame->header.from);
  if (peer == nullptr) return answer_stranger(*frame, now);

  if (!frame->messages.empty() && frame->messages[0] == static_cast<uint8_t>(Type::kEvicted)) {
    evicted_in_ = std::max(evicted_in_, frame->header.epoch);
    host_.wake_node();
    return;
  }
  if (!peer->link.accept(frame->header.sequence)) {
    framing_.counters.replayed++;
    return;
  }
  peers_.heard(*peer, *frame, now);
  read_messages(peer->link, peer, frame->messages, now);
}

void Station::read_messages(Link& link, Peer* peer, Bytes bytes, Micros now) {
  for (Reader messages(bytes); !messages.empty();) {
    auto type = messages.get<Type>();
    Reader body(messages.take(messages.get<uint16_t>()));
    if (messages.ok() && type != Type::kHeartbeat) {
      dispatch(link, type, body, now);
    } else if (auto heartbeat = codec::read<Heartbeat>(body); body.ok() && peer != nullptr) {
      peers_.on_heartbeat(*peer, heartbeat);
    }
    if (!body.ok()) framing_.counters.malformed++;
  }
}

void Station::answer_stranger(const Frame& frame, Micros now) {
  framing_.counters.foreign++;
  if (!admitted_ || frame.header.epoch >= epoch() || !settings_.tuning.safeguards.epochs) return;
  if (now - answered_stranger_at_ < settings_.tuning.heartbeat() / 4) return;
  answered_stranger_at_ = now;
  Link link(framing_, {"", frame.header.from, frame.sender}, now);
  link.send(Evicted{});
  link.flush();
}

bool Station::beat_if_due(Micros now) {
  if (now < next_beat_) return false;
  next_beat_ = now + settings_.tuning.heartbeat();
  peers_.send_heartbeats(now);
  beat(now);
  return true;
}

void Station::tick(Micros now) {
  beat_if_due(now);
  if (peers_.detect(now)) report_silent();
  work(now);
}

Micros Station::deadline(Micros) const { return std::min(next_beat_, peers_.deadline()); }

void Station::report_silent() {
  Event suspect(Event::Kind::kSuspect, epoch());
  for (const auto& peer : peers_.all()) {
    (peer->silent ? suspect.silent : suspect.heard).push_back(peer->link.peer().name);
  }
  host_.report(suspect);
}

}  // namespace flowkeel::chain
