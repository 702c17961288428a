#include <flowkeel/privacy/gateway/pin.hh>
#include <flowkeel/privacy/gateway/shared_table.hh>

namespace flowkeel::privacy {
namespace {

// In seconds. The first two are Firewall's defaults.
constexpr uint32_t kConnectionIdle = 7440, kFlowIdle = 300, kUnansweredIdle = 60;
// Linux forgets some UDP flows after 30 s, and then drops their old names as a new flow's.
constexpr int32_t kLeastMemory = 30;
constexpr uint8_t kMostUnheard = 2;

}  // namespace

FlowKey6 labels_for(const Setup& setup, const FlowKey6& key) {
  std::array<Endpoint, 2> ends;
  for (size_t side : {0, 1}) {
    Endpoint end = endpoint_of(key, side);
    Labels labels = setup.settings.rewrites.in_pool(end) ? Labels{pool_label(!end.ipv4), end.port}
                                                         : setup.labels.labels(end);
    ends[side] = {Ipv6::of(first_address(labels.address)), labels.port};
  }
  return flow_between(ends[0], ends[1]);
}

FlowKey6 names_for(const Setup& setup, const Namer& namer, const FlowKey6& key, const FlowKey6& labelled) {
  FlowKey6 names = labelled;
  for (size_t side : {0, 1}) {
    Endpoint end = endpoint_of(key, side);
    Labels labels = labels_of(endpoint_of(labelled, side));
    if (setup.settings.mode == Mode::kFlow) {
      names.addresses[side] = namer.in_flow(end, endpoint_of(key, 1 - side), labels);
    } else {
      names.addresses[side] =
          is_pool_label(labels.address) ? pool_name(namer, end) : namer.alone(end, labels);
    }
  }
  return names;
}

void Pin::call(const FlowKey6& names) {
  store(addresses_.data(), names.addresses);
  ports_ = names.ports();
}

// The rules may still let the other side begin a flow that they have ended.
bool Pin::is_begun_anew(const Sighting& sighting) const {
  const Clear& clear = sighting.clear;
  bool opens = clear.flow.kind == Flow::kTcp ? (clear.flow.tcp_flags & (tcp::kSyn | tcp::kAck)) == tcp::kSyn
                                             : !clear.is_icmp();
  return opens && sighting.direction != origin_ &&
         sighting.setup.admits(
             {turned(sighting.key, sighting.direction), sighting.direction, clear.ttl(), clear.dscp()});
}

void Pin::follow(const Sighting& sighting, std::array<bool, 2>& seen) {
  const Flow6& flow = sighting.clear.flow;
  const uint8_t handshake = flow.tcp_flags & (tcp::kSyn | tcp::kAck);
  const bool restarts = ended_ ? is_begun_anew(sighting) : handshake == tcp::kSyn && answered();
  if (generation_ == 0 || restarts) {
    bool is_reply = handshake == (tcp::kSyn | tcp::kAck) || flow.kind == Flow::kEchoReply;
    origin_ = Direction(index(sighting.direction) ^ (is_reply ? 1 : 0));
    ttl_ = sighting.clear.ttl();
    dscp_ = sighting.clear.dscp();
    sent_ = heard_ = {};
    admitted_ = closed_ = false;
  }
  if (generation_ != sighting.generation || restarts) {
    generation_ = sighting.generation;
    doubt_names();
    // The provider's firewall judges the other side of a NAT or a load balancer, which is a flow here too.
    bool judged = !sighting.setup.settings.rewrites.has_public_end(sighting.key) &&
                  (flow.kind != Flow::kOther || !sighting.clear.is_icmp());
    bool admits = judged && sighting.setup.admits({turned(sighting.key, origin_), origin_, ttl_, dscp_});
    ended_ = judged && admitted_ && !admits;
    admitted_ |= admits;
  }
  seen[index(sighting.direction)] = true;
  closed_ |= (flow.tcp_flags & (tcp::kFin | tcp::kRst)) != 0;
  bool lasting = flow.kind == Flow::kTcp && !closed_;
  expiry_ = sighting.now + (!answered() ? kUnansweredIdle : lasting ? kConnectionIdle : kFlowIdle);
}

void Pin::revise(const Sighting& sighting, const Namer& namer) {
  const bool lapsed = seconds_since(expiry_, sighting.now) > 0;
  follow(sighting, sent_);
  if (sent_at_ != sighting.now && unheard_ <= kMostUnheard) unheard_++;
  sent_at_ = sighting.now;
  if (current_) return;
  bool unanswered = unheard_ > kMostUnheard && seconds_since(heard_at_, sighting.now) > kLeastMemory;
  bool forgotten = sighting.key.protocol() != ip::kTcp && (lapsed || unanswered);
  FlowKey6 labelled = labels_for(sighting.setup, sighting.key);
  FlowKey6 named = names();
  auto alike = [&](size_t side) {
    return labels_of(endpoint_of(named, side)) == labels_of(endpoint_of(labelled, side));
  };
  const bool has_names = named.source() != Ipv6{};
  current_ = has_names && alike(0) && alike(1);
  if (current_ || (has_names && answered() && !forgotten)) return;
  call(names_for(sighting.setup, namer, sighting.key, labelled));
  current_ = true;
}

// A reply must bear the names that the request had at the provider, whichever gateway chose them.
void Pin::learn(const Sighting& sighting, const FlowKey6& names) {
  follow(sighting, heard_);
  heard_at_ = sighting.now;
  unheard_ = 0;
  if (is_called(names)) return;
  call(names);
  doubt_names();
}

}  // namespace flowkeel::privacy
