#include "elements/functions/functionelement.hh"

#include "elements/common/stamp.hh"

namespace flowkeel {
namespace {

constexpr unsigned kExpiryIntervalMs = 20;

}  // namespace

void FunctionElement::open_state() {
  note_threads();
  _state.open(router(), name().c_str());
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
  if (!allocate()) return errh->error("not enough memory for %u flows; lower the capacity", _capacity);
  _timer.initialize(this);
  if (!_state.claimed()) _timer.schedule_after_msec(kExpiryIntervalMs);
  return 0;
}

void FunctionElement::add_handlers() { add_reader<FunctionElement, &FunctionElement::drops>("drops"); }

void FunctionElement::keep_time() { _state.set_time(Timestamp::recent_steady().msecval()); }

void FunctionElement::run_timer(Timer*) {
  Turn turn(*this);
  keep_time();
  _state.expire();
  _timer.schedule_after_msec(kExpiryIntervalMs);
}

// Takes up to kBatch packets off the list, and returns the rest.
inline Packet* FunctionElement::gather(Packet* next, size_t& count) {
  while (next != nullptr && count < kBatch) {
    Packet* packet = std::exchange(next, next->next());
    if (_rewrites && packet->shared()) [[unlikely]] {
      packet->set_next(nullptr);
      packet = packet->uniqueify();
      if (packet == nullptr) {
        _drops.count(Drop::kNoMemory);
        continue;
      }
    }
    const uint8_t* header = packet->has_network_header() ? packet->network_header() : packet->data();
    _work[count].ip = const_cast<uint8_t*>(header);  // written only if `_rewrites`
    _work[count].size = std::max<ptrdiff_t>(0, packet->end_data() - header);
    _packets[count++] = packet;
  }
  return next;
}

inline void FunctionElement::scatter(size_t count) {
  // A downstream element may push back into this one, so nothing is sent until the scratch space is free.
  std::array<std::pair<uint8_t, Packet*>, kBatch> others;
  size_t other_count = 0;
  PacketList list;
  uint8_t port = 0;
  for (size_t i = 0; i < count; i++) {
    const Work& work = _work[i];
    Packet* packet = _packets[i];
    if (work.drop != Drop::kNone) [[unlikely]] {
      _drops.count(work.drop);
      packet->kill();
      continue;
    }
    if (work.stamp != 0) raise_stamp(packet, work.stamp);
    if (_sets_destination) packet->set_dst_ip_anno(IPAddress(load<uint32_t>(work.ip + ip::kDestination)));
    if (list.count == 0) port = work.output;
    if (work.output == port) [[likely]] {
      list.append(packet);
    } else {
      others[other_count++] = {work.output, packet};
    }
  }
  send(port, list);

  for (size_t i = 0; i < other_count; i++) {
    if (others[i].second == nullptr) continue;
    list = {};
    for (size_t j = i; j < other_count; j++) {
      if (others[j].first == others[i].first) list.append(std::exchange(others[j].second, nullptr));
    }
    send(others[i].first, list);
  }
}

void FunctionElement::receive(int port, Packet* first) {
  if (!_state.claimed()) keep_time();
  while (first != nullptr) {
    size_t count = 0;
    first = gather(first, count);
    process(port, {_work.data(), count});
    scatter(count);
  }
}

}  // namespace flowkeel
