#include "elements/bench/stopwatch.hh"

#include "elements/common/ippacket.hh"

#include <click/args.hh>
#include <click/error.hh>
#include <click/timestamp.hh>

#include <utility>

namespace flowkeel {
namespace {

constexpr uint64_t kTimedBatch = 32;
constexpr size_t kMostStored = size_t{1} << 30;

void kill_list(Packet* first) {
  while (first != nullptr) std::exchange(first, first->next())->kill();
}

}  // namespace

int Stopwatch::configure(Vector<String>& conf, ErrorHandler* errh) {
  if (ninputs() != noutputs() + 1) return errh->error("each output needs an input for what comes back");
  if (threaded()) return errh->error("the router must have one thread");
  return Args(conf, this, errh).complete();
}

void Stopwatch::receive(int port, Packet* first) {
  if (port != 0) {
    // Walking a list would be timed, so only a second one pays for that.
    Packet** end = &_returned;
    while (*end != nullptr) end = &(*end)->next();
    *end = first;
    return;
  }
  for (const Packet* packet = first; packet != nullptr; packet = packet->next()) {
    if (_bytes.size() + packet->length() > kMostStored) break;
    _bytes.insert(_bytes.end(), packet->data(), packet->end_data());
    _starts.push_back(_bytes.size());
  }
  kill_list(first);
}

PacketList Stopwatch::make_batch(uint64_t size) {
  PacketList list;
  for (; size > 0; size--, _next = _next + 2 == _starts.size() ? 0 : _next + 1) {
    // A DPDK buffer's headroom.
    Packet* packet = Packet::make(128, &_bytes[_starts[_next]], _starts[_next + 1] - _starts[_next], 0);
    if (packet == nullptr) break;
    annotate_ip(packet);
    list.append(packet);
  }
  return list;
}

void Stopwatch::run_batch(uint64_t size) {
  PacketList list = make_batch(size);
  for (int lap = 0; lap < noutputs(); lap++) {
    int64_t began = Timestamp::now_steady().nsecval();
    send(lap, list);
    _laps[lap].nanoseconds += Timestamp::now_steady().nsecval() - began;
    list = {};
    while (_returned != nullptr) list.append(std::exchange(_returned, _returned->next()));
    _laps[lap].packets += list.count;
  }
  kill_list(list.first);
}

int Stopwatch::write_run(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto* self = static_cast<Stopwatch*>(element);
  uint64_t count = 0;
  if (Args(self, errh).push_back_words(text).read_mp("COUNT", count).complete() < 0) return -1;
  if (self->_bytes.empty()) return errh->error("no packet is stored");
  self->_laps.assign(self->noutputs(), {});
  for (uint64_t sent = 0; sent < count; sent += kTimedBatch)
    self->run_batch(std::min(kTimedBatch, count - sent));
  return 0;
}

std::string Stopwatch::result() const {
  std::string text;
  for (auto [packets, nanoseconds] : _laps)
    text.append(std::to_string(packets)).append(" ").append(std::to_string(nanoseconds)).append("\n");
  return text;
}

void Stopwatch::add_handlers() {
  add_write_handler("run", write_run, 0);
  add_reader<Stopwatch, &Stopwatch::stored>("stored");
  add_reader<Stopwatch, &Stopwatch::result>("result");
}

EXPORT_ELEMENT(Stopwatch)

}  // namespace flowkeel
