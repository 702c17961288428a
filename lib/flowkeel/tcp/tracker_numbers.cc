// The part of Tracker that judges a segment's numbers and takes in its data.
#include <flowkeel/tcp/tracker.hh>

namespace flowkeel::tcp {

Drop Tracker::examine_handshake(const Stream& stream) const {
  const Segment& segment = stream.segment_;
  const End& sender = stream.end(stream.side_);
  const End& receiver = stream.end(other(stream.side_));
  const bool syn = segment.has(kSyn);
  if (syn && (segment.has(kFin | kRst) || (sender.synchronized && segment.sequence + 1 != sender.first)))
    return Drop::kBadState;
  if (!settings_.enforce || !stream.connection_.monitored) return Drop::kNone;
  if (stream.port_ != stream.connection_.port_of(stream.side_)) return Drop::kBadState;
  // A server that still has an earlier connection answers a SYN with a bare ACK. It has no effect here.
  const bool bare = segment.payload.empty() && !segment.has(kSyn | kFin);
  if (!sender.synchronized && bare && !segment.has(kRst)) return Drop::kNone;
  if (!syn && !segment.has(kRst) && !(segment.has(kAck) && sender.synchronized && receiver.synchronized))
    return Drop::kBadState;
  if (!segment.has(kAck) || (segment.has(kRst) && sender.synchronized)) return Drop::kNone;
  const int64_t acked = receiver.offset_of(segment.acknowledgment);
  return acked > receiver.next() || (!sender.synchronized && acked < 0) ? Drop::kOutOfWindow : Drop::kNone;
}

Drop Tracker::examine_data(Stream& stream) {
  const Segment& segment = stream.segment_;
  const End& sender = stream.end(stream.side_);
  const int64_t first = stream.offset_;
  const int64_t end = first + static_cast<int64_t>(segment.payload.size());
  const auto whole = static_cast<int64_t>(sender.whole);
  const auto highest = static_cast<int64_t>(sender.highest);
  if (segment.has(kFin) && (sender.fin == End::kNoFin ? end < highest : end != sender.next() - 1))
    return Drop::kBadState;
  if (segment.payload.empty() && !segment.has(kFin)) return Drop::kNone;
  if (end > 0 && static_cast<uint64_t>(end) > sender.fin) return Drop::kBadState;
  // A keep-alive may carry one byte of anything (RFC 9293, 3.8.4).
  if (segment.payload.size() == 1 && end == whole && sender.acked == sender.whole) return Drop::kNone;

  stream.repeated_ = std::clamp<int64_t>(whole - first, 0, end - first);
  if (sender.buffer == 0) return Drop::kNone;
  const auto base =
      static_cast<int64_t>(settings_.enforce ? sender.acked : std::max(sender.acked, sender.highest));
  if ((settings_.enforce ? end : first) > base + sender.buffer) return Drop::kOutOfWindow;
  if (const int64_t from = std::max<int64_t>(first, sender.floor); from < std::min(end, highest)) {
    Buffers::Overlap overlap =
        buffers.compare(stream.connection_.stream(stream.side_), from, segment.payload.subspan(from - first));
    stream.repeated_ = from - first + overlap.repeated;
    stream.conflicts_ = overlap.conflicts;
  }
  if (stream.repeated_ < segment.payload.size() && !buffers.has_room(segment.payload.size()))
    return Drop::kNoMemory;
  return stream.conflicts_ ? Drop::kConflict : Drop::kNone;
}

Drop Tracker::examine(Stream& stream) {
  const Segment& segment = stream.segment_;
  End& sender = stream.connection_.ends[stream.side_];
  if (Drop drop = examine_handshake(stream); drop != Drop::kNone) return drop;
  const bool syn = segment.has(kSyn);
  const bool guarded = settings_.enforce && stream.connection_.monitored;
  const bool established = stream.end(other(stream.side_)).phase >= Phase::kEstablished;
  if (!sender.synchronized && (syn || (!guarded && (established || !segment.payload.empty())))) {
    const Options options = syn ? segment.options() : Options{};
    sender.synchronized = true;
    sender.first = segment.sequence + (syn ? 1 : 0);
    sender.mss = options.mss.value_or(0);
    sender.scale = options.scale ? static_cast<int8_t>(*options.scale) : -1;
    sender.sack = options.sack_permitted;
  }
  if (!sender.synchronized) return Drop::kNone;
  stream.offset_ = sender.offset_of(segment.sequence + (syn ? 1 : 0));
  return segment.has(kRst) ? Drop::kNone : examine_data(stream);
}

// No sender is invited to send more than can be kept, and no receiver takes an urgent byte out of the stream.
void Tracker::normalize(const Stream& stream, Segment& segment, std::span<uint8_t> packet) const {
  uint8_t* header = &packet[segment.transport];
  auto replace = [&](size_t at, uint16_t value) {
    adjust_checksum(header + kChecksum, difference(load<uint16_t>(header + at), Be16::of(value).raw));
    store(header + at, Be16::of(value));
  };
  if (segment.has(kUrgent)) {
    segment.flags &= ~kUrgent;
    replace(kOffset, header[kOffset] << 8 | segment.flags);
    replace(kUrgentPointer, 0);
  }
  const uint32_t buffer = stream.end(other(stream.side_)).buffer;
  const uint32_t most =
      std::max(buffer >> (segment.has(kSyn) ? 0 : stream.connection_.scale_of(stream.side_)), 1U);
  if (buffer != 0 && segment.window > most) replace(kWindow, segment.window = most);
}

void Tracker::take_in(Stream& stream) {
  const Segment& segment = stream.segment_;
  Connection& connection = stream.connection_;
  End& own = connection.ends[stream.side_];
  const int64_t signed_end = stream.offset_ + static_cast<int64_t>(segment.payload.size());
  if (signed_end < 0 || !own.synchronized) return;
  const auto end = static_cast<uint64_t>(signed_end);
  if (segment.has(kFin)) own.fin = end;
  if (segment.has(kFin) && own.buffer == 0) own.whole = own.highest = end;
  if (segment.payload.empty() || end <= own.whole) return;
  own.highest = std::max(own.highest, end);
  if (own.buffer == 0) {
    own.whole = own.highest;
    return;
  }
  // Only a watcher gets here with more outstanding than its buffer takes.
  const uint64_t span = uint64_t{own.buffer} + settings_.history + segment.payload.size();
  if (own.highest > own.floor + span) raise_floor(connection, stream.side_, own.highest - span);
  const uint64_t from = std::max<int64_t>(stream.offset_, own.whole);
  if (from < end) buffers.write(connection.stream(stream.side_), from, segment.payload.last(end - from));
  if (from == own.whole) own.whole = std::max(own.whole, end);
  own.whole = buffers.run_end(connection.stream(stream.side_), own.whole, own.highest, true);
}

void Tracker::take_acknowledgment(Stream& stream) {
  Connection& connection = stream.connection_;
  const Side side = other(stream.side_);
  End& own = connection.ends[side];
  const int64_t acked = own.offset_of(stream.segment_.acknowledgment);
  if (acked < 0 || !connection.ends[stream.side_].synchronized) return;
  const bool guarded = settings_.enforce && connection.monitored;
  own.acked = std::max(own.acked, std::min<uint64_t>(acked, guarded ? own.whole : own.fin));
  if (own.buffer == 0) return;
  // What has been acknowledged will not come again. The bytes after the first such hole are delivered; those after a
  // second wait for the next acknowledgment, since they are still to be read.
  const uint64_t sent = own.fin == End::kNoFin ? own.highest : own.fin;
  if (own.whole < std::min(own.acked, sent)) {
    const uint64_t resumes = buffers.run_end(connection.stream(side), own.whole, own.highest, false);
    const uint64_t hole_end = resumes == own.highest ? sent : resumes;
    if (hole_end > own.acked) return;
    raise_floor(connection, side, hole_end);
    own.whole = buffers.run_end(connection.stream(side), own.whole, own.highest, true);
    return;
  }
  const uint64_t wanted = own.whole - std::min<uint64_t>(own.whole, settings_.history);
  raise_floor(connection, side, std::min(own.acked, wanted));
}

void Tracker::raise_floor(Connection& connection, Side side, uint64_t floor) {
  End& own = connection.ends[side];
  if (floor <= own.floor) return;
  buffers.release(connection.stream(side), own.floor, floor);
  own.floor = floor;
  own.whole = std::max(own.whole, floor);
  own.highest = std::max(own.highest, floor);
}

}  // namespace flowkeel::tcp
