#include <flowkeel/dpi/gateway/responder.hh>

namespace flowkeel::dpi {
namespace {

constexpr size_t kDefaultMss = 536, kLeastMss = 64, kOptionsRoom = 12;
constexpr size_t kFirstFlight = 10, kMostFlight = 64;
constexpr Millis kFirstTimeout = 200;
constexpr unsigned kMostTimeouts = 7;

}  // namespace

Responder::Responder(const tcp::Connection& connection, const Gate& client, const Gate& server,
                     std::string response, Millis now)
    : response_(std::move(response)),
      scale_(connection.scale_of(tcp::kClient)),
      window_(size_t{client.last().window} << scale_),
      flight_(kFirstFlight),
      since_(now) {
  const auto& [from_client, from_server] = connection.ends;
  header_ = {connection.key_from(tcp::kServer), from_server.sequence_of(from_server.whole),
             from_client.sequence_of(from_client.whole),
             static_cast<uint16_t>(UINT16_MAX >> connection.scale_of(tcp::kServer))};
  // The server's too, which the gateway has clamped to the path.
  const size_t mss = std::min(from_client.mss, from_server.mss);
  mss_ = (mss < kLeastMss ? kDefaultMss : mss) - kOptionsRoom;
  if (const auto& theirs = client.timestamps())
    timestamps_ = {server.timestamps() ? server.timestamps()->value : theirs->echo, theirs->value};
}

void Responder::go_back() {
  next_ = acked_;
  recovered_at_ = furthest_;
  flight_ = std::max<size_t>(flight_ / 2, 1);
}

void Responder::take(const tcp::Segment& segment, Millis now) {
  done_ = done_ || segment.has(tcp::kRst);
  if (const auto theirs = segment.options().timestamps; theirs && timestamps_)
    timestamps_->echo = theirs->value;
  const bool bare = segment.payload.empty() && !segment.has(tcp::kFin);
  owes_ = owes_ || !bare;
  // Further requests are taken and ignored: the response says that the connection closes.
  const uint32_t known = header_.acknowledgment - segment.sequence;
  if (known <= segment.payload.size() && !client_finished_) {
    client_finished_ = segment.has(tcp::kFin);
    header_.acknowledgment = segment.sequence + segment.payload.size() + (client_finished_ ? 1 : 0);
  }
  const size_t acked = segment.acknowledgment - header_.sequence;
  if (!segment.has(tcp::kAck) || acked < acked_ || acked > furthest_) return;
  window_ = size_t{segment.window} << scale_;
  if (acked > acked_ || window_ == 0) timeouts_ = std::min(timeouts_, acked > acked_ ? 0 : kMostTimeouts - 2);
  if (acked > acked_) {
    next_ = std::max(next_, acked_ = acked);
    flight_ = std::min(flight_ + 1, kMostFlight);
    duplicates_ = 0;
    since_ = now;
  } else if (bare && acked_ >= recovered_at_ && acked_ < furthest_ && ++duplicates_ == 3) {
    go_back();
  }
}

void Responder::flush(Millis now, std::vector<edge::Datagram>& made) {
  if (done_) return;
  auto send = [&](size_t size, uint8_t flags) {
    tcp::Header header = header_;
    header.sequence += next_;
    header.flags = tcp::kAck | flags;
    const auto* bytes =
        reinterpret_cast<const uint8_t*>(response_.data()) + std::min(next_, response_.size());
    made.push_back(make_segment(header, {bytes, size}, timestamps_));
    owes_ = false;
  };
  const bool late = now - since_ > kFirstTimeout << timeouts_;
  if (late) {
    done_ = ++timeouts_ > kMostTimeouts;
    since_ = now;
    go_back();
  }
  // After a timeout one byte probes a closed window.
  const size_t limit =
      std::min(total(), acked_ + std::min(std::max<size_t>(window_, late ? 1 : 0), flight_ * mss_));
  while (next_ < limit) {
    const size_t size = std::min({mss_, limit - next_, response_.size() - next_});
    if (size < mss_ && limit < total() && next_ > acked_) break;
    const bool last = next_ + size + 1 == limit && limit == total();
    send(size, last ? tcp::kPush | tcp::kFin : 0);
    furthest_ = std::max(furthest_, next_ += size + (last ? 1 : 0));
  }
  if (owes_) send(0, 0);
  done_ = done_ || (acked_ == total() && client_finished_);
}

}  // namespace flowkeel::dpi
