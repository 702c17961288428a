#include "elements/tcp/flowelement.hh"

#include "elements/common/ippacket.hh"

namespace flowkeel {
namespace {

constexpr uint64_t kLargestBuffer = 64 << 20;
constexpr uint64_t kMostBufferMemory = uint64_t{32} << 30;

}  // namespace

int TrackingElement::read_keywords(Args& args, ErrorHandler* errh) {
  constexpr uint64_t kUnsaid = UINT64_MAX;
  uint64_t both = kUnsaid;
  uint64_t buffers[] = {kUnsaid, kUnsaid};
  uint64_t history = _settings.history;
  bool checksums_said = false;
  struct {
    const char* keyword;
    tcp::PacketFilter& filter;
    String text{};
  } filters[] = {{"FILTER", _settings.syn_filter},
                 {"ORPHAN_FILTER", _settings.orphan_filter},
                 {"RAW_FILTER", _settings.raw_filter}};
  for (auto& each : filters) args.read(each.keyword, StringArg(), each.text);
  read_capacity(args, "CAPACITY")
      .read("ENFORCE", _settings.enforce)
      .read("CHECKSUM", _settings.checksums)
      .read_status(checksums_said)
      .read("MIDSTREAM", _settings.midstream)
      .read("BUFFER", SizeArg(), both)
      .read("CLIENT_BUFFER", SizeArg(), buffers[tcp::kClient])
      .read("SERVER_BUFFER", SizeArg(), buffers[tcp::kServer])
      .read("HISTORY", SizeArg(), history)
      .read("MEMORY", SizeArg(), _memory)
      .read("TCP_TIMEOUT", TimeoutArg(), _settings.timeouts.tcp)
      .read("TCP_TRANSITORY_TIMEOUT", TimeoutArg(), _settings.timeouts.tcp_opening);
  if (args.complete() < 0) return -1;

  for (auto& each : filters) {
    std::string fault = each.text.empty() ? "" : each.filter.compile(each.text.c_str());
    if (!fault.empty()) return errh->error("%s: %s", each.keyword, fault.c_str());
  }
  for (tcp::Side side : tcp::kSides) {
    const uint64_t size = buffers[side] != kUnsaid ? buffers[side]
                          : both != kUnsaid        ? both
                                                   : _settings.buffer[side];
    if (std::max(size, history) > kLargestBuffer) return errh->error("a buffer or HISTORY is at most 64 MiB");
    _settings.buffer[side] = size;
  }
  _settings.history = history;
  if (_memory > kMostBufferMemory) return errh->error("MEMORY is at most 32 GiB");
  if (!checksums_said) _settings.checksums = _settings.enforce;
  if (_settings.enforce && _settings.midstream)
    return errh->error("ENFORCE needs a connection's handshake, so it excludes MIDSTREAM");
  return 0;
}

int TrackingElement::configure(Vector<String>& conf, ErrorHandler* errh) {
  _capacity = 1 << 16;
  _reassembles = true;
  const size_t parts = open_state(true);
  Args args(conf, this, errh);
  if (set_up(args, errh) < 0 || read_keywords(args, errh) < 0) return -1;
  if (_events.too_many())
    return errh->error("an element has at most %d handlers of events", int{tcp::kMostSubscriptions});
  _rewrites = _settings.enforce;
  for (unsigned shard = 0; shard < parts; shard++) {
    _trackers.emplace_back(make_tracker())->declare([&](const char* field, Object& object) {
      _state.declare(field, object, shard);
    });
  }
  return 0;
}

bool TrackingElement::allocate(size_t part, uint32_t capacity) {
  const bool buffered = _settings.buffer != decltype(_settings.buffer){};
  return _trackers[part]->allocate(capacity, buffered ? _memory / _trackers.size() : 0);
}

// No stamp is taken, so the whole batch waits for all that it has touched.
void TrackingElement::process(size_t part, int port, std::span<Work> batch) {
  tcp::Tracker& tracker = *_trackers[part];
  tracker.foresee(batch);
  for (Work& work : batch) {
    const tcp::Tracker::Outcome outcome = tracker.take(Direction(port), {work.ip, work.size});
    work.drop = outcome.drop;
    work.stamp = 0;
    work.output = port;
    if (work.drop != Drop::kNone) continue;
    if (outcome.held) {
      std::exchange(packet_of(work), nullptr)->kill();
    } else if (!outcome.replacement.empty()) {
      const Bytes link(packet_of(work)->data(), work.ip);
      if (!replace(work, outcome.replacement, link)) work.drop = Drop::kNoMemory;
    }
  }
}

void TrackingElement::send_made() {
  std::vector<tcp::Tracker::Made> made;
  {
    Turn turn(*this);
    made.swap(_trackers[_trackers.size() == 1 ? 0 : current_shard]->outbox);
  }
  std::array<PacketList, 2> lists;
  for (const auto& [port, bytes] : made) {
    Packet* packet = make_ip_packet(bytes);
    packet != nullptr ? lists[index(port)].append(packet) : count_drop(Drop::kNoMemory);
  }
  for (int port = 0; port < 2; port++) send(port, lists[port]);
}

void TrackingElement::receive(int port, Packet* first) {
  auto shared = _state.lock();
  FunctionElement::receive(port, first);
  send_made();
}

void TrackingElement::run_timer(Timer* timer) {
  FunctionElement::run_timer(timer);
  send_made();
}

template <auto Get>
std::string TrackingElement::total() const {
  uint64_t sum = 0;
  for (const auto& tracker : _trackers) sum += std::invoke(Get, *tracker);
  return std::to_string(sum);
}

void TrackingElement::add_handlers() {
  FunctionElement::add_handlers();
  add_reader<TrackingElement, &TrackingElement::total<&tcp::Tracker::size>>("count");
  add_reader<TrackingElement, &TrackingElement::total<&tcp::Tracker::buffered>>("buffered");
  add_reader<TrackingElement, &TrackingElement::total<&tcp::Tracker::plans>>("event_sets");
  add_reader<TrackingElement, &TrackingElement::total<&tcp::Tracker::memory>>("memory");
}

}  // namespace flowkeel
