// The part of Inspector that talks to the detector.
#include <flowkeel/dpi/gateway/inspector.hh>

namespace flowkeel::dpi {
namespace {

// Tokens are made only as fast as the channel takes them, so that flows take turns on it.
constexpr size_t kTokenBacklog = 768 << 10;
constexpr Millis kRetryAfterRefusal = 500;

}  // namespace

void Inspector::reconnect() {
  encoder_.reset();
  const Be16 port = Be16::of(kChannelPort);
  pipe_.emplace(FlowKey6::of(settings_.address, port, settings_.detector, port, ip::kUdp), random_seed() | 1,
                settings_.mtu);
  encoder_.emplace(profile_->format, *keys_, random_block(), pipe_->out);
  if (channel_ == Channel::kUp) channel_ = Channel::kConnecting;
  refused_at_.reset();
  owed_ = 1;
  for (auto& [id, flow] : flows_) {
    flow.fetching.reset();
    flow.cached.reset();
    release(flow);
    for (Side side : kSides) enqueue(flow, side);
  }
}

void Inspector::enqueue(Watched& flow, Side side) {
  Half& half = flow.halves[side];
  if (half.transcript.awaits_verdict() && !std::exchange(half.queued, true))
    queue_.emplace_back(flow.id, side);
}

void Inspector::pump() {
  while (channel_ == Channel::kUp && !queue_.empty() && pipe_->out.size() < kTokenBacklog) {
    const auto [id, side] = queue_.front();
    queue_.pop_front();
    auto found = flows_.find(id);
    if (found == flows_.end()) continue;
    Watched& flow = found->second;
    Half& half = flow.halves[side];
    half.queued = false;
    if (std::exchange(half.channel, pipe_->channel()) != pipe_->channel())
      owed_ += half.transcript.begin(*encoder_, half.cursor, flow.bits) ? 1 : 0;
    owed_ += half.transcript.has_unsent() ? 1 : 0;
    half.transcript.send_some(*encoder_, half.cursor);
    if (half.transcript.has_unsent()) enqueue(flow, side);
  }
  // Flows that have gone leave their places behind, which matters while nothing is taken.
  if (queue_.size() > 4 * flows_.size() + 64)
    std::erase_if(queue_, [&](const auto& place) { return !flows_.contains(place.first); });
  counters.tokens += std::exchange(encoder_->tokens, 0);
}

void Inspector::flush() {
  for (; memory_ > settings_.memory && !flows_.empty(); counters.evictions++)
    stop(flows_.at(by_recency_.front()), settings_.capture ? Action::kDrop : Action::kReset);
  if (refused_at_ && now_ - *refused_at_ > kRetryAfterRefusal) reconnect();
  pump();
  pipe_->flush(now_, owed_ != 0, datagrams);
  counters.channel_bytes += std::exchange(pipe_->sent_bytes, 0);
  flush_responders();
}

Drop Inspector::take_channel(Bytes packet) {
  const std::optional<Pipe::Arrival> arrival = Pipe::read(packet);
  if (!arrival || arrival->key.source() != settings_.detector) return Drop::kMalformed;
  const Pipe::Header& header = arrival->header;
  if (header.channel != pipe_->channel() || refused_at_) return Drop::kStale;
  const bool forgotten = (header.flags & Pipe::Header::kUnknown) != 0 ||
                         (pipe_->instance != 0 && pipe_->instance != header.instance);
  if (forgotten && channel_ == Channel::kUp) {
    reconnect();
    return Drop::kNone;
  }
  pipe_->instance = header.instance;
  pipe_->take(header, arrival->bytes, now_);
  if (!forgotten && pipe_->in.take_messages([&](Type type, Bytes body) { return take_message(type, body); }))
    return Drop::kNone;
  if (channel_ == Channel::kUp) channel_ = Channel::kConnecting;
  refused_at_ = now_;
  return Drop::kMalformed;
}

bool Inspector::take_message(Type type, Bytes body) {
  if (owed_-- == 0 || (type == Type::kWelcome) == (channel_ == Channel::kUp)) return false;
  if (type == Type::kWelcome) {
    channel_ = Reader(body).get<uint8_t>() != 0 ? Channel::kUp : Channel::kRefused;
    channel_ == Channel::kUp ? void(counters.channels++) : void(refused_at_ = now_);
  } else if (type == Type::kObject) {
    take_object(body);
  } else {
    const std::optional<Verdict> verdict = type == Type::kVerdict ? read_verdict(body) : std::nullopt;
    if (verdict) take_verdict(*verdict);
    return verdict.has_value();
  }
  return true;
}

void Inspector::take_verdict(const Verdict& verdict) {
  auto found = flows_.find(verdict.flow);
  if (found == flows_.end()) return;
  Watched& flow = found->second;
  Half& half = flow.halves[verdict.side];
  if (verdict.echo != half.cursor.echo || half.channel != pipe_->channel()) return;
  if (!verdict.known) {
    half.channel = 0;
    return enqueue(flow, verdict.side);
  }
  const std::optional<uint64_t> position = half.transcript.take_verdict(profile_->format.window);
  if (!position) return;
  flow.bits = verdict.bits;
  flow.alerted = flow.alerted || !verdict.alerts.empty();
  const Action action =
      reporter.report(verdict, flow.key_from(verdict.side), profile_->descriptions, microseconds_);
  if (action != Action::kAlert) {
    counters.blocked++;
    return stop(flow, action);
  }
  half.judged = *position;
  go_on(flow);
}

void Inspector::go_on(Watched& flow) {
  if (answer_from_cache(flow)) return;
  ask_cache(flow);
  release(flow);
  settle(flow);
}

}  // namespace flowkeel::dpi
