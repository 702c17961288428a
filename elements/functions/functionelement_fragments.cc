// The part of FunctionElement that shows a function whole datagrams, in a graph with no gateway to do it.
#include "elements/common/stamp.hh"
#include "elements/functions/functionelement.hh"

namespace flowkeel {
namespace {

edge::Reassembler::Clock fragment_clock() { return Timestamp::recent_steady().msecval(); }

// The identifiers in the tags of an Ethernet header. Each VLAN may have the same addresses.
uint64_t vlans_of(Bytes link) {
  uint64_t vlans = 0;
  for (size_t at = ether::kSize; at + 4 <= link.size(); at += 4)
    vlans = std::rotl(vlans, 12) ^ (load<Be16>(&link[at]).value() & 0xfff);
  return vlans;
}

// A packet with the annotations and the link header of `model`, whose IP header is at `header`, and then `datagram`.
Packet* repack(const Packet* model, const uint8_t* header, Bytes datagram) {
  size_t link = header - model->data();
  WritablePacket* packet = Packet::make(Packet::default_headroom, nullptr, link + datagram.size(), 0);
  if (packet == nullptr) return nullptr;
  Writer out(packet->data());
  out.put_bytes({model->data(), link});
  out.put_bytes(datagram);
  packet->copy_annotations(model);
  packet->set_network_header(packet->data() + link,
                             is_ipv6(datagram) ? ip6::kSize : ip::header_size(datagram.data()));
  return packet;
}

}  // namespace

void FunctionElement::expire_fragments() {
  for (auto& [port, reassembler] : _reassemblers) reassembler.expire(fragment_clock());
}

void FunctionElement::take_fragment(Scratch& scratch, int port, Packet* fragment, Departures& departures) {
  Bytes bytes = ip_bytes(fragment);
  std::optional<edge::Reassembler::Whole> whole;
  // A replay would lack the pieces that came before its snapshot. And a fragment has no port to choose a shard by,
  // so its flow may be in another.
  if (current_journal != nullptr || _scratch.size() > 1) {
    scratch.drops.count(Drop::kFragment);
  } else {
    edge::Reassembler& reassembler = _reassemblers.try_emplace(port, scratch.drops).first->second;
    whole = reassembler.add(bytes, fragment_clock(), vlans_of({fragment->data(), bytes.data()}));
  }
  Packet* packet = whole ? repack(fragment, bytes.data(), whole->bytes) : nullptr;
  fragment->kill();
  if (packet == nullptr) return scratch.drops.count(Drop::kNoMemory, whole ? 1 : 0);
  // The stamps of the earlier pieces are gone, so it waits for the whole log.
  if (_state.claimed()) start_stamp(packet, 0);

  Work& work = scratch.work[0];
  scratch.packets[0] = packet;
  work.ip = const_cast<uint8_t*>(packet->network_header());
  work.size = whole->bytes.size();
  process(part(), port, {&work, 1});
  packet = scratch.packets[0];
  if (!settle(scratch, work, packet)) return;

  // The function may have put an answer of its own in the datagram's place.
  bytes = ip_bytes(packet);
  std::vector<edge::Datagram> pieces;
  if (bytes.size() > whole->largest_fragment && edge::may_fragment(bytes))
    pieces = edge::fragments(bytes, whole->largest_fragment);
  if (pieces.empty()) return depart(scratch, departures, work.output, packet);
  for (const edge::Datagram& piece : pieces) {
    Packet* copy = repack(packet, bytes.data(), piece);
    copy != nullptr ? depart(scratch, departures, work.output, copy) : scratch.drops.count(Drop::kNoMemory);
  }
  packet->kill();
}

}  // namespace flowkeel
