#include <flowkeel/tcp/tracker.hh>

namespace flowkeel::tcp {

std::string Stream::endpoint(Side side) const {
  const FlowKey6 key = connection_.key_from(side);
  return endpoint_text(key.source(), key.source_port());
}

size_t Stream::read(Side side, std::span<uint8_t> into) {
  End& own = connection_.ends[side];
  if (own.cursor < own.floor) own.lost += own.floor - std::exchange(own.cursor, own.floor);
  size_t size = peek(side, own.cursor, into.first(std::min<uint64_t>(into.size(), own.whole - own.cursor)));
  own.cursor += size;
  return size;
}

size_t Stream::peek(Side side, uint64_t offset, std::span<uint8_t> into) const {
  const End& own = end(side);
  if (own.buffer == 0 || offset < own.floor || offset >= own.highest) return 0;
  return tracker_.buffers.read(connection_.stream(side), offset,
                               into.first(std::min<uint64_t>(into.size(), own.highest - offset)));
}

std::vector<Stream::Range> Stream::fragments(Side side) const {
  std::vector<Range> found;
  const End& own = end(side);
  for (uint64_t at = own.whole; at < own.highest;) {
    const uint64_t first = tracker_.buffers.run_end(connection_.stream(side), at, own.highest, false);
    at = tracker_.buffers.run_end(connection_.stream(side), first, own.highest, true);
    if (first < at) found.push_back({first, at});
  }
  return found;
}

void Stream::stop_buffering(Side side) {
  End& own = connection_.ends[side];
  if (std::exchange(own.buffer, 0) == 0) return;
  tracker_.buffers.release(connection_.stream(side), own.floor, own.highest + Buffers::kBlockSize);
  own.whole = own.highest;
}

void Stream::subscribe(Subscription subscription) {
  connection_.events.add(subscription);
  connection_.plan = {};
}

void Stream::unsubscribe(Subscription subscription) {
  connection_.events.remove(subscription);
  connection_.plan = {};
}

void Stream::stop() {
  connection_.monitored = false;
  for (Side side : kSides) stop_buffering(side);
}

edge::Datagram Stream::hold() {
  held_ = true;
  if (!tracker_.rewritten_.empty()) return std::exchange(tracker_.rewritten_, {});
  return {packet().begin(), packet().end()};
}

bool Stream::rewrite(size_t at, size_t count, Bytes bytes) {
  if (segment_.transport == 0) return false;
  edge::Datagram& copy = tracker_.rewritten_;
  const size_t size = copy.empty() ? packet().size() : copy.size();
  const size_t headers = packet().size() - segment_.payload.size();
  if (at > size || count > size - at || (at < headers && count != bytes.size()) ||
      size - count + bytes.size() > UINT16_MAX) {
    return false;
  }
  if (copy.empty()) copy.assign(packet().begin(), packet().end());
  const uint8_t version = copy[0];
  copy.insert(copy.erase(copy.begin() + at, copy.begin() + at + count), bytes.begin(), bytes.end());
  copy[0] = version;
  mend_segment(copy, segment_.transport);
  return true;
}

void Stream::send(Side side, edge::Datagram packet) {
  if (!packet.empty()) tracker_.outbox.push_back({connection_.port_of(side), std::move(packet)});
}

void Stream::reset() {
  for (Side side : kSides) reset(side, end(other(side)).whole);
}

// An endpoint takes only the number that it expects next (RFC 5961, 3.2), and data may be on its way to it. If neither
// guess is right, it says which is, and gets another reset.
void Stream::reset(Side to, uint64_t delivered) {
  drop(Drop::kRejected);
  if (connection_.ending != Ending::kNone) return;
  aborted_ = true;
  const End& receiver = end(to);
  const End& sender = end(other(to));
  auto send_at = [&](uint64_t offset) {
    const uint32_t acknowledgment = receiver.sequence_of(receiver.next());
    send(other(to), make_segment({connection_.key_from(other(to)), sender.sequence_of(offset), acknowledgment,
                                  0, kRst | kAck}));
  };
  send_at(delivered);
  if (sender.acked < delivered) send_at(sender.acked);
}

}  // namespace flowkeel::tcp
