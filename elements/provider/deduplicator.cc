#include "elements/provider/deduplicator.hh"

#include "elements/common/arguments.hh"
#include "elements/common/ippacket.hh"

#include <click/error.hh>

#include <nlohmann/json.hpp>

namespace flowkeel {
namespace {

constexpr unsigned kAckIntervalMs = 20;
constexpr size_t kPacketsForAnAck = 32;

}  // namespace

int Deduplicator::configure(Vector<String>& conf, ErrorHandler* errh) {
  IPAddress own;
  IPAddress peer;
  uint64_t cache = 16 << 20;
  if (Args(conf, this, errh)
          .read_mp("ADDRESS", own)
          .read_mp("PEER", peer)
          .read("CACHE", SizeArg(), cache)
          .complete() < 0)
    return -1;
  _bits = std::countr_zero(cache);
  if (!std::has_single_bit(cache) || _bits < redundancy::kLeastBits || _bits > redundancy::kMostBits)
    return errh->error("CACHE must be a power of two from 256 KiB to 1 GiB");
  _address = to_ipv4(own);
  _peer = to_ipv4(peer);
  _state.open(router(), name().c_str());
  return 0;
}

int Deduplicator::initialize(ErrorHandler* errh) {
  _end = std::make_unique<redundancy::LinkEnd>();
  if (!_end->allocate(_bits, random_seed())) return errh->error("not enough memory; lower CACHE");
  if (threaded()) _mutex = &_turns;
  _timer.initialize(this);
  _timer.schedule_after_msec(kAckIntervalMs);
  return 0;
}

void Deduplicator::take_state(Element* old, ErrorHandler*) {
  auto* former = static_cast<Deduplicator*>(old->cast(class_name()));
  if (former == nullptr || former->_bits != _bits || former->_address != _address || former->_peer != _peer)
    return;
  std::swap(_end, former->_end);
  _volumes = former->_volumes;
}

// Null if nothing goes on.
Packet* Deduplicator::convert(int port, Packet* packet) {
  const Bytes given = ip_bytes(packet);
  const auto [drop, result] =
      port == 0 ? redundancy::LinkEnd::Arrival{Drop::kNone, _end->send(given)} : _end->receive(given);
  _volumes[port].plain += (port == 0 ? given : result).size();
  _volumes[port].coded += (port == 0 ? result : given).size();
  if (drop != Drop::kNone) _drops.count(drop);
  if (result.data() == given.data()) return packet;
  Packet* made = result.empty() ? nullptr : make_ip_packet(result);
  if (made != nullptr) made->copy_annotations(packet);
  if (made == nullptr && !result.empty()) _drops.count(Drop::kNoMemory);
  packet->kill();
  return made;
}

Packet* Deduplicator::make_ack() {
  const Bytes ack = _end->acknowledge(_address, _peer);
  _volumes[0].coded += ack.size();
  return make_ip_packet(ack);
}

// Nothing is sent during a turn, as the other end may be in this graph.
void Deduplicator::receive(int port, Packet* first) {
  std::array<PacketList, 2> leaving;
  for (const Turn turn(*this); first != nullptr;) {
    Packet* packet = std::exchange(first, first->next());
    packet->set_next(nullptr);
    if (Packet* result = convert(port, packet)) leaving[port].append(result);
    if (Packet* ack = _end->decoder.owed() >= kPacketsForAnAck ? make_ack() : nullptr) leaving[0].append(ack);
  }
  send(1, leaving[1]);
  send(0, leaving[0]);
}

void Deduplicator::run_timer(Timer*) {
  PacketList acks;
  if (const Turn turn(*this); _end->decoder.owed() != 0) {
    if (Packet* ack = make_ack()) acks.append(ack);
  }
  send(0, acks);
  _timer.schedule_after_msec(kAckIntervalMs);
}

std::string Deduplicator::status() const {
  auto counts = [](const Volume& volume) {
    return nlohmann::json{{"plain", volume.plain}, {"coded", volume.coded}};
  };
  return nlohmann::json{
      {"sent", counts(_volumes[0])}, {"received", counts(_volumes[1])}, {"resets", _end->encoder.resets}}
      .dump();
}

void Deduplicator::add_handlers() {
  add_reader<Deduplicator, &Deduplicator::status>("status");
  add_reader<Deduplicator, &Deduplicator::drops>("drops");
}

EXPORT_ELEMENT(Deduplicator)

}  // namespace flowkeel
