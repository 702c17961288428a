#include <flowkeel/dpi/tokens/pipe.hh>

namespace flowkeel::dpi {
namespace {

constexpr Millis kKeepAlive = 1000;
constexpr size_t kMostEarly = 1024;

}  // namespace

std::optional<Pipe::Arrival> Pipe::read(Bytes packet) {
  Flow6 flow;
  if (!is_ipv6(packet) || parse_flow(packet, flow) != Drop::kNone || flow.kind != Flow::kUdp) return {};
  const Bytes message = packet.first(ip6::length(packet.data())).subspan(flow.transport);
  Reader in(message.subspan(udp::kSize));
  if (ip6::transport_checksum(packet.data(), ip::kUdp, message) != 0 || in.get<uint8_t>() != kChannelVersion)
    return {};
  const Header header{in.get<uint8_t>(), in.get<uint64_t>(), in.get<uint32_t>(), in.get<uint64_t>(),
                      in.get<uint64_t>()};
  return in.ok() ? std::optional(Arrival{flow.key, header, in.rest()}) : std::nullopt;
}

edge::Datagram Pipe::datagram(const FlowKey6& key, const Header& header, Bytes bytes) {
  edge::Datagram packet(ip6::kSize + udp::kSize + Header::kSize + bytes.size());
  ip6::write_header(packet.data(), packet.size(), ip::kUdp, key.source(), key.destination());
  const std::span<uint8_t> message = std::span(packet).subspan(ip6::kSize);
  Writer out(message.data());
  auto put = [&](auto... fields) { (out.put(fields), ...); };
  put(key.ports(), Be16::of(message.size()), uint16_t{0});
  put(kChannelVersion, header.flags, header.channel, header.instance, header.offset, header.received);
  out.put_bytes(bytes);
  const uint16_t sum = ip6::transport_checksum(packet.data(), ip::kUdp, message);
  store<uint16_t>(&message[udp::kChecksum], sum == 0 ? 0xffff : sum);
  return packet;
}

void Pipe::go_back(size_t window) {
  slow_start_until_ = std::max(window_ / 2, kLeastWindow);
  window_ = std::max(window, kLeastWindow);
  next_ = acked_;
  recovered_at_ = furthest_;
  timed_.reset();
}

void Pipe::take_acknowledgment(const Header& header, Millis now) {
  if (header.received < acked_ || header.received > furthest_) return;
  if (const size_t more = header.received - acked_; more != 0) {
    out.drop(more);
    acked_ = header.received;
    next_ = std::max(next_, acked_);
    window_ =
        std::min(window_ + (window_ < slow_start_until_ ? more : more * most_ / window_ + 1), kMostWindow);
    waiting_since_ = now;
    backoff_ = 0;
    if (timed_ && acked_ >= timed_->first) {
      const Millis sample = std::min<Millis>(now - std::exchange(timed_, {})->second, 2000);
      round_trip_ = std::max(sample, (7 * round_trip_ + sample) / 8);
    }
  }
  if ((header.flags & Header::kGap) != 0 && acked_ >= recovered_at_ && acked_ < furthest_)
    go_back(window_ / 2);
}

void Pipe::take(const Header& header, Bytes bytes, Millis now) {
  take_acknowledgment(header, now);
  owes_ = owes_ || !bytes.empty() || (header.flags & Header::kAnswer) != 0;
  auto deliver = [&](uint64_t offset, Bytes run) {
    if (received_ - offset >= run.size()) return;
    in.append(run.subspan(received_ - offset));
    received_ = offset + run.size();
  };
  if (header.offset > received_) {
    if (!bytes.empty() && header.offset - received_ < kMostWindow && early_.size() < kMostEarly)
      early_.try_emplace(header.offset, bytes.begin(), bytes.end());
    return;
  }
  deliver(header.offset, bytes);
  for (; !early_.empty() && early_.begin()->first <= received_; early_.erase(early_.begin()))
    deliver(early_.begin()->first, early_.begin()->second);
}

void Pipe::flush(Millis now, bool awaiting, std::vector<edge::Datagram>& made) {
  auto send = [&](uint8_t flags, Bytes bytes) {
    flags |= early_.empty() ? 0 : Header::kGap;
    made.push_back(datagram(key_, {flags, channel_, instance, next_, received_}, bytes));
    sent_bytes += made.back().size();
    last_sent_ = now;
    owes_ = false;
  };
  if (acked_ == furthest_) waiting_since_ = now;
  if (now - waiting_since_ > patience()) {
    go_back(0);
    waiting_since_ = now;
    backoff_ = std::min(backoff_ + 1, 4U);
  }
  while (next_ - acked_ < std::min(out.size(), window_)) {
    const Bytes rest = out.bytes().subspan(next_ - acked_);
    const size_t size = std::min(rest.size(), most_);
    send(0, rest.first(size));
    if (!timed_ && next_ == furthest_) timed_ = {next_ + size, now};
    furthest_ = std::max(furthest_, next_ += size);
  }
  if (owes_) send(0, {});
  if (now - last_sent_ > (awaiting ? patience() : kKeepAlive)) send(Header::kAnswer, {});
}

}  // namespace flowkeel::dpi
