#include <flowkeel/functions/translator.hh>

#include <flowkeel/net/rewrite.hh>

namespace flowkeel {
namespace {

using Style = Translator::Style;

// The key under which a packet is looked up. `side` is 0 for the inside and 1 for the outside.
inline FlowKey match_key(Style style, const FlowKey& flow, unsigned side) {
  if (style == Style::kFlow) return flow.tagged(side);
  return side == 0 ? flow.source_only() : flow.destination_only().tagged(1);
}

bool is_icmp_reply(const Flow& flow) {
  return flow.kind == Flow::kEchoReply || flow.kind == Flow::kIcmpError;
}

}  // namespace

Drop Translator::create(unsigned input, const Flow& flow, Entry& created) {
  if (is_icmp_reply(flow)) return Drop::kNoFlow;
  if (flow.kind == Flow::kTcp && !TcpProgress::opens(flow.tcp_flags)) return Drop::kNoFlow;
  auto reply_key = [&](const FlowKey& to) { return match_key(style, to.reversed(), 1); };
  auto to = inputs[input].apply(
      flow.key, sharding, [&] { return dice_.roll(); },
      [&](const FlowKey& candidate) { return !mappings.look_up(reply_key(candidate)); });
  if (!to) return Drop::kNoPort;
  Mapping mapping;
  mapping.keys = {match_key(style, flow.key, 0), reply_key(*to)};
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
  TcpProgress progress = entry->progress.after(flow, entry.which(), TcpProgress::Evidence::kAck);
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
  if (work.drop != Drop::kNone) [[unlikely]]
    return work.drop;
  if (flow.kind > Flow::kIcmpError) [[unlikely]]
    return Drop::kUnsupported;
  // A ping's mapping carries requests out and replies in, and nothing else.
  if (flow.kind == (input == 0 ? Flow::kEchoReply : Flow::kEcho)) [[unlikely]]
    return Drop::kNoFlow;
  Entry entry = mappings.look_up(match_key(S, flow.key, input), work.hash);
  if (!entry) [[unlikely]] {
    if (inputs[input].action != Pattern::Action::kMap) return Drop::kNoFlow;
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
  }
}

}  // namespace flowkeel
