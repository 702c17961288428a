// The part of Shard that reads messages.
#include <flowkeel/chain/shard.hh>
#include <flowkeel/net/headers6.hh>

namespace flowkeel::chain {

void Shard::dispatch(Link& link, Type type, Reader& in, Micros now) {
  switch (type) {
    case Type::kProbe:
      if (auto probe = codec::read<Probe>(in); in.ok()) {
        if (Stage* stage = stage_of(probe.stream)) stage->notice_head(link, probe.stream);
        if (Replica* replica = replica_of(probe.stream, link)) replica->on_probe(probe, in.rest(), now);
      }
      break;
    case Type::kLog:
      if (auto log = codec::read<LogBytes>(in); in.ok()) {
        if (Replica* replica = replica_of(log.stream, link)) replica->on_log(log, in.rest());
      }
      break;
    case Type::kAck:
      if (auto ack = codec::read<Ack>(in); in.ok()) on_ack(link, ack, now);
      break;
    case Type::kPacket:
      if (auto start = codec::read<PacketStart>(in); in.ok())
        on_packet(start, link.receive_start(start, in.rest()));
      break;
    case Type::kPacketRest:
      on_packet(link.last_start(), link.receive_rest(in.rest()));
      break;
    case Type::kHandover:
      if (auto step = codec::read<HandoverStep>(in); in.ok()) {
        if (Stage* stage = stage_of(step.stream)) stage->on_handover(link, step, now);
      }
      break;
    default:
      break;
  }
}

Stage* Shard::stage_of(Stream stream) const {
  return stream.function < streams_.size() ? streams_[stream.function] : nullptr;
}

Replica* Shard::replica_of(Stream stream, const Link& from) const {
  Stage* stage = stage_of(stream);
  if (stage == nullptr || !stage->replica) return nullptr;
  bool current = stage->replica->stream().term == stream.term && stage->replica->head() == &from;
  return current || !settings_.tuning.safeguards.epochs ? &*stage->replica : nullptr;
}

void Shard::on_ack(const Link& from, const Ack& ack, Micros now) {
  Stage* stage = stage_of(ack.stream);
  if (stage == nullptr || !stage->head || stage->head->stream().term != ack.stream.term) return;
  if (stage->head->on_ack(from, ack, now)) host_.wake_node();
}

void Shard::on_packet(const PacketStart& start, Bytes bytes) {
  if (bytes.empty()) return;
  Stage* stage = stage_of(start.stream);
  if (stage == nullptr || start.direction > Direction::kReverse) return drops_.count(Drop::kMalformed);
  // Nothing comes over the fabric from the end of the chain.
  const Stage* last = start.direction == Direction::kForward ? path_.back() : path_.front();
  if (stage == last && start.relayed == PacketStart::Via::kOnward) return drops_.count(Drop::kMalformed);
  // Functions are promised a checked header, and the function before may have sent anything.
  if (Drop drop = check_ip_lengths(bytes); drop != Drop::kNone) return drops_.count(drop);
  std::optional<Packet> packet = host_.make_packet(bytes);
  if (!packet) return drops_.count(Drop::kNoMemory);
  stage->receive(start, *packet);
}

}  // namespace flowkeel::chain
