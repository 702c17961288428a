// The part of Inspector that follows connections and holds their packets.
#include <flowkeel/dpi/gateway/inspector.hh>

namespace flowkeel::dpi {
namespace {

constexpr size_t kBytesPerFlow = 4096;

}  // namespace

Block token_key_of(const privacy::Keys& keys) { return load<Block>(keys.naming_key("tokens").bytes.data()); }

Inspector::Inspector(tcp::Events& events) : scratch_(64 << 10) {
  events.on(tcp::kStart, [this](tcp::Stream& stream) {
    const tcp::Connection& connection = stream.connection();
    if (!concerns(connection.key, connection.client_port == Direction::kForward)) stream.stop();
  });
  events.on(tcp::kSent, [this](tcp::Stream& stream) { on_sent(stream); });
  events.on(tcp::kNewData, [this](tcp::Stream& stream) { on_data(stream); });
  events.on(tcp::kReceived, [this](tcp::Stream& stream) { on_received(stream); });
  events.on(tcp::kEnd, [this](tcp::Stream& stream) { on_end(stream); });
  events.on(tcp::kOrphan, [this](tcp::Stream& stream) { on_orphan(stream); });
}

void Inspector::install(const Settings& settings, const privacy::Keys& keys,
                        std::shared_ptr<const Profile> profile) {
  const RuleKeys rule_keys(token_key_of(keys), profile->id);
  if (profile->check != rule_keys.check()) throw Error("the rules were encrypted with another key");
  const bool same = keys_ && keys_->check() == rule_keys.check();
  encoder_.reset();
  settings_ = settings;
  reporter.enforces = !settings.capture;
  profile_ = std::move(profile);
  keys_ = rule_keys;
  if (!cache_) cache_.emplace(keys);
  for (auto& [id, flow] : flows_) {
    choose_wants(flow);
    if (!same) flow.bits.clear();
    // What it would store has not met these rules.
    flow.alerted = flow.alerted || !same;
  }
  reconnect();
}

void Inspector::set_time(Millis steady, uint64_t microseconds) {
  now_ = steady;
  microseconds_ = microseconds;
  seconds_ = microseconds / 1'000'000;
}

bool Inspector::concerns(const FlowKey6& key, bool client_is_inside) const {
  return profile_->wants(key, kClient, client_is_inside).buffers.any() ||
         profile_->wants(key.reversed(), kServer, !client_is_inside).buffers.any() ||
         profile_->caches(key, client_is_inside);
}

void Inspector::choose_wants(Watched& flow) const {
  for (Side side : kSides) {
    Wants& wants = flow.halves[side].cursor.wants;
    wants = profile_->wants(flow.key_from(side), side, flow.port_of(side) == Direction::kForward);
    flow.analyzer->wanted[side] = wants.buffers;
  }
}

// A flow is made for a connection's first data, so that SYNs cannot push others out.
Inspector::Watched* Inspector::flow_of(tcp::Stream& stream, bool create) {
  const tcp::Connection& connection = stream.connection();
  if (auto found = flows_.find(connection.id); found != flows_.end()) return &found->second;
  bool& begun = *static_cast<bool*>(stream.context());
  if (!create || std::exchange(begun, true)) return nullptr;
  Watched& flow = flows_[connection.id];
  flow.key = connection.key;
  flow.id = connection.id;
  flow.client_port = connection.client_port;
  flow.recency = by_recency_.insert(by_recency_.end(), flow.id);
  flow.cache = cache_client(flow);
  flow.analyzer = std::make_unique<Analyzer>(flow.cache.get());
  for (Side side : kSides) {
    flow.halves[side].cursor.flow = flow.id;
    flow.halves[side].cursor.side = side;
  }
  choose_wants(flow);
  return &flow;
}

void Inspector::on_sent(tcp::Stream& stream) {
  const tcp::Segment& segment = stream.segment();
  if (Watched* flow = flow_of(stream, !segment.payload.empty()))
    return flow->halves[stream.side()].gate.note(segment);
  // A rule has dropped the flow, or its state is gone. Only a reset may end it.
  if (*static_cast<bool*>(stream.context()) && !segment.has(tcp::kRst) && !settings_.capture) stream.drop();
}

void Inspector::on_data(tcp::Stream& stream) {
  Watched* flow = flow_of(stream, false);
  if (flow == nullptr) return;
  const Side side = stream.side();
  const tcp::End& own = stream.end(side);
  Half& half = flow->halves[side];
  Analyzer& analyzer = *flow->analyzer;
  while (size_t size = stream.read(side, scratch_)) {
    if (own.cursor - size != half.fed) analyzer.skip(side, own.cursor - size - half.fed);
    half.fed = own.cursor;
    counters.inspected += size;
    if (analyzer.feed(side, {scratch_.data(), size})) continue;
    counters.unparsed++;
    if (!settings_.capture) return cut(*flow, stream, Action::kReset);
    analyzer.skip(side, 0);
  }
  transcribe(*flow);
}

void Inspector::finish(Watched& flow, Side side) {
  // A body that the connection's end has cut short is not to be stored.
  const size_t whole = flow.cache ? flow.cache->finished.size() : 0;
  flow.analyzer->finish(side);
  if (flow.cache) flow.cache->finished.resize(whole);
  transcribe(flow);
}

void Inspector::transcribe(Watched& flow) {
  for (Side side : kSides) {
    Half& half = flow.halves[side];
    std::vector<Entry>& entries = flow.analyzer->entries[side];
    if (entries.empty()) continue;
    for (Entry& entry : entries) half.transcript.add(std::move(entry));
    entries.clear();
    half.transcript.add({Entry::kJudge, Buffer::kPayload, false, half.fed});
    enqueue(flow, side);
  }
}

void Inspector::on_received(tcp::Stream& stream) {
  Watched* flow = flow_of(stream, false);
  if (flow == nullptr) return;
  const Side side = stream.side();
  Half& half = flow->halves[side];
  if (stream.end(side).finished() && half.fed == stream.end(side).fin) {
    half.fed++;
    finish(*flow, side);
  }
  if (!settings_.capture) {
    ask_cache(*flow);
    // Held ones go first.
    const bool waiting = !half.gate.empty();
    if (!waiting) release(*flow);
    half.gate.admit(stream, 2 * size_t{stream.end(side).buffer});
    if (waiting) release(*flow);
    const Side reported = stream.segment().payload.empty() ? other(side) : side;
    stream.send(other(reported), flow->halves[reported].gate.report_hole(stream, reported,
                                                                         flow->halves[other(reported)].gate));
  }
  settle(*flow);
}

void Inspector::release(Watched& flow) {
  for (Side side : kSides) {
    Half& half = flow.halves[side];
    if (side == kClient && flow.fetching) continue;
    // Bytes that have made no token are clear once those before them are.
    for (edge::Datagram& packet :
         half.gate.release(half.transcript.awaits_verdict() ? half.judged : half.fed))
      tracker_->outbox.push_back({flow.port_of(side), std::move(packet)});
  }
}

void Inspector::on_end(tcp::Stream& stream) {
  Watched* flow = flow_of(stream, false);
  if (flow == nullptr) return;
  if (stream.connection().ending == tcp::Ending::kForgotten && !settings_.capture) return erase(*flow);
  flow->ended = true;
  finish(*flow, kServer);
  settle(*flow);
}

// Nothing is known of what came before, as after the gateway's restart.
void Inspector::on_orphan(tcp::Stream& stream) {
  const tcp::Segment& segment = stream.segment();
  const bool inside = stream.port() == Direction::kForward;
  if (settings_.capture || segment.payload.empty() ||
      !(concerns(segment.key, inside) || concerns(segment.key.reversed(), !inside))) {
    return;
  }
  stream.send(kServer, edge::tcp_reset(segment.packet));
  stream.drop(Drop::kNoFlow);
}

void Inspector::cut(Watched& flow, tcp::Stream& stream, Action action) {
  for (Side side : kSides) {
    if (action == Action::kReset) stream.reset(side, flow.halves[other(side)].gate.cleared());
  }
  erase(flow);
}

// Not from an event. Looking for the connection may show it to have expired, which erases the flow.
void Inspector::stop(Watched& flow, Action action) {
  const uint64_t id = flow.id;
  tracker_->visit(FlowKey6(flow.key), id, [&](tcp::Stream& stream) { cut(flow, stream, action); });
  if (flows_.contains(id)) erase(flow);
}

// The flow may be gone afterwards.
void Inspector::settle(Watched& flow) {
  size_t size = kBytesPerFlow + flow.analyzer->memory() + (flow.cache ? flow.cache->memory() : 0);
  bool busy = flow.fetching.has_value();
  for (const Half& half : flow.halves) {
    size += half.transcript.memory() + half.gate.memory();
    busy = busy || half.transcript.awaits_verdict();
  }
  memory_ += size - std::exchange(flow.memory, size);
  by_recency_.splice(by_recency_.end(), by_recency_, flow.recency);
  if (!flow.ended || busy) return;
  release(flow);
  erase(flow);
}

void Inspector::erase(Watched& flow) {
  for (const Half& half : flow.halves) {
    if (encoder_ && half.channel == pipe_->channel()) encoder_->close(half.cursor);
  }
  memory_ -= flow.memory;
  by_recency_.erase(flow.recency);
  flows_.erase(uint64_t{flow.id});
}

size_t Inspector::held() const {
  size_t sum = 0;
  for (const auto& [id, flow] : flows_)
    sum += flow.halves[kClient].gate.memory() + flow.halves[kServer].gate.memory();
  return sum;
}

}  // namespace flowkeel::dpi
