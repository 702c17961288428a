#include <flowkeel/balancer/prober.hh>

namespace flowkeel::balancer {
namespace {

// Ticks further apart than this show that the node itself stood still.
constexpr Millis kStall = 3 * Prober::kTick;
constexpr size_t kTcpWindow = 14;

uint8_t probe_protocol(const Check& check) {
  if (check.kind == Check::Kind::kIcmp) return is_mapped(check.source) ? ip::kIcmp : ip6::kIcmp;
  return check.kind == Check::Kind::kTcp ? ip::kTcp : ip::kUdp;
}

// Returns where the checksum belongs.
size_t write_probe(edge::Datagram& message, const FlowKey6& key, const Check& check, uint32_t nonce) {
  if (check.kind == Check::Kind::kIcmp) {
    message.resize(icmp::kSize + sizeof nonce);
    message[0] = key.protocol() == ip::kIcmp ? icmp::kEcho : icmp6::kEcho;
    store(&message[icmp::kIdentifier], key.source_port());
    store_be32(&message[icmp::kSize], nonce);
    return icmp::kChecksum;
  }
  message.resize(check.kind == Check::Kind::kTcp ? tcp::kSize : udp::kSize + check.request.size());
  store(message.data(), key.ports());
  if (check.kind == Check::Kind::kUdp) {
    store(&message[udp::kLength], Be16::of(message.size()));
    std::ranges::copy(check.request, &message[udp::kSize]);
    return udp::kChecksum;
  }
  store_be32(&message[tcp::kSequence], nonce);
  message[tcp::kOffset] = tcp::kSize / 4 << 4;
  message[tcp::kFlags] = tcp::kSyn;
  store(&message[kTcpWindow], Be16::of(65535));
  return tcp::kChecksum;
}

edge::Datagram probe_packet(const FlowKey6& key, const Check& check, uint32_t nonce) {
  edge::Datagram message;
  size_t field = write_probe(message, key, check, nonce);
  uint8_t protocol = key.protocol();
  bool four = is_mapped(key.source());
  size_t header = four ? ip::kSize : ip6::kSize;
  edge::Datagram packet(header + message.size());
  if (four) {
    ip::write_header(packet.data(), packet.size(), protocol, unmapped<Ipv4>(key.source()),
                     unmapped<Ipv4>(key.destination()));
  } else {
    ip6::write_header(packet.data(), packet.size(), protocol, key.source(), key.destination());
  }
  // What mapping adds to an address sums to zero, so one pseudo-header serves both versions.
  uint64_t sum = sum_words(message);
  if (protocol != ip::kIcmp) {
    sum += sum_words({reinterpret_cast<const uint8_t*>(&key.addresses), sizeof key.addresses}) +
           Be16::of(message.size()).raw + Be16::of(protocol).raw;
  }
  uint16_t folded = ~fold(sum);
  store<uint16_t>(&message[field], folded == 0 && protocol == ip::kUdp ? 0xffff : folded);
  std::ranges::copy(message, &packet[header]);
  return packet;
}

// kNone if the packet has a reply's addresses and ports, and yet is none.
Prober::Result result_of(Flow::Kind kind, Bytes transport, uint32_t nonce) {
  using Result = Prober::Result;
  if (kind == Flow::kIcmpError) return Result::kUnreachable;
  if (kind == Flow::kUdp) return Result::kOk;
  if (kind == Flow::kEchoReply) {
    bool echoed =
        transport.size() >= icmp::kSize + sizeof nonce && load_be32(&transport[icmp::kSize]) == nonce;
    return echoed ? Result::kOk : Result::kNone;
  }
  if (kind != Flow::kTcp) return Result::kNone;
  uint8_t flags = transport[tcp::kFlags];
  if ((flags & tcp::kAck) == 0 || load_be32(&transport[tcp::kAcknowledgment]) != nonce + 1)
    return Result::kNone;
  if ((flags & tcp::kRst) != 0) return Result::kRefused;
  return (flags & tcp::kSyn) != 0 ? Result::kOk : Result::kNone;
}

}  // namespace

const char* name(Prober::Result result) {
  constexpr const char* kNames[] = {"-", "ok", "timeout", "refused", "unreachable"};
  return kNames[static_cast<size_t>(result)];
}

void Prober::set_plan(std::shared_ptr<const Plan> plan) {
  std::lock_guard lock(mutex_);
  std::vector<Target> before = std::exchange(targets_, {});
  auto known = std::exchange(by_member_, {});
  by_reply_.clear();
  for (const Service& service : plan->services()) {
    if (service.check.kind == Check::Kind::kNone) continue;
    for (const Backend& backend : service.backends) {
      Target target{service.member(backend.endpoint)};
      if (auto old = known.find(target.member);
          old != known.end() && *before[old->second].check == service.check)
        target = before[old->second];
      target.check = &service.check;
      by_member_[target.member] = targets_.size();
      if (target.sent) by_reply_[target.reply] = targets_.size();
      targets_.push_back(target);
    }
  }
  plan_ = std::move(plan);
  version_++;
}

std::shared_ptr<const Plan> Prober::plan() const {
  std::lock_guard lock(mutex_);
  return plan_;
}

void Prober::forget() {
  std::lock_guard lock(mutex_);
  if (!std::exchange(ticked_, std::nullopt)) return;
  for (Target& target : targets_) target = {target.member, target.check};
  by_reply_.clear();
  version_++;
}

std::vector<edge::Datagram> Prober::tick(Millis now) {
  std::lock_guard lock(mutex_);
  Millis gap = now - std::exchange(ticked_, now).value_or(now);
  std::vector<edge::Datagram> probes;
  for (size_t i = 0, first = next_; i < targets_.size(); i++) {
    size_t number = (first + i) % targets_.size();
    Target& target = targets_[number];
    // A reply may be waiting in this node's own queues.
    if (target.waiting && gap > kStall) *target.sent += gap - kTick;
    if (target.waiting && now - *target.sent >= target.check->timeout) note(target, Result::kTimeout);
    if (probes.size() == kProbesPerTick || (target.sent && now - *target.sent < target.check->interval))
      continue;
    probes.push_back(probe(target, now));
    next_ = number + 1;
  }
  return probes;
}

edge::Datagram Prober::probe(Target& target, Millis now) {
  if (target.sent) by_reply_.erase(target.reply);
  FlowKey6 key = free_key(target);
  target.sent = now;
  target.waiting = true;
  target.reply = key.reversed();
  target.nonce = hash_key(ports_tried_, seed_);
  by_reply_[target.reply] = &target - targets_.data();
  return probe_packet(key, *target.check, target.nonce);
}

// Ports are taken in turn, so that firewalls on the way have long forgotten one when it comes round again.
FlowKey6 Prober::free_key(const Target& target) {
  const Check& check = *target.check;
  Be16 to = check.port == Be16{} ? target.member.destination_port() : check.port;
  if (check.kind == Check::Kind::kIcmp) to = {};
  FlowKey6 key;
  for (uint32_t tries = 0; tries < kPorts.size(); tries++) {
    auto from = Be16::of(kPorts.low + (seed_ + ports_tried_++) % kPorts.size());
    key = FlowKey6::of(check.source, from, target.member.destination(), to, probe_protocol(check));
    if (first_shard_(key) && !by_reply_.contains(key.reversed())) break;
  }
  return key;
}

bool Prober::take_reply(const FlowKey6& key, Flow::Kind kind, Bytes transport) {
  std::lock_guard lock(mutex_);
  auto found = by_reply_.find(key);
  if (found == by_reply_.end()) return false;
  Target& target = targets_[found->second];
  Result result = result_of(kind, transport, target.nonce);
  if (result != Result::kNone && target.waiting) note(target, result);
  return result != Result::kNone;
}

void Prober::note(Target& target, Result result) {
  bool passed = result == Result::kOk;
  unsigned needed = passed ? target.check->rise : target.check->fall;
  target.run = passed == (target.last == Result::kOk) ? std::min(target.run + 1, needed) : 1;
  target.last = result;
  target.waiting = false;
  Verdict verdict = passed ? Verdict::kUp : Verdict::kDown;
  if (target.run == needed && std::exchange(target.verdict, verdict) != verdict) version_++;
}

Prober::Verdict Prober::verdict(const MemberKey& member) const {
  std::lock_guard lock(mutex_);
  auto found = by_member_.find(member);
  return found == by_member_.end() ? Verdict::kUp : targets_[found->second].verdict;
}

std::vector<MemberKey> Prober::down() const {
  std::lock_guard lock(mutex_);
  std::vector<MemberKey> members;
  for (const Target& target : targets_) {
    if (target.verdict == Verdict::kDown) members.push_back(target.member);
  }
  return members;
}

Prober::Result Prober::last_result(const MemberKey& member) const {
  std::lock_guard lock(mutex_);
  auto found = by_member_.find(member);
  return found == by_member_.end() ? Result::kNone : targets_[found->second].last;
}

}  // namespace flowkeel::balancer
