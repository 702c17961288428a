// Finds a segment's connection, and takes it through the events in order.
#include <flowkeel/tcp/tracker.hh>

namespace flowkeel::tcp {
namespace {

// Long enough for a lost last ACK. Twice the segment lifetime would fill the table.
constexpr Millis kLinger = 30'000;
constexpr Segment kNoSegment{};

}  // namespace

void Tracker::foresee(std::span<Work> batch) {
  for (Work& work : batch) {
    Segment segment;
    work.hash = read_segment({work.ip, work.size}, segment) == Drop::kNone ? prefetch_bucket(segment.key) : 0;
  }
  for (const Work& work : batch) prefetch_entry(work.hash);
}

Tracker::Outcome Tracker::take(Direction port, std::span<uint8_t> packet) {
  if (!table().partition().writable()) return {Drop::kNotActive, false, {}};
  plans_.tidy();
  rewritten_.clear();
  Segment segment;
  Drop fault = read_segment(packet, segment);
  if (fault != Drop::kNone) (segment = {}).packet = packet;
  if (plans_.of(events_.defaults(), default_plan_).wants(kRaw)) {
    Outcome outcome = without_connection(kRaw, settings_.raw_filter, port, segment);
    if (outcome.drop != Drop::kNone || outcome.held) return outcome;
  }
  if (fault == Drop::kNone && settings_.checksums && !segment.checksum_holds()) fault = Drop::kBadChecksum;
  if (fault == Drop::kNone) return take_segment(port, segment, packet);
  return {settings_.enforce && fault != Drop::kUnsupported ? fault : Drop::kNone, false, rewritten_};
}

Tracker::Outcome Tracker::without_connection(Event event, const PacketFilter& filter, Direction port,
                                             const Segment& segment) {
  Connection none;
  none.key = segment.key;
  none.client_port = port;
  Stream stream(*this, none, nullptr, segment);
  stream.port_ = port;
  if (filter.matches(segment.packet)) plans_.of(events_.defaults(), default_plan_).run(event, stream);
  return outcome_of(stream);
}

// A SYN never restarts a connection that is open, since its endpoints would go on with the old numbers.
bool Tracker::is_superseded(const Connection& connection, Direction port, const Segment& segment) const {
  const End& client = connection.ends[kClient];
  const bool from_client = segment.key == connection.key;
  if (from_client && segment.sequence + 1 == client.first && connection.ending != Ending::kReset)
    return false;
  if (connection.ending != Ending::kNone || !settings_.enforce || !connection.monitored)
    return connection.ending != Ending::kNone || from_client;
  return from_client && port == connection.client_port && !connection.ends[kServer].synchronized;
}

Tracker::Found Tracker::open(Direction port, const Segment& segment) {
  // With no SYN to tell, the lower port is taken for the server's.
  const bool from_client = segment.has(kSyn)
                               ? !segment.has(kAck)
                               : segment.key.source_port().value() > segment.key.destination_port().value();
  Connection connection;
  connection.key = from_client ? segment.key : segment.key.reversed();
  connection.client_port = Direction(index(port) ^ (from_client ? 0 : 1));
  connection.id = serial_.get() + 1;
  connection.events = events_.defaults();
  connection.monitored = settings_.syn_filter.matches(segment.packet);
  for (Side side : kSides) {
    End& own = connection.ends[side];
    own.buffer = connection.monitored ? settings_.buffer[side] : 0;
    const Phase waiting = side == kClient ? Phase::kClosed : Phase::kListen;
    own.phase = TcpProgress::opens(segment.flags) ? waiting : Phase::kEstablished;
  }
  Found found = insert(connection, settings_.timeouts.tcp_opening);
  if (found.connection != nullptr) serial_.add();
  return found;
}

Tracker::Outcome Tracker::take_segment(Direction port, Segment& segment, std::span<uint8_t> packet) {
  const bool syn = TcpProgress::opens(segment.flags);
  Found found = find(segment.key);
  if (found.connection != nullptr && syn && is_superseded(*found.connection, port, segment)) {
    erase();
    found = {};
  }
  const bool opens = found.connection == nullptr;
  if (opens) {
    if (!syn && (!settings_.midstream || segment.has(kRst)))
      return without_connection(kOrphan, settings_.orphan_filter, port, segment);
    found = open(port, segment);
    if (found.connection == nullptr)
      return {settings_.enforce ? Drop::kTableFull : Drop::kNone, false, rewritten_};
  }
  Connection& connection = *found.connection;
  Stream stream(*this, connection, found.context, segment);
  stream.port_ = port;
  stream.side_ = segment.key == connection.key ? kClient : kServer;
  const bool guarded = settings_.enforce && connection.monitored;
  if (connection.ending == Ending::kAborted) {
    stream.send(other(stream.side_), edge::tcp_reset(segment.packet));
    return {Drop::kRejected, false, {}};
  }
  if (connection.ending != Ending::kNone)
    return {guarded && !segment.payload.empty() ? Drop::kBadState : Drop::kNone, false, rewritten_};
  if (guarded) normalize(stream, segment, packet);
  follow(stream, opens);
  settle(stream);
  return outcome_of(stream);
}

void Tracker::follow(Stream& stream, bool opens) {
  Connection& connection = stream.connection_;
  const Segment& segment = stream.segment_;
  const Side side = stream.side_;
  const End& sender = connection.ends[side];
  const End& receiver = connection.ends[other(side)];
  stream.error_ = examine(stream);
  if (opens) raise(kStart, stream);
  if (stream.repeated_ != 0) raise(kRetransmission, stream);
  if (stream.error_ != Drop::kNone) {
    if (settings_.enforce && connection.monitored) stream.drop(stream.error_);
    raise(kError, stream);
  }
  // Whoever only watches takes the new bytes of a segment that conflicts, as its receiver will.
  const bool usable =
      stream.error_ == Drop::kNone || (stream.error_ == Drop::kConflict && !settings_.enforce);
  // A reset that has another number may be forged. Its receiver can tell.
  const bool stray = segment.has(kRst) && sender.synchronized &&
                     (stream.offset_ < static_cast<int64_t>(sender.acked) || stream.offset_ > sender.next());
  if (usable && !stray) set_phase(stream, side, after_sending(sender.phase, segment));
  if (stream.drop_ == Drop::kNone) raise(kSent, stream);
  if (!usable || stray || stream.drop_ != Drop::kNone) return;

  const std::array<uint64_t, 2> before = {sender.whole, receiver.whole};
  if (!segment.has(kRst)) take_in(stream);
  if (segment.has(kAck) && receiver.synchronized) take_acknowledgment(stream);
  // The other side's first: its bytes were sent before the segment that has shown a hole in them to be lost.
  if (receiver.whole != before[1]) raise_for(other(side), kNewData, stream);
  if (sender.whole != before[0]) raise(kNewData, stream);
  set_phase(stream, other(side), after_receiving(receiver, sender, segment));
  raise(kReceived, stream);

  auto done = [](const End& own) { return own.phase == Phase::kClosed || own.phase == Phase::kTimeWait; };
  if (done(sender) && done(receiver)) end(stream, segment.has(kRst) ? Ending::kReset : Ending::kClosed);
}

void Tracker::raise_for(Side side, Event event, Stream& stream) {
  const Side sender = std::exchange(stream.side_, side);
  raise(event, stream);
  stream.side_ = sender;
}

void Tracker::set_phase(Stream& stream, Side side, Phase phase) {
  if (std::exchange(stream.connection_.ends[side].phase, phase) != phase)
    raise_for(side, kStateChange, stream);
}

void Tracker::end(Stream& stream, Ending ending) {
  if (stream.connection_.ending != Ending::kNone) return;
  stream.connection_.ending = stream.aborted_ ? Ending::kAborted : ending;
  raise(kEnd, stream);
  for (Side side : kSides) stream.stop_buffering(side);
}

void Tracker::settle(Stream& stream) {
  if (stream.aborted_) end(stream, Ending::kAborted);
  const Connection& connection = stream.connection_;
  auto opening = [&](Side side) { return connection.ends[side].phase < Phase::kEstablished; };
  if (connection.ending != Ending::kNone) return commit(std::min(kLinger, settings_.timeouts.tcp_opening));
  const bool finished = connection.ends[kClient].finished() && connection.ends[kServer].finished();
  commit(opening(kClient) || opening(kServer) || finished ? settings_.timeouts.tcp_opening
                                                          : settings_.timeouts.tcp);
}

void Tracker::forget(Connection& connection, void* context) {
  Stream stream(*this, connection, context, kNoSegment);
  end(stream, Ending::kForgotten);
}

bool Tracker::visit(const FlowKey6& key, uint64_t id, const Events::Handler& action) {
  if (!table().partition().writable()) return false;
  Found found = find(key);
  if (found.connection == nullptr || found.connection->id != id) return false;
  Stream stream(*this, *found.connection, found.context, kNoSegment);
  action(stream);
  settle(stream);
  return true;
}

}  // namespace flowkeel::tcp
