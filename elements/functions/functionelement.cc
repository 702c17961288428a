#include "elements/functions/functionelement.hh"

#include "elements/common/ippacket.hh"
#include "elements/common/stamp.hh"

namespace flowkeel {
namespace {

constexpr unsigned kExpiryIntervalMs = 20;

}  // namespace

void* FunctionElement::cast(const char* name) {
  if (std::string_view(name) == "FlowkeelShardedFunction" && _scratch.size() > 1) return this;
  return std::string_view(name) == "FlowkeelFunction" ? this : ListElement::cast(name);
}

size_t FunctionElement::open_state(bool per_shard) {
  _state.open(router(), name().c_str());
  _scratch.resize(per_shard ? _state.shards() : 1);
  return _scratch.size();
}

DropCounters FunctionElement::all_drops() const {
  DropCounters all;
  for (const Scratch& scratch : _scratch) all.add(scratch.drops);
  return all;
}

Args& FunctionElement::read_capacity(Args& args, const char* keyword) {
  return args.read(keyword, BoundedIntArg(1U, kLargestTable), _capacity);
}

Args& FunctionElement::read_timeouts(Args& args, Timeouts& timeouts) {
  return args.read("TCP_TIMEOUT", TimeoutArg(), timeouts.tcp)
      .read("TCP_TRANSITORY_TIMEOUT", TimeoutArg(), timeouts.tcp_opening)
      .read("UDP_TIMEOUT", TimeoutArg(), timeouts.udp)
      .read("ICMP_TIMEOUT", TimeoutArg(), timeouts.icmp);
}

int FunctionElement::initialize(ErrorHandler* errh) {
  for (size_t part = 0; part < _scratch.size(); part++) {
    if (allocate(part, (_capacity + _scratch.size() - 1) / _scratch.size())) continue;
    return errh->error("not enough memory for %u flows; lower the capacity", _capacity);
  }
  _timer.initialize(this);
  if (_state.claimed()) return 0;
  _timer.schedule_after_msec(kExpiryIntervalMs);
  // Outside a chain nothing divides the flows, so threads take turns. One lock serves all these elements,
  // because packets pass through them in both orders.
  static std::recursive_mutex turns;
  if (threaded()) _mutex = &turns;
  return 0;
}

void FunctionElement::add_handlers() {
  add_reader<FunctionElement, &FunctionElement::drops>("drops");
  if (_browser) add_flow_handlers();
}

void FunctionElement::keep_time() {
  if (!_state.claimed()) _state.set_time(Timestamp::recent_steady().msecval());
}

void FunctionElement::run_timer(Timer*) {
  Turn turn(*this);
  keep_time();
  _state.expire();
  expire_fragments();
  _timer.schedule_after_msec(kExpiryIntervalMs);
}

// Takes up to kBatch packets off the list, and returns the rest. It stops short only at a fragment.
inline Packet* FunctionElement::gather(Scratch& scratch, Packet* next, size_t& count) const {
  while (next != nullptr && count < kBatch) {
    Bytes bytes = ip_bytes(next);
    if (edge::is_fragment(bytes) && _reassembles) [[unlikely]]
      break;
    Packet* packet = std::exchange(next, next->next());
    if (_rewrites && packet->shared()) [[unlikely]] {
      packet->set_next(nullptr);
      packet = packet->uniqueify();
      if (packet == nullptr) {
        scratch.drops.count(Drop::kNoMemory);
        continue;
      }
      bytes = ip_bytes(packet);
    }
    scratch.work[count].ip = const_cast<uint8_t*>(bytes.data());  // written only if `_rewrites`
    scratch.work[count].size = bytes.size();
    scratch.packets[count++] = packet;
  }
  return next;
}

Packet*& FunctionElement::packet_of(const Work& work) {
  Scratch& scratch = _scratch[part()];
  return scratch.packets[&work - scratch.work.data()];
}

void FunctionElement::send_back(int port, Work& work, Bytes answer, Bytes link) {
  WritablePacket* packet = Packet::make(Packet::default_headroom, nullptr, link.size() + answer.size(), 0);
  if (packet == nullptr) return;
  Packet*& cause = packet_of(work);
  packet->copy_annotations(cause);
  Writer out(packet->data());
  out.put_bytes(link);
  work.ip = out.position();
  work.size = answer.size();
  out.put_bytes(answer);
  packet->set_network_header(work.ip, is_ipv6(answer) ? ip6::kSize : ip::kSize);
  if (!is_ipv6(answer)) packet->set_dst_ip_anno(IPAddress(load<uint32_t>(work.ip + ip::kDestination)));
  std::exchange(cause, packet)->kill();
  _scratch[part()].drops.count(std::exchange(work.drop, Drop::kNone));
  work.output = 1 - port;
}

inline void FunctionElement::emit(Scratch& scratch, int port, const PacketList& list) {
  if (port < noutputs()) [[likely]]
    return send(port, list);
  // A mapping has outlived the graph that had this output.
  scratch.drops.count(Drop::kNoRoute, list.count);
  Packet* packet = list.first;
  for (unsigned i = 0; i < list.count; i++) std::exchange(packet, packet->next())->kill();
}

// Acts on the function's verdict. True if the packet goes on.
inline bool FunctionElement::settle(Scratch& scratch, const Work& work, Packet* packet) const {
  if (work.drop != Drop::kNone) [[unlikely]] {
    scratch.drops.count(work.drop);
    if (packet != nullptr) packet->kill();
    return false;
  }
  if (packet == nullptr) [[unlikely]]
    return false;  // it was for the function itself
  if (work.stamp != 0) raise_stamp(packet, work.stamp);
  if (_sets_destination && !work.is_ipv6())
    packet->set_dst_ip_anno(IPAddress(load<uint32_t>(work.ip + ip::kDestination)));
  return true;
}

inline void FunctionElement::scatter(Scratch& scratch, size_t count) {
  // A downstream element may push back into this one, so nothing is sent until the scratch space is free.
  std::array<std::pair<uint8_t, Packet*>, kBatch> others;
  size_t other_count = 0;
  PacketList list;
  uint8_t port = 0;
  for (size_t i = 0; i < count; i++) {
    const Work& work = scratch.work[i];
    Packet* packet = scratch.packets[i];
    if (!settle(scratch, work, packet)) continue;
    if (list.count == 0) port = work.output;
    if (work.output == port) [[likely]] {
      list.append(packet);
    } else {
      others[other_count++] = {work.output, packet};
    }
  }
  emit(scratch, port, list);

  for (size_t i = 0; i < other_count; i++) {
    if (others[i].second == nullptr) continue;
    list = {};
    for (size_t j = i; j < other_count; j++) {
      if (others[j].first == others[i].first) list.append(std::exchange(others[j].second, nullptr));
    }
    emit(scratch, others[i].first, list);
  }
}

void FunctionElement::receive(int port, Packet* first) {
  Turn turn(*this);
  auto shared = _state.lock();  // already held, unless the packets come from a task or a timer
  keep_time();
  Scratch& scratch = _scratch[part()];
  while (first != nullptr) {
    size_t count = 0;
    first = gather(scratch, first, count);
    if (count != 0) [[likely]] {
      process(part(), port, {scratch.work.data(), count});
      scatter(scratch, count);
    }
    if (first != nullptr && count < kBatch) [[unlikely]] {
      Packet* fragment = std::exchange(first, first->next());
      fragment->set_next(nullptr);
      take_fragment(scratch, port, fragment);
    }
  }
}

}  // namespace flowkeel
