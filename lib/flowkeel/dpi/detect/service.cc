#include <flowkeel/dpi/detect/service.hh>
#include <flowkeel/net/hash.hh>

namespace flowkeel::dpi {
namespace {

constexpr Millis kLongestSilence = 30'000;
// Past this much unacknowledged output, the cache misses; at twice as much, the gateway is not listening.
constexpr size_t kMostBacklog = 16 << 20;

}  // namespace

void Service::install(const Settings& settings, std::shared_ptr<const Rules> rules) {
  settings_ = settings;
  objects.set_limit(settings.cache);
  if (rules_[0] && rules_[0]->check != rules->check) rules_[1] = rules_[0];
  rules_[0] = std::move(rules);
}

bool Service::is_for_me(Bytes packet) const {
  return is_ipv6(packet) && packet.size() >= ip6::kSize &&
         load<Ipv6>(&packet[ip6::kDestination]) == settings_.address;
}

size_t Service::flows() const {
  size_t sum = 0;
  for (const auto& [number, channel] : channels_) sum += channel.session ? channel.session->flows() : 0;
  return sum;
}

Service::Channel* Service::find(const Pipe::Arrival& arrival, Millis now) {
  const Pipe::Header& header = arrival.header;
  if (auto found = channels_.find(header.channel); found != channels_.end())
    return header.instance == 0 || header.instance == found->second.pipe.instance ? &found->second : nullptr;
  if (header.instance != 0) return nullptr;
  if (channels_.size() == kMostChannels)
    channels_.erase(
        std::ranges::max_element(channels_, {}, [&](const auto& entry) { return now - entry.second.heard; }));
  Pipe pipe(arrival.key.reversed(), header.channel, settings_.mtu);
  pipe.instance = static_cast<uint32_t>(random_seed()) | 1;
  return &channels_.try_emplace(header.channel, std::move(pipe)).first->second;
}

Drop Service::take(Bytes packet, Millis now, uint64_t microseconds) {
  const std::optional<Pipe::Arrival> arrival = Pipe::read(packet);
  if (!arrival || arrival->key.destination_port() != Be16::of(kChannelPort)) return Drop::kMalformed;
  auto refuse = [&](Drop reason) {
    const Pipe::Header& header = arrival->header;
    refusals_.push_back(
        Pipe::datagram(arrival->key.reversed(), {Pipe::Header::kUnknown, header.channel, header.instance}));
    return reason;
  };
  Channel* channel = find(*arrival, now);
  if (channel == nullptr) return refuse(Drop::kNoFlow);
  channel->heard = now;
  channel->touched = true;
  channel->pipe.take(arrival->header, arrival->bytes, now);
  const bool sound = channel->pipe.in.take_messages(
      [&](Type type, Bytes body) { return take_message(*channel, type, body, now, microseconds); });
  if (sound && channel->pipe.out.size() < 2 * kMostBacklog) return Drop::kNone;
  channels_.erase(arrival->header.channel);
  return refuse(Drop::kMalformed);
}

bool Service::greet(Channel& channel, Bytes body) {
  Reader in(body);
  const auto version = in.get<uint8_t>();
  const auto check = in.get<Block>();
  if (channel.session) return false;
  for (const auto& rules : rules_) {
    if (!channel.session && version == kChannelVersion && rules && rules->check == check)
      channel.session.emplace(rules, settings_.memory, counters);
  }
  channel.pipe.out.post(Type::kWelcome, 0, channel.session.has_value());
  return true;
}

bool Service::serve_cache(Channel& channel, Type type, Bytes body, Millis now) {
  Reader in(body);
  const uint64_t flow = type == Type::kFetch ? in.get<uint64_t>() : 0;
  const ObjectStore::Name name{in.get<Block>(), type == Type::kPurge ? 0 : in.get<Block>()};
  const uint32_t seconds = type == Type::kStore ? in.get<uint32_t>() : 0;
  if (!in.ok()) return false;
  if (type == Type::kStore) objects.store(name, in.rest(), seconds, now);
  if (type == Type::kPurge) objects.purge(name.first);
  ByteQueue& out = channel.pipe.out;
  if (type == Type::kFetch)
    out.post_with(Type::kObject, out.size() < kMostBacklog ? objects.fetch(name, now) : Bytes(), flow);
  return true;
}

bool Service::take_message(Channel& channel, Type type, Bytes body, Millis now, uint64_t microseconds) {
  if (type == Type::kHello) return greet(channel, body);
  if (!channel.session) return false;
  if (type >= Type::kFetch && type <= Type::kPurge) return serve_cache(channel, type, body, now);
  if (!channel.session->take(channel.lane, type, body)) return false;
  for (const Verdict& verdict : channel.session->verdicts) {
    post_verdict(channel.pipe.out, verdict);
    for (const Alert& alert : verdict.alerts) {
      // Where a threshold decides, only the gateway can tell.
      const bool blocked = alert.action != Action::kAlert && alert.threshold.kind <= Threshold::Kind::kLimit;
      eve.write({microseconds, verdict.flow, verdict.side, blocked, nullptr},
                channel.session->rules().descriptions.of(alert.sid));
    }
  }
  channel.session->verdicts.clear();
  return true;
}

void Service::flush(Millis now, std::vector<edge::Datagram>& made) {
  std::ranges::move(refusals_, std::back_inserter(made));
  refusals_.clear();
  std::erase_if(channels_, [&](const auto& entry) { return now - entry.second.heard > kLongestSilence; });
  for (auto& [number, channel] : channels_) {
    if (std::exchange(channel.touched, false)) channel.pipe.flush(now, false, made);
  }
}

}  // namespace flowkeel::dpi
