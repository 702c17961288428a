#include <flowkeel/functions/translator.hh>

#include <flowkeel/net/rewrite.hh>
#include <flowkeel/net/sharding.hh>

namespace flowkeel {
namespace {

using Style = Translator::Style;

// The key under which a packet is looked up. `side` is 0 for the inside and 1 for the outside.
inline FlowKey match_key(Style style, const FlowKey& flow, unsigned side) {
  if (style == Style::kRewriter) return flow;
  if (style == Style::kFlow) return flow.tagged(side);
  return side == 0 ? flow.source_only() : flow.destination_only().tagged(1);
}

bool is_icmp_reply(const Flow& flow) {
  return flow.kind == Flow::kEchoReply || flow.kind == Flow::kIcmpError;
}

}  // namespace

std::optional<FlowKey> Translator::choose_reply_key(unsigned input, const FlowKey& original) {
  const Pattern& pattern = inputs[input];
  Ipv4 source = original.source();
  if (!pattern.sources.empty()) source = pattern.sources[hash_key(source.raw, 0) % pattern.sources.size()];
  Ipv4 destination = pattern.destination.value_or(original.destination());
  Be16 destination_port =
      pattern.destination_port ? Be16::of(*pattern.destination_port) : original.destination_port();

  FlowKey reply;
  unsigned shard = shard_of_port(original.source_port(), shards);
  auto is_free = [&](uint16_t port) {
    if (shard_of_port(Be16::of(port), shards) != shard) return false;
    reply = match_key(
        style, FlowKey::of(destination, destination_port, source, Be16::of(port), original.protocol()), 1);
    return !mappings.look_up(reply);
  };

  uint16_t own = original.source_port().value();
  PortRange range = pattern.source_ports.value_or(PortRange{own, own});
  if (pattern.port_choice == Pattern::PortChoice::kPreserve && range.contains(own) && is_free(own))
    return reply;

  next_port_.resize(inputs.size());
  bool sequential = pattern.port_choice == Pattern::PortChoice::kSequential;
  uint32_t tries = kPortTries * shards;
  // Neighbouring ports are taken together, so in a large range most tries jump. A small one is searched whole.
  uint32_t walk = range.size() <= tries ? range.size() : sequential ? tries / 2 : 0;
  // Both are soft, so a replay must be told them.
  uint64_t draw = observed(sequential ? next_port_[input] : random());
  uint32_t offset = draw % range.size();
  for (uint32_t tried = 0; tried < std::min(range.size(), tries); tried++) {
    if (is_free(range.low + offset)) {
      next_port_[input] = (offset + 1) % range.size();
      return reply;
    }
    offset = (tried < walk ? offset + 1 : hash_key(tried, draw)) % range.size();
  }
  return std::nullopt;
}

Drop Translator::create(unsigned input, const Flow& flow, Entry& created) {
  if (style != Style::kRewriter) {
    if (is_icmp_reply(flow)) return Drop::kNoFlow;
    if (flow.kind == Flow::kTcp && !TcpProgress::opens(flow.tcp_flags)) return Drop::kNoFlow;
  }
  auto reply = choose_reply_key(input, flow.key);
  if (!reply) return Drop::kNoPort;
  Mapping mapping;
  mapping.keys = {match_key(style, flow.key, 0), *reply};
  mapping.peer = flow.key.destination();
  mapping.peer_port = flow.key.destination_port();
  mapping.outputs = {inputs[input].output, inputs[input].reply_output};
  created = mappings.insert(mapping, timeout_of(flow.key.protocol(), {}, timeouts));
  return created ? Drop::kNone : Drop::kTableFull;
}

void Translator::track(Entry entry, const Flow& flow) {
  if (entry->shared) return;
  if (style == Style::kEndpoint) {
    FlowKey outbound = entry.which() == 0 ? flow.key : flow.key.reversed();
    if (outbound.destination() != entry->peer || outbound.destination_port() != entry->peer_port) {
      // Strangers may send to the mapping, but only the inside host can change it.
      if (entry.which() == 1 || (flow.tcp_flags & tcp::kRst) != 0) return;
      Mapping next = *entry;
      next.shared = !next.progress.closed();
      next.peer = outbound.destination();
      next.peer_port = outbound.destination_port();
      next.progress = TcpProgress{}.after(flow, 0, TcpProgress::Evidence::kAck);
      return mappings.update(entry, next, next.shared ? timeouts.tcp : next.progress.timeout(timeouts));
    }
  }
  auto evidence = style == Style::kRewriter ? TcpProgress::Evidence::kPayload : TcpProgress::Evidence::kAck;
  TcpProgress progress = entry->progress.after(flow, entry.which(), evidence);
  if (progress == entry->progress) return;
  Mapping next = *entry;
  next.progress = progress;
  mappings.update(entry, next, progress.timeout(timeouts));
}

template <Style S>
inline void Translator::translate(Entry entry, Work& work) {
  const Flow& flow = work.flow;
  // An error does not keep a mapping alive (RFC 5508, REQ-6).
  if (flow.kind != Flow::kIcmpError) mappings.touch(entry);
  if (flow.kind == Flow::kTcp) track(entry, flow);

  FlowKey to = entry->keys[1 - entry.which()].reversed();
  if constexpr (S == Style::kEndpoint) {
    FlowKey peer = entry.which() == 0 ? flow.key.destination_only() : flow.key.source_only();
    to = {to.addresses | peer.addresses, to.rest | peer.rest};
  }
  rewrite(work.ip, flow, to);
  work.output = entry->outputs[entry.which()];
}

template <Style S>
inline Drop Translator::decide(unsigned input, Work& work) {
  const Flow& flow = work.flow;
  Drop drop = work.drop;
  if (drop == Drop::kNone && flow.kind > (S == Style::kRewriter ? Flow::kUdp : Flow::kIcmpError)) {
    drop = Drop::kUnsupported;
  }
  Entry entry;
  if (drop == Drop::kNone) [[likely]] {
    // A ping's mapping carries requests out and replies in, and nothing else.
    if (S != Style::kRewriter && flow.kind == (input == 0 ? Flow::kEchoReply : Flow::kEcho))
      return Drop::kNoFlow;
    entry = mappings.look_up(match_key(S, flow.key, input), work.hash);
  }
  if (!entry) [[unlikely]] {
    const Pattern& pattern = inputs[input];
    if (pattern.action == Pattern::Action::kPass && drop != Drop::kTruncated && drop != Drop::kMalformed) {
      work.output = pattern.output;
      return Drop::kNone;
    }
    if (drop != Drop::kNone) return drop;
    if (pattern.action != Pattern::Action::kMap) return Drop::kNoFlow;
    Entry created;
    if (Drop refused = create(input, flow, created); refused != Drop::kNone) return refused;
    entry = created;
  }
  translate<S>(entry, work);
  return Drop::kNone;
}

template <Style S>
void Translator::process_as(unsigned input, std::span<Work> batch) {
  for_each_flow(
      mappings, batch, [&](const Flow& flow) { return match_key(S, flow.key, input); },
      [&](Work& work) { return decide<S>(input, work); });
}

void Translator::process(unsigned input, std::span<Work> batch) {
  switch (style) {
    case Style::kEndpoint:
      return process_as<Style::kEndpoint>(input, batch);
    case Style::kFlow:
      return process_as<Style::kFlow>(input, batch);
    case Style::kRewriter:
      return process_as<Style::kRewriter>(input, batch);
  }
}

}  // namespace flowkeel
