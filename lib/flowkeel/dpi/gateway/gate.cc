#include <flowkeel/dpi/gateway/gate.hh>

namespace flowkeel::dpi {
namespace {

constexpr size_t kBytesPerPacket = 128;
constexpr size_t kMostSackBlocks = 3;

}  // namespace

void Gate::note(const tcp::Segment& segment) {
  last_ = segment;
  const std::optional<tcp::Timestamps> now = segment.options().timestamps;
  if (now && (!timestamps_ || static_cast<int32_t>(now->value - timestamps_->value) >= 0)) timestamps_ = now;
}

void Gate::admit(tcp::Stream& stream, size_t limit) {
  const tcp::Segment& segment = stream.segment();
  int64_t end = stream.offset() + std::ssize(segment.payload) + (segment.has(tcp::kFin) ? 1 : 0);
  if (segment.has(tcp::kRst)) {
    // It goes behind the data that was sent before it.
    const tcp::End& own = stream.end(stream.side());
    end = held_.empty() ? 0 : static_cast<int64_t>(own.whole + (own.finished() ? 1 : 0));
  } else if (end == stream.offset()) {
    return;
  }
  if (end <= static_cast<int64_t>(cleared_)) return;
  if (memory_ > limit) return stream.drop(Drop::kHoldFull);
  edge::Datagram packet = stream.hold();
  const size_t size = packet.size() + kBytesPerPacket;
  const std::pair<uint64_t, int64_t> place(end, segment.has(tcp::kRst) ? end : stream.offset());
  if (held_.try_emplace(place, std::move(packet)).second) memory_ += size;
}

std::vector<edge::Datagram> Gate::release(uint64_t position) {
  cleared_ = std::max(cleared_, position);
  std::vector<edge::Datagram> packets;
  for (; !held_.empty() && held_.begin()->first.first <= cleared_; held_.erase(held_.begin())) {
    edge::Datagram& packet = packets.emplace_back(std::move(held_.begin()->second));
    memory_ -= packet.size() + kBytesPerPacket;
    // A later segment may have gone first, and the receiver would take this for an old duplicate (RFC 7323, 5).
    tcp::Segment segment;
    const tcp::Options options =
        read_segment(packet, segment) == Drop::kNone ? segment.options() : tcp::Options{};
    if (!options.timestamps || !timestamps_ || options.timestamps->value == timestamps_->value) continue;
    store_be32(&packet[options.timestamps_at], timestamps_->value);
    tcp::mend_segment(packet, segment.transport);
  }
  return packets;
}

edge::Datagram Gate::report_hole(const tcp::Stream& stream, tcp::Side side, const Gate& receiver) const {
  const tcp::End& own = stream.end(side);
  const tcp::End& peer = stream.end(other(side));
  if (own.acked != own.whole || own.highest == own.whole || !peer.synchronized) return {};
  std::vector<tcp::Stream::Range> ranges;
  for (auto each = held_.rbegin(); each != held_.rend() && each->first.first > own.whole; ++each) {
    const uint64_t first = std::max<int64_t>(each->first.second, own.whole + 1);
    const uint64_t end = std::min(each->first.first, own.highest);
    if (!ranges.empty() && end >= ranges.back().first) {
      ranges.back().first = std::min(ranges.back().first, first);
    } else if (first < end) {
      ranges.push_back({first, end});
    }
  }
  if (ranges.empty()) return {};
  // The newest, as a receiver would begin, and then those nearest the hole.
  if (ranges.size() > kMostSackBlocks) ranges.erase(ranges.begin() + 1, ranges.end() - (kMostSackBlocks - 1));
  std::vector<tcp::SackBlock> blocks;
  for (auto [first, end] : ranges) {
    if (own.sack && peer.sack) blocks.push_back({own.sequence_of(first), own.sequence_of(end)});
  }
  const tcp::Header& model = receiver.last_;
  const bool scaled = !model.has(tcp::kSyn);
  const tcp::Header header{
      stream.connection().key_from(other(side)), peer.sequence_of(receiver.cleared_),
      own.sequence_of(own.whole),
      static_cast<uint16_t>(model.window >> (scaled ? 0 : stream.connection().scale_of(other(side)))),
      tcp::kAck};
  if (header.window == 0) return {};
  return make_segment(header, {}, receiver.timestamps_, blocks);
}

}  // namespace flowkeel::dpi
