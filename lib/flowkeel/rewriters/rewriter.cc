#include <flowkeel/rewriters/rewriter.hh>

#include <flowkeel/net/rewrite.hh>

#include <fmt/core.h>

namespace flowkeel {
namespace {

using Kind = Rewriter::Kind;
using Mapping = Rewriter::Mapping;

inline bool handles(Kind kind, Flow::Kind packet) {
  if (kind == Kind::kPing) return packet == Flow::kEcho || packet == Flow::kEchoReply;
  return packet <= (kind == Kind::kTcp ? Flow::kTcp : Flow::kUdp);
}

// With an identifier of zero, only the tag tells a reply from a request.
inline FlowKey table_key(Kind kind, const FlowKey& flow, bool is_echo_reply) {
  if (kind == Kind::kUdp) return flow.with_protocol(ip::kUdp);
  return kind == Kind::kPing && is_echo_reply ? flow.tagged(1) : flow;
}

// A stream must outlast its mapping, which lasts up to a quarter longer after a failover.
Millis stream_timeout(Millis of_mapping) { return std::min(of_mapping + of_mapping / 2, kLongestTimeout); }

std::string describe_flow(const FlowKey& flow) {
  std::string source = to_string(flow.source());
  std::string destination = to_string(flow.destination());
  unsigned from = flow.source_port().value();
  unsigned to = flow.destination_port().value();
  if (flow.protocol() == ip::kIcmp) return fmt::format("({}, {}, {})", source, destination, from | to);
  return fmt::format("({}, {}, {}, {})", source, from, destination, to);
}

}  // namespace

Millis Rewriter::guarantee_of(const Mapping& mapping) const {
  return mapping.keys[0].protocol() == ip::kTcp ? guarantees.tcp : guarantees.other;
}

Millis Rewriter::timeout_of(const Mapping& mapping) const {
  uint8_t protocol = mapping.keys[0].protocol();
  Millis timeout = flowkeel::timeout_of(protocol, mapping.progress, timeouts);
  if (protocol == ip::kUdp && (mapping.special & Mapping::kCounting) == 0)
    timeout = streaming_timeout.value_or(timeout);
  return std::max(timeout, guarantee_of(mapping));
}

Drop Rewriter::create(unsigned input, const FlowKey& flow, Entry& created) {
  Mapper* mapper = inputs[input].mapper;
  if (mapper == nullptr) return Drop::kNoFlow;
  auto reply_key = [&](const FlowKey& to) {
    if (kind != Kind::kPing) return to.reversed();
    // A ping has no destination port for a pattern to set.
    return FlowKey::of(to.destination(), {}, to.source(), to.source_port(), ip::kIcmp).tagged(1);
  };
  auto choice = mapper->choose(flow, sharding, dice_,
                               [&](const FlowKey& to) { return !mappings.look_up(reply_key(to)); });
  if (choice && (limit == nullptr || limit->make_room())) {
    Mapping mapping;
    mapping.keys = {flow, reply_key(choice->to)};
    mapping.outputs = mapper->routes[choice->route].outputs;
    mapping.input = input;
    if (flow.protocol() == ip::kUdp && streaming_timeout) mapping.special = Mapping::kCounting;
    if (streams.size() != 0) adopt_streams(mapping);
    created = mappings.insert(mapping, timeout_of(mapping));
  }
  if (!created) {
    failures_++;
    return choice ? Drop::kTableFull : Drop::kNoPort;
  }
  mapper->took(*choice);
  return Drop::kNone;
}

// A helper sees a packet before the rewriter does, so a stream may be older than its mapping.
void Rewriter::adopt_streams(Mapping& mapping) {
  for (unsigned which = 0; which < 2; which++) {
    if (streams.look_up(mapping.keys[which])) mapping.special |= Mapping::kEdited << which;
  }
}

bool Rewriter::save(const EditedStream& stream) {
  Entry entry = mappings.look_up(stream.flow);
  Millis timeout = stream_timeout(entry ? mappings.timeout(entry) : timeouts.tcp_opening);
  if (auto old = streams.look_up(stream.flow)) {
    streams.update(old, stream, timeout);
  } else if (!streams.insert(stream, timeout)) {
    return false;
  }
  if (entry && (entry->special & Mapping::kEdited << entry.which()) == 0) {
    Mapping next = *entry;
    next.special |= Mapping::kEdited << entry.which();
    update(entry, next);
  }
  return true;
}

void Rewriter::follow_stream(Entry entry, unsigned edited, const Work& work) {
  uint8_t* header = work.ip + work.flow.transport;
  uint8_t flags = work.flow.tcp_flags;
  bool from_sender = entry.which() == edited;
  auto found = streams.find(entry->keys[edited]);
  // A SYN with another number begins a new connection between the same ports.
  if (found && from_sender && (flags & tcp::kSyn) != 0 &&
      load_be32(header + tcp::kSequence) + 1 != found->first) {
    streams.erase(std::exchange(found, {}));
  }
  if (!found) {
    Mapping next = *entry;
    next.special &= ~(Mapping::kEdited << edited);
    return update(entry, next);
  }

  EditedStream stream = *found;
  bool changed = false;
  if ((flags & tcp::kSyn) == 0 && from_sender) {
    stream.shift_sequence(header);
  } else if ((flags & (tcp::kSyn | tcp::kAck)) == tcp::kAck) {
    stream.unshift_acknowledgments(header);
    changed = stream.acknowledge(load_be32(header + tcp::kAcknowledgment));
  }
  Millis timeout = stream_timeout(mappings.timeout(entry));
  if (changed || streams.timeout(found) != timeout) streams.update(found, stream, timeout);
}

// A flow is streaming once it has had three packets, and not all in one direction.
void Rewriter::count_datagram(Entry entry) {
  if (entry->packets[entry.which()] == 2) return;
  Mapping next = *entry;
  next.packets[entry.which()]++;
  if (next.packets[0] + next.packets[1] == 3) next.special &= ~Mapping::kCounting;
  update(entry, next);
}

void Rewriter::treat_specially(Entry entry, const Work& work) {
  if ((entry->special & Mapping::kCounting) != 0) count_datagram(entry);
  // A hot-swap may have kept the mappings and taken the helper away.
  for (unsigned which = 0; which < 2 && streams.capacity() != 0; which++) {
    if ((entry->special & Mapping::kEdited << which) != 0) follow_stream(entry, which, work);
  }
}

template <Kind K>
[[gnu::always_inline]] inline Drop Rewriter::decide(unsigned input, Work& work) {
  const Flow& flow = work.flow;
  Drop drop = work.drop == Drop::kNone && !handles(K, flow.kind) ? Drop::kUnsupported : work.drop;
  Entry entry;
  if (drop == Drop::kNone) [[likely]]
    entry = mappings.look_up(table_key(K, flow.key, flow.kind == Flow::kEchoReply), work.hash);
  if (!entry) [[unlikely]] {
    if (const auto& pass = inputs[input].pass; pass && drop != Drop::kTruncated && drop != Drop::kMalformed) {
      work.output = *pass;
      return Drop::kNone;
    }
    if (drop != Drop::kNone) return drop;
    if (flow.kind == Flow::kEchoReply) return Drop::kNoFlow;
    Entry created;
    if (drop = create(input, table_key(K, flow.key, false), created); drop != Drop::kNone) return drop;
    entry = created;
  }

  mappings.touch(entry);
  if (K != Kind::kUdp && flow.kind == Flow::kTcp) {
    TcpProgress progress = entry->progress.after(flow, entry.which(), TcpProgress::Evidence::kPayload);
    if (progress != entry->progress) [[unlikely]] {
      Mapping next = *entry;
      next.progress = progress;
      update(entry, next);
    }
  }
  if (entry->special != 0) [[unlikely]]
    treat_specially(entry, work);
  rewrite(work.ip, flow, entry->to(entry.which()));
  work.output = entry->outputs[entry.which()];
  return Drop::kNone;
}

template <Kind K>
void Rewriter::process_as(unsigned input, std::span<Work> batch) {
  for_each_flow(
      mappings, batch, [](const Flow& flow) { return table_key(K, flow.key, flow.kind == Flow::kEchoReply); },
      [&](Work& work) { return decide<K>(input, work); });
}

void Rewriter::process(unsigned input, std::span<Work> batch) {
  switch (kind) {
    case Kind::kIp:
      return process_as<Kind::kIp>(input, batch);
    case Kind::kTcp:
      return process_as<Kind::kTcp>(input, batch);
    case Kind::kUdp:
      return process_as<Kind::kUdp>(input, batch);
    case Kind::kPing:
      return process_as<Kind::kPing>(input, batch);
  }
}

std::optional<FlowKey> Rewriter::expect(unsigned input, const FlowKey& flow) {
  FlowKey key = table_key(kind, flow, false);
  Entry entry = mappings.find(key);
  if (!entry && create(input, key, entry) != Drop::kNone) return std::nullopt;
  // The ports of a connection that has ended are being used again.
  if (entry->progress.closed()) {
    Mapping next = *entry;
    next.progress = {};
    update(entry, next);
  }
  return entry->to(entry.which());
}

bool Rewriter::rewrite_error(uint8_t* header, const Flow& flow) {
  uint8_t protocol = flow.key.protocol();
  if (kind == Kind::kUdp && protocol != ip::kTcp && protocol != ip::kUdp) return false;
  uint8_t* quoted = header + flow.transport + icmp::kSize;
  quoted += ip::header_size(quoted);
  // An error does not keep a mapping alive (RFC 5508, REQ-6).
  Entry entry = mappings.look_up(table_key(kind, flow.key, quoted[0] == icmp::kEcho));
  if (!entry) return false;
  // The sender checks the quoted sequence number against its own (RFC 5927, 4.1).
  if (unsigned sent = 1 - entry.which();
      (entry->special & Mapping::kEdited << sent) != 0 && streams.size() != 0) {
    if (auto stream = streams.look_up(entry->keys[sent]))
      store_be32(quoted + tcp::kSequence, stream->unshifted(load_be32(quoted + tcp::kSequence)));
  }
  rewrite(header, flow, entry->to(entry.which()).with_protocol(protocol));
  return true;
}

Drop rewrite_error(std::span<Rewriter* const> rewriters, std::span<uint8_t> packet) {
  Flow flow;
  if (Drop drop = parse_flow(packet, flow); drop != Drop::kNone) return drop;
  if (flow.kind != Flow::kIcmpError) {
    Bytes message = packet.first(ip::length(packet.data())).subspan(flow.transport);
    if (flow.key.protocol() != ip::kIcmp ||
        (message[0] != icmp::kSourceQuench && message[0] != icmp::kRedirect))
      return Drop::kUnsupported;
    if (Drop drop = parse_icmp_error(message, flow); drop != Drop::kNone) return drop;
  }
  auto rewrites = [&](Rewriter* rewriter) { return rewriter->rewrite_error(packet.data(), flow); };
  return std::ranges::any_of(rewriters, rewrites) ? Drop::kNone : Drop::kNoFlow;
}

std::optional<FlowKey> Rewriter::peek(const FlowKey& flow) const {
  const Mapping* mapping = mappings.capacity() == 0 ? nullptr : mappings.peek(flow);
  if (mapping == nullptr) return std::nullopt;
  return mapping->to(mapping->keys[0] == flow ? 0 : 1);
}

std::string Rewriter::describe(uint8_t protocol) {
  std::string text;
  for (uint32_t slot = 0; slot < mappings.slots(); slot++) {
    Entry entry = mappings.at(slot);
    if (!entry || entry->keys[0].protocol() != protocol) continue;
    int64_t seconds = (int64_t{mappings.timeout(entry)} - mappings.idle(entry) + 999) / 1000;
    for (unsigned which = 0; which < 2; which++) {
      text += describe_flow(entry->keys[which]) + " => " + describe_flow(entry->to(which));
      const EditedStream* stream = streams.size() == 0 ? nullptr : streams.peek(entry->keys[which]);
      if (int32_t shift = stream ? sequence_distance(stream->shifted(stream->next), stream->next) : 0)
        text += fmt::format(" seq {:+}", shift);
      text += fmt::format(" [{}{} {}{}] i{} exp{}\n", which == 0 ? "*" : "", entry->outputs[0],
                          which == 1 ? "*" : "", entry->outputs[1], entry->input, seconds);
    }
  }
  return text;
}

}  // namespace flowkeel
