// The part of Inspector that stores responses at the provider, and answers from there.
#include <flowkeel/dpi/gateway/inspector.hh>

#include <fmt/format.h>

namespace flowkeel::dpi {
namespace {

constexpr size_t kStoreBacklog = 8 << 20;

}  // namespace

// What is served has met the rules that this client's responses would, since those are part of its name.
std::unique_ptr<CacheClient> Inspector::cache_client(const Watched& flow) {
  if (settings_.capture || !profile_->caches(flow.key, flow.client_port == Direction::kForward))
    return nullptr;
  const Numbers selectors = profile_->wants(flow.key_from(kServer), kServer, false).selectors;
  return std::make_unique<CacheClient>(
      *cache_, tcp::endpoint_text(flow.key.destination(), flow.key.destination_port()),
      fmt::format("{:x} {}", keys_->check(), fmt::join(selectors, " ")), seconds_);
}

void Inspector::ask_cache(Watched& flow) {
  if (!flow.cache) return;
  CacheClient& client = *flow.cache;
  const std::optional<WebCache::Name> wanted = std::exchange(client.wanted, {});
  const std::vector<Block> changed = std::exchange(client.changed, {});
  if (channel_ != Channel::kUp) return;
  for (Block resource : changed) pipe_->out.post(Type::kPurge, 0, resource);
  if (wanted && !flow.fetching && !flow.alerted) {
    flow.fetching = wanted;
    pipe_->out.post(Type::kFetch, 0, flow.id, wanted->resource, wanted->variant);
    owed_++;
  }
  if (flow.halves[kServer].transcript.awaits_verdict()) return;
  for (const WebCache::Object& object : std::exchange(client.finished, {})) {
    if (flow.alerted || !flow.bits.empty() || pipe_->out.size() > kStoreBacklog) continue;
    cache_->post_store(pipe_->out, object, seconds_);
    counters.cache_stores++;
  }
}

void Inspector::take_object(Bytes body) {
  Reader in(body);
  auto found = flows_.find(in.get<uint64_t>());
  if (found == flows_.end() || !found->second.fetching) return;
  Watched& flow = found->second;
  flow.cached = cache_->open(*flow.fetching, in.rest(), seconds_);
  if (!flow.cached) flow.fetching.reset();
  go_on(flow);
}

// Not from an event. True if the flow has gone.
bool Inspector::answer_from_cache(Watched& flow) {
  if (!flow.cached || flow.halves[kClient].transcript.awaits_verdict()) return false;
  std::string response = *std::exchange(flow.cached, {});
  flow.fetching.reset();
  const uint64_t id = flow.id;
  tracker_->visit(FlowKey6(flow.key), id, [&](tcp::Stream& stream) {
    const tcp::End& server = stream.end(kServer);
    const bool idle = server.acked == server.highest &&
                      stream.end(kClient).phase == tcp::Phase::kEstablished &&
                      server.phase == tcp::Phase::kEstablished;
    // A request that has set a flow bit may make a rule match its response.
    if (!idle || !flow.cache->may_answer() || !flow.bits.empty() ||
        response.size() > settings_.memory / 2 - std::min(responding_, settings_.memory / 2))
      return;
    responding_ += response.size();
    responders_.insert_or_assign(flow.key, Answering{flow.client_port,
                                                     {stream.connection(), flow.halves[kClient].gate,
                                                      flow.halves[kServer].gate, std::move(response), now_}});
    counters.cache_hits++;
    stream.reset(kServer, flow.halves[kClient].gate.cleared());
    erase(flow);
  });
  return !flows_.contains(id);
}

bool Inspector::intercept(Direction port, Bytes packet) {
  tcp::Segment segment;
  if (responders_.empty() || read_segment(packet, segment) != Drop::kNone) return false;
  auto found = responders_.find(segment.key);
  if (found == responders_.end() || found->second.port != port) return false;
  if (segment.has(tcp::kSyn)) {
    responders_.erase(found);
    return false;
  }
  if (segment.checksum_holds()) found->second.responder.take(segment, now_);
  return true;
}

void Inspector::flush_responders() {
  std::vector<edge::Datagram> made;
  responding_ = 0;
  for (auto each = responders_.begin(); each != responders_.end();) {
    auto& [port, responder] = each->second;
    responder.flush(now_, made);
    for (edge::Datagram& packet : made)
      tracker_->outbox.push_back({Direction(1 - index(port)), std::move(packet)});
    made.clear();
    responding_ += responder.done() ? 0 : responder.memory();
    each = responder.done() ? responders_.erase(each) : std::next(each);
  }
}

}  // namespace flowkeel::dpi
