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
  // Outside a chain nothing divides the flows, so threads take turns.
  static std::recursive_mutex common_turns;
  if (threaded()) _mutex = _shares_tables ? &common_turns : &_turns;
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

bool FunctionElement::replace(Work& work, Bytes bytes, Bytes link) {
  WritablePacket* packet = Packet::make(Packet::default_headroom, nullptr, link.size() + bytes.size(), 0);
  if (packet == nullptr) return false;
  Packet*& cause = packet_of(work);
  packet->copy_annotations(cause);
  Writer out(packet->data());
  out.put_bytes(link);
  work.ip = out.position();
  work.size = bytes.size();
  out.put_bytes(bytes);
  packet->set_network_header(work.ip, is_ipv6(bytes) ? ip6::kSize : ip::header_size(work.ip));
  if (!is_ipv6(bytes)) packet->set_dst_ip_anno(IPAddress(load<uint32_t>(work.ip + ip::kDestination)));
  std::exchange(cause, packet)->kill();
  return true;
}

void FunctionElement::send_back(int port, Work& work, Bytes answer, Bytes link) {
  if (!replace(work, answer, link)) return;
  _scratch[part()].drops.count(std::exchange(work.drop, Drop::kNone));
  work.output = 1 - port;
}

inline void FunctionElement::Departures::add(uint8_t port, Packet* packet) {
  Group* group = std::find_if(groups + 1, groups + count, [&](const Group& one) { return one.port == port; });
  if (group == groups + count) groups[count++] = {port, nullptr, nullptr, 0};
  (group->count++ != 0 ? group->last->next() : group->first) = packet;
  group->last = packet;
}

void FunctionElement::depart(Scratch& scratch, Departures& departures, uint8_t port, Packet* packet) const {
  if (port < noutputs()) [[likely]]
    return departures.add(port, packet);
  // A mapping has outlived the graph that had this output.
  scratch.drops.count(Drop::kNoRoute);
  packet->kill();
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

inline void FunctionElement::scatter(Scratch& scratch, size_t count, Departures& departures) const {
  // Most packets go the way of the first, and their list is kept in registers.
  const uint8_t usual = scratch.work[0].output < noutputs() ? scratch.work[0].output : 0;
  Packet* first = nullptr;
  Packet* last = nullptr;
  unsigned listed = 0;
  for (size_t i = 0; i < count; i++) {
    const Work& work = scratch.work[i];
    Packet* packet = scratch.packets[i];
    if (!settle(scratch, work, packet)) continue;
    if (work.output != usual) [[unlikely]] {
      depart(scratch, departures, work.output, packet);
      continue;
    }
    listed++ != 0 ? last->set_next(packet) : void(first = packet);
    last = packet;
  }
  departures.groups[0] = {usual, first, last, listed};
}

Packet* FunctionElement::take_batch(int port, Packet* first, Departures& departures) {
  Turn turn(*this);
  keep_time();
  Scratch& scratch = _scratch[part()];
  size_t count = 0;
  first = gather(scratch, first, count);
  if (count != 0) [[likely]] {
    process(part(), port, {scratch.work.data(), count});
    if (_patience != 0) keep_early_ones(port, {scratch.work.data(), count});
    scatter(scratch, count, departures);
  } else if (first != nullptr) {
    Packet* fragment = std::exchange(first, first->next());
    fragment->set_next(nullptr);
    take_fragment(scratch, port, fragment, departures);
  }
  return first;
}

// Nothing is sent until the scratch space and the lock are free: packets may come back into this element, or pass
// through two elements in both orders.
void FunctionElement::receive(int port, Packet* first) {
  auto shared = _state.lock();  // already held, unless the packets come from a task or a timer
  while (first != nullptr) {
    Departures departures;
    first = take_batch(port, first, departures);
    for (const auto& group : std::span(departures.groups, departures.count))
      send(group.port, {group.first, group.last, group.count});
  }
}

}  // namespace flowkeel
