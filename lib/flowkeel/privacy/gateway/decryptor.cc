#include <flowkeel/firewall/rejection.hh>
#include <flowkeel/net/rewrite6.hh>
#include <flowkeel/privacy/gateway/decryptor.hh>

namespace flowkeel::privacy {
namespace {

void rewrite_clear(const Clear& clear, const FlowKey6& to) {
  if (!clear.ipv4()) return rewrite(clear.bytes.data(), clear.flow, to);
  const Flow6& flow = clear.flow;
  rewrite(clear.bytes.data(), Flow{{}, narrowed(flow.key), flow.kind, 0, false, flow.transport},
          narrowed(to));
}

// Checksums of other protocols may cover the addresses.
bool can_be_rewritten(const Clear& clear) {
  uint8_t protocol = clear.flow.key.protocol();
  return clear.flow.kind != Flow::kOther &&
         (protocol == ip::kTcp || protocol == ip::kUdp || protocol == clear.protocol);
}

void remove_fragment_header(edge::Datagram& datagram) {
  ip6::Layers layers;
  if (!is_ipv6(datagram) || ip6::walk(datagram, layers) != Drop::kNone || layers.fragment == 0) return;
  auto header = datagram.begin() + layers.fragment;
  datagram[layers.before_fragment] = *header;
  datagram.erase(header, header + ip6::kFragmentSize);
  store(&datagram[ip6::kPayloadLength], Be16::of(datagram.size() - ip6::kSize));
}

bool is_unsealed_icmp(Bytes packet) {
  return packet.size() >= ip6::kSize + icmp::kSize && is_ipv6(packet) &&
         packet[ip6::kNextHeader] == ip6::kIcmp && icmp6::is_error(packet[ip6::kSize]);
}

}  // namespace

Decryptor::Decryptor(Gateway& gateway) : Half(gateway) { adopt_setup(); }

void Decryptor::adopt_setup() {
  // A master key may have gone. The ledger still has the windows.
  openers_.clear();
  last_ = nullptr;
  resolver_.reset();
  if (!settings().rewrites.empty()) resolver_.emplace(gateway_, settings().rewrites, namer_);
}

// Nothing is kept for a context until a packet of it has proved genuine.
Drop Decryptor::open_in_new_context(const Sealed& sealed, std::span<uint8_t>& text) {
  const ContextId id = sealed.context();
  if (!setup().keys.has(id.master)) return Drop::kUnknownKey;
  // A restart loses the windows, but this gateway's own packets can be told by their age.
  bool own = settings().gateway != 0 && id.gateway.value() == settings().gateway;
  if (own && !settings().capture && seconds_since(gateway_.started, id.born()) < 0) return Drop::kStale;
  auto gcm = std::make_unique<Gcm>(setup().keys.context_key(id.master, id.bytes()));
  text = open_packet(sealed, *gcm);
  if (text.empty()) return Drop::kBadTag;
  std::optional<uint32_t> now = settings().capture ? std::nullopt : std::optional(time_.seconds);
  std::shared_ptr<ReplayWindow> window = gateway_.ledger.enter(id, now);
  if (!window) return Drop::kTableFull;
  if (now) std::erase_if(openers_, [&](const auto& entry) { return !entry.first.fresh(*now); });
  last_ = &(openers_[id] = {id, std::move(gcm), std::move(window)});
  return Drop::kNone;
}

inline Drop Decryptor::open(const Sealed& sealed, Job& job) {
  const ContextId id = sealed.context();
  if ((id.form | 1) != form_of(Direction::kReverse)) [[unlikely]]
    return Drop::kUnsupported;
  if (!id.fresh(time_.seconds) && !settings().capture) [[unlikely]]
    return Drop::kStale;
  if (last_ == nullptr || last_->id != id) [[unlikely]] {
    auto at = openers_.find(id);
    last_ = at == openers_.end() ? nullptr : &at->second;
  }
  std::span<uint8_t> text;
  if (last_ == nullptr) [[unlikely]] {
    if (Drop drop = open_in_new_context(sealed, text); drop != Drop::kNone) return drop;
  } else if (text = open_packet(sealed, *last_->gcm); text.empty()) [[unlikely]] {
    return Drop::kBadTag;
  }
  job.window = last_->window.get();
  job.counter = sealed.counter();
  job.direction = Direction(id.form & 1);
  job.largest_fragment = edge::is_fragment(text) ? take_fragment_size(text) : 0;
  bool sound = read_clear(text, job.clear) == Drop::kNone && job.clear.carried == sealed.carried;
  return sound ? Drop::kNone : Drop::kAltered;
}

// An error goes to the sender of the packet that it quotes. It comes from that one's destination, or from a router.
bool Decryptor::addressed_as_named(const uint8_t* header, const Job& job) const {
  const FlowKey6 names = turned(job.names, job.direction);
  const auto source = load<Ipv6>(header + ip6::kSource);
  if (load<Ipv6>(header + ip6::kDestination) != names.destination()) return false;
  return source == names.source() ||
         source ==
             namer_.in_flow(job.clear.sender(), endpoint_of(job.clear.flow.key, 1), {label_of(source), {}});
}

inline Drop Decryptor::prepare(const Parcel& parcel, Job& job) {
  Sealed sealed;
  if (Drop drop = read_sealed(parcel.bytes, sealed); drop != Drop::kNone) [[unlikely]]
    return drop;
  if (Drop drop = open(sealed, job); drop != Drop::kNone) [[unlikely]]
    return drop;
  const Clear& clear = job.clear;
  const FlowKey6 names = names_in(sealed.bytes.data(), sealed.transport, clear);
  if (!disguises(sealed.transport, clear, names)) [[unlikely]]
    return Drop::kAltered;
  FlowKey6 key = clear.flow.key;
  job.rewritten = false;
  if (resolver_) {
    std::optional<FlowKey6> resolved = resolver_->resolve(key, names, job.direction);
    if (!resolved) return Drop::kAltered;
    job.rewritten = *resolved != key;
    if (job.rewritten && !can_be_rewritten(clear)) return Drop::kUnsupported;
    const Direction sealed_direction = job.direction;
    // A NAT turns round what is sent to its own addresses (RFC 4787, REQ-9).
    if (resolved->destination() != key.destination() && settings().rewrites.in_pool(endpoint_of(key, 1)))
      job.direction = Direction::kReverse;
    job.rewritten_twice = job.direction == sealed_direction && clear.flow.kind != Flow::kIcmpError &&
                          endpoint_of(*resolved, 0) != endpoint_of(key, 0) &&
                          endpoint_of(*resolved, 1) != endpoint_of(key, 1);
    key = *resolved;
  }
  if (directed_ && job.direction != parcel.direction) [[unlikely]]
    return Drop::kReflected;
  job.key = turned(key, job.direction);
  job.names = turned(names, job.direction);
  job.hash = gateway_.pins.hash(job.key);
  gateway_.pins.prefetch_head(job.hash);
  bool misaddressed = clear.flow.kind == Flow::kIcmpError && !addressed_as_named(sealed.bytes.data(), job);
  return misaddressed ? Drop::kAltered : Drop::kNone;
}

// A firewall that stands between the two judges the source as it was and the destination as it is.
bool Decryptor::ended_in_between(const Job& job) {
  const FlowKey6 key =
      turned(flow_between(endpoint_of(job.clear.flow.key, 0), endpoint_of(turned(job.key, job.direction), 1)),
             job.direction);
  SharedTable<Pin>::Place place(gateway_.pins, key, gateway_.pins.hash(key));
  Pin& pin = place.value != nullptr ? *place.value : place.insert(time_.seconds);
  pin.overhear(sighting(job.clear, key, job.direction));
  return pin.ended();
}

// Linux gives one pool port to connections whose far ends differ in name. After an update, two names can stand for one
// endpoint, and the later connection then takes a port nearby.
void Decryptor::avoid_collision(Job& job) {
  constexpr uint32_t kLowest = 1024, kPorts = 65536 - kLowest, kTries = 8, kStride = 7919;
  Endpoint own = endpoint_of(job.key, 0);
  const uint32_t given = own.port.value();
  bool ported = own.protocol == ip::kTcp || own.protocol == ip::kUdp;
  if (!ported || given < kLowest || !settings().rewrites.in_pool(own)) return;
  std::optional<FlowKey6> choice;
  for (uint32_t tried = 0; tried < kTries; tried++) {
    own.port = Be16::of(kLowest + (given - kLowest + tried * kStride) % kPorts);
    const FlowKey6 key = flow_between(own, endpoint_of(job.key, 1));
    SharedTable<Pin>::Place place(gateway_.pins, key, gateway_.pins.hash(key));
    if (place.value != nullptr && place.value->is_called(job.names)) {
      choice = key;
      break;
    }
    if (!choice && (place.value == nullptr || !place.value->holds_port(time_.seconds))) choice = key;
  }
  job.key = choice.value_or(job.key);
  job.hash = gateway_.pins.hash(job.key);
}

inline Drop Decryptor::finish(Job& job) {
  if (job.rewritten && setup().version > 1 && job.direction == Direction::kForward) avoid_collision(job);
  {
    SharedTable<Pin>::Place place(gateway_.pins, job.key, job.hash);
    bool known = resolver_ || (place.value != nullptr && place.value->is_called(job.names));
    if (!known && !same_addresses(names_for(setup(), namer_, job.key, job.names), job.names)) [[unlikely]]
      return Drop::kAltered;
    // Last, so that an altered copy does not use up the number of the genuine packet.
    if (!job.window->admit(job.counter, gateway_.threaded)) [[unlikely]]
      return Drop::kReplayed;
    if (job.clear.flow.kind != Flow::kIcmpError) [[likely]] {
      Pin& pin = place.value != nullptr ? *place.value : place.insert(time_.seconds);
      pin.hear(sighting(job.clear, job.key, job.direction), job.names);
      if (pin.ended()) [[unlikely]]
        return Drop::kPolicy;
    }
  }
  if (!job.rewritten) return Drop::kNone;
  if (job.rewritten_twice && ended_in_between(job)) return Drop::kPolicy;
  rewrite_clear(job.clear, turned(job.key, job.direction));
  return Drop::kNone;
}

void Decryptor::deliver_datagram(const Job& job, size_t place) {
  edge::Datagram datagram(job.clear.bytes.begin(), job.clear.bytes.end());
  bool cut = job.largest_fragment != 0 && !settings().capture;
  if (job.largest_fragment != 0 && !cut) remove_fragment_header(datagram);
  beget(place, job.direction, std::move(datagram), cut ? job.largest_fragment : SIZE_MAX);
}

// The provider cannot seal, so it quotes the packet that it rejects. The quote's own seal vouches for it.
Drop Decryptor::carry_out_rejection(std::span<uint8_t> error, size_t place) {
  constexpr uint8_t kProhibited = 1;
  std::span<uint8_t> message = error.subspan(ip6::kSize);
  Sealed sealed;
  Job job;
  if (message[0] != icmp6::kUnreachable || message[1] != kProhibited ||
      read_sealed(message.subspan(icmp::kSize), sealed) != Drop::kNone) {
    return Drop::kProviderError;
  }
  if (Drop drop = open(sealed, job); drop != Drop::kNone) return drop;
  if (!job.window->admit(job.counter, gateway_.threaded)) return Drop::kReplayed;

  const Clear& clear = job.clear;
  Opening packet{clear.flow.key, job.direction, clear.ttl(), clear.dscp()};
  uint16_t detail = clear.is_icmp() ? load<Be16>(clear.transport()).value() : clear.flow.tcp_flags;
  answer(place, job.direction,
         firewall::rejection_of(clear.bytes, clear.protocol, setup().rejection(packet, detail)));
  return Drop::kRejected;
}

void Decryptor::process_uncommon(Parcel parcel, size_t place) {
  if (is_unsealed_icmp(parcel.bytes)) return drops.count(carry_out_rejection(parcel.bytes, place));
  auto whole = gateway_.sealed_fragments.add(parcel.bytes, parcel.direction, time_);
  if (!whole) return;
  remove_fragment_header(whole->bytes);
  Job job;
  Drop drop = prepare({whole->bytes, parcel.direction}, job);
  if (drop == Drop::kNone) drop = finish(job);
  if (drop != Drop::kNone) return drops.count(drop);
  deliver_datagram(job, place);
}

void Decryptor::process(std::span<Parcel> batch, Time time, bool directed) {
  if (begin(time)) [[unlikely]]
    adopt_setup();
  directed_ = directed;
  uint32_t uncommon = 0;  // a bit for each
  for (size_t i = 0; i < batch.size(); i++) {
    Drop drop = prepare(batch[i], jobs_[i]);
    if (drop == Drop::kNone) [[likely]]
      continue;
    Bytes bytes = batch[i].bytes;
    if (drop == Drop::kNotSealed &&
        (is_unsealed_icmp(bytes) || (is_ipv6(bytes) && edge::is_fragment(bytes)))) {
      uncommon |= 1U << i;
    } else {
      consume(batch[i], drop);
    }
  }
  for (size_t i = 0; i < batch.size(); i++) gateway_.pins.prefetch_entry(jobs_[i].hash);
  for (size_t i = 0; i < batch.size(); i++) {
    Parcel& parcel = batch[i];
    Job& job = jobs_[i];
    if ((uncommon >> i & 1) != 0) [[unlikely]] {
      process_uncommon(parcel, i);
      consume(parcel, Drop::kNone);
    } else if (parcel.bytes.empty()) [[unlikely]] {
      continue;
    } else if (Drop drop = finish(job); drop != Drop::kNone || job.largest_fragment != 0) [[unlikely]] {
      if (drop == Drop::kNone) deliver_datagram(job, i);
      consume(parcel, drop);
    } else {
      parcel = {job.clear.bytes, job.direction};
    }
  }
}

}  // namespace flowkeel::privacy
