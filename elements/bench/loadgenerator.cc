#include "elements/bench/loadgenerator.hh"

#include <click/args.hh>
#include <click/error.hh>
#include <click/timestamp.hh>

#include <flowkeel/net/headers.hh>

#include <algorithm>
#include <utility>

namespace flowkeel {
namespace {

constexpr size_t kProbeSize = 46;
constexpr size_t kDueAt = ip::kSize + udp::kSize;
constexpr uint64_t kProbeBurst = 32;
constexpr uint64_t kInFlight = 2048;

// The two counts share no factor, so an address and port come round again only after their product.
constexpr uint32_t kHosts = 10'007, kPorts = 64'000;
constexpr uint32_t kFirstHost = 0xc6120010, kServer = 0xc6134001;  // 198.18.0.16 and 198.19.64.1

// Each doubling of the latency has 64 buckets.
constexpr unsigned kFineBits = 6;

size_t bucket_of(uint64_t nanoseconds) {
  unsigned shift = std::bit_width(nanoseconds >> (kFineBits + 1));
  return (shift << kFineBits) + (nanoseconds >> shift);
}

uint64_t start_of(size_t bucket) {
  size_t shift = std::max<size_t>(bucket >> kFineBits, 1) - 1;
  return (bucket - (shift << kFineBits)) << shift;
}

int64_t steady_nanoseconds() { return Timestamp::now_steady().nsecval(); }

}  // namespace

int LoadGenerator::configure(Vector<String>& conf, ErrorHandler* errh) {
  return Args(conf, this, errh).read_mp("FLOWS", BoundedIntArg(1U, 100'000'000U), _flows).complete();
}

int LoadGenerator::initialize(ErrorHandler*) {
  _task.initialize(this, false);
  _latencies.resize(bucket_of(UINT64_MAX) + 1);
  return 0;
}

int LoadGenerator::write_start(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto* self = static_cast<LoadGenerator*>(element);
  Args args(self, errh);
  if (args.push_back_words(text).read_mp("RATE", self->_rate).read_mp("COUNT", self->_count).complete() < 0)
    return -1;
  self->_sent = self->_received = 0;
  std::ranges::fill(self->_latencies, 0);
  self->_started_at = self->_received_at = steady_nanoseconds();
  self->_task.reschedule();
  return 0;
}

Packet* LoadGenerator::make(int64_t due) {
  WritablePacket* packet = Packet::make(64, nullptr, kProbeSize, 0);
  if (packet == nullptr) return nullptr;
  uint32_t flow = std::exchange(_next_flow, _next_flow + 1 == _flows ? 0 : _next_flow + 1);
  uint8_t* data = packet->data();
  std::memset(data, 0, kProbeSize);
  ip::write_header(data, kProbeSize, ip::kUdp, {htonl(kFirstHost + flow % kHosts)}, {htonl(kServer)});
  Writer out(data + ip::kSize);
  out.put(Be16::of(1024 + flow % kPorts));
  out.put(Be16::of(9));
  out.put(Be16::of(kProbeSize - ip::kSize));
  store(data + kDueAt, due);
  packet->set_network_header(data, ip::kSize);
  return packet;
}

bool LoadGenerator::run_task(Task*) {
  int64_t now = steady_nanoseconds();
  double spacing = _rate == 0 ? 0 : 1e9 / static_cast<double>(_rate);
  uint64_t allowed =
      _rate == 0 ? _received + kInFlight : static_cast<uint64_t>((now - _started_at) / spacing);
  PacketList list;
  for (uint64_t end = std::min({allowed, _count, _sent + kProbeBurst}); _sent < end; _sent++) {
    Packet* packet = make(_rate == 0 ? now : _started_at + static_cast<int64_t>((_sent + 1) * spacing));
    if (packet == nullptr) break;
    list.append(packet);
  }
  if (_sent < _count) _task.fast_reschedule();
  send(0, list);
  return list.count != 0;
}

void LoadGenerator::receive(int, Packet* first) {
  _received_at = steady_nanoseconds();
  while (first != nullptr) {
    Packet* packet = std::exchange(first, first->next());
    int64_t due = packet->length() >= kProbeSize ? load<int64_t>(packet->data() + kDueAt) : 0;
    // One from before the start belongs to another run.
    if (due >= _started_at) {
      _latencies[bucket_of(std::max<int64_t>(_received_at - due, 0))]++;
      _received++;
    }
    packet->kill();
  }
}

double LoadGenerator::percentile(double share) const {
  auto wanted = static_cast<uint64_t>(share * _received);
  uint64_t seen = 0;
  for (size_t bucket = 0; bucket < _latencies.size(); bucket++) {
    seen += _latencies[bucket];
    if (seen > wanted) return start_of(bucket) / 1e3;
  }
  return 0;
}

std::string LoadGenerator::result() const {
  std::string text = std::to_string(_sent) + " " + std::to_string(_received);
  for (double figure : {(_received_at - _started_at) / 1e9, percentile(0.5), percentile(0.99)})
    text.append(" ").append(std::to_string(figure));
  return text;
}

void LoadGenerator::add_handlers() {
  add_write_handler("start", write_start, 0);
  add_reader<LoadGenerator, &LoadGenerator::result>("result");
}

EXPORT_ELEMENT(LoadGenerator)

}  // namespace flowkeel
