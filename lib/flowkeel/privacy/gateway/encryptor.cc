#include <flowkeel/privacy/gateway/encryptor.hh>

namespace flowkeel::privacy {

Encryptor::Encryptor(Gateway& gateway) : Half(gateway), identification_(random_seed()) {}

inline Drop Encryptor::prepare(std::span<uint8_t> packet, Job& job) {
  if (Drop drop = read_clear(packet, job.clear); drop != Drop::kNone) [[unlikely]]
    return drop;
  job.key = turned(job.clear.flow.key, job.direction);
  job.hash = gateway_.pins.hash(job.key);
  gateway_.pins.prefetch_head(job.hash);
  return settings().checksums && !checksums_hold(job.clear) ? Drop::kBadChecksum : Drop::kNone;
}

void Encryptor::remember_alias(const Job& job, const FlowKey6& names) {
  constexpr uint32_t kLongestMapping = 7440;
  FlowKey6 key = Alias::key_of(endpoint_of(names, 0));
  SharedTable<Alias>::Place place(*gateway_.aliases, key, gateway_.aliases->hash(key));
  Alias& alias = place.value != nullptr ? *place.value : place.insert(time_.seconds);
  alias = {endpoint_of(job.key, 0), time_.seconds + kLongestMapping};
}

// False if a rule update has ended the flow.
inline bool Encryptor::name(const Job& job, FlowKey6& names) {
  SharedTable<Pin>::Place place(gateway_.pins, job.key, job.hash);
  Pin& pin = place.value != nullptr ? *place.value : place.insert(time_.seconds);
  const bool may_need_alias = !job.clear.ipv4() && !settings().rewrites.pool.empty();
  const FlowKey6 before = may_need_alias && pin.sent_at(time_.seconds) ? pin.names() : FlowKey6{};
  pin.send(sighting(job.clear, job.key, job.direction), namer_);
  if (may_need_alias && !pin.is_called(before)) remember_alias(job, pin.names());
  names = turned(pin.names(), job.direction);
  return !pin.ended();
}

// An error borrows the names of its flow, and leaves the flow as it is.
FlowKey6 Encryptor::name_error(const Job& job, Ipv6& sender) {
  const FlowKey6& key = job.clear.flow.key;
  FlowKey6 names;
  if (SharedTable<Pin>::Place place(gateway_.pins, job.key, job.hash); place.value != nullptr) {
    names = turned(place.value->names(), job.direction);
  } else {
    names = names_for(setup(), namer_, key, labels_for(setup(), key));
  }
  Endpoint from = job.clear.sender();
  sender = from.address == key.source()
               ? names.source()
               : namer_.in_flow(from, endpoint_of(key, 1), setup().labels.labels(from));
  return names;
}

// A sender that forbids fragments is told what fits. IPv6 cannot be told less than 1280 bytes.
bool Encryptor::refuses_size(const Job& job, size_t sealed_size) {
  const Clear& clear = job.clear;
  size_t fits = settings().mtu - kMostOverhead;
  if (!clear.ipv4()) fits = std::max(fits, ip6::kLeastMtu);
  if (sealed_size + ip6::kFragmentSize > UINT16_MAX) return true;
  if (settings().capture || clear.bytes.size() <= fits || edge::may_fragment(clear.bytes)) return false;
  const Ipv6& to = clear.flow.key.destination();
  edge::Datagram error = clear.ipv4() ? edge::icmp_error(clear.bytes, narrowed(to), icmp::kUnreachable,
                                                         icmp::kFragmentationNeeded, fits)
                                      : edge::icmp_error(clear.bytes, to, icmp6::kTooBig, 0, fits);
  if (error.empty()) return false;
  answer(job.place, job.direction, std::move(error));
  return true;
}

std::span<uint8_t> Encryptor::finish(const Job& job) {
  const Clear& clear = job.clear;
  FlowKey6 names;
  Ipv6 sender;
  if (clear.flow.kind == Flow::kIcmpError) [[unlikely]] {
    names = name_error(job, sender);
  } else if (name(job, names)) [[likely]] {
    sender = names.source();
  } else {
    drops.count(Drop::kPolicy);
    return {};
  }
  if ((clear.flow.tcp_flags & tcp::kSyn) != 0 && !settings().capture) [[unlikely]]
    clamp_mss(clear, settings().mtu - kMostOverhead);
  OuterTransport outer;
  disguise(clear, names, outer);
  const size_t size = clear.bytes.size() + overhead_of(clear, outer);
  if (size > settings().mtu && refuses_size(job, size)) [[unlikely]] {
    drops.count(Drop::kTooBig);
    return {};
  }
  if (job.largest_fragment != 0) [[unlikely]]
    note_fragment_size(clear.bytes, job.largest_fragment);

  Sealer& sealer = sealers_[index(job.direction)];
  if (sealer.due(setup().keys, time_.seconds)) [[unlikely]]
    sealer.renew(setup().keys, form_of(job.direction), settings().gateway, time_.seconds);
  std::span<uint8_t> sealed =
      seal_packet(clear, outer, sender, names.destination(), settings().revealed, sealer);
  if (size <= settings().mtu || settings().capture) [[likely]]
    return sealed;
  edge::Datagram whole(sealed.begin(), sealed.end());
  edge::allow_fragmenting(whole, identification_++);
  beget(job.place, job.direction, std::move(whole), settings().mtu);
  return {};
}

// For a fragment, and for an ICMP error, which needs more room than other packets.
void Encryptor::process_copy(Parcel& parcel, Job& job) {
  Bytes packet = parcel.bytes;
  std::optional<edge::Reassembler::Whole> whole;
  if (edge::is_fragment(packet)) {
    if (!settings().checksums && ip::check_lengths(packet) == Drop::kNone)
      set_checksum(parcel.bytes.first(ip::header_size(packet.data())), ip::kChecksum);
    whole = gateway_.clear_fragments.add(packet, job.direction, time_);
    if (!whole) return consume(parcel, Drop::kNone);
    packet = whole->bytes;
    job.largest_fragment = whole->largest_fragment;
  }
  edge::Datagram copy(kMostErrorOverhead + packet.size());
  std::ranges::copy(packet, &copy[kMostErrorOverhead]);
  Drop drop = prepare(std::span(copy).subspan(kMostErrorOverhead), job);
  consume(parcel, drop);
  if (drop != Drop::kNone) return;
  std::span<uint8_t> sealed = finish(job);
  if (!sealed.empty()) beget(job.place, job.direction, {sealed.begin(), sealed.end()}, sealed.size());
}

void Encryptor::process(std::span<Parcel> batch, Time time) {
  begin(time);
  uint32_t copied = 0;  // a bit for each
  for (size_t i = 0; i < batch.size(); i++) {
    Job& job = jobs_[i];
    job.direction = batch[i].direction;
    job.place = i;
    job.largest_fragment = 0;
    const bool fragment = edge::is_fragment(batch[i].bytes);
    if (Drop drop = fragment ? Drop::kNone : prepare(batch[i].bytes, job); drop != Drop::kNone) [[unlikely]] {
      consume(batch[i], drop);
    } else if (fragment || (job.clear.flow.kind >= Flow::kIcmpError && job.clear.is_icmp())) [[unlikely]] {
      copied |= 1U << i;
    }
  }
  for (size_t i = 0; i < batch.size(); i++) gateway_.pins.prefetch_entry(jobs_[i].hash);
  for (size_t i = 0; i < batch.size(); i++) {
    if ((copied >> i & 1) != 0) [[unlikely]] {
      process_copy(batch[i], jobs_[i]);
    } else if (!batch[i].bytes.empty()) [[likely]] {
      batch[i].bytes = finish(jobs_[i]);
    }
  }
}

}  // namespace flowkeel::privacy
