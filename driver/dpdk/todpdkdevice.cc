/*
=c
ToDPDKDevice(PORT [, QUEUE, N_QUEUES, I<keywords>])

=s devices
sends frames to a DPDK port

=d
Sends the frames that it is pushed on a DPDK port, given by number or name. A frame that came from DPDK and is not
shared goes without a copy. Frames wait in an internal queue while the device is busy.

=item QUEUE
The first transmit queue. By default, or if negative, the next unused one.

=item N_QUEUES, MINQUEUES, MAXQUEUES
How many. Thread T sends on the queue T modulo N_QUEUES, and threads that share one take turns. Default 1. With -1,
one for each thread, within MINQUEUES, MAXQUEUES and what the device has.

=item IQUEUE
The internal queue's size. Default 1024.

=item BLOCKING
When that is full, wait for the device before dropping. Default true. The wait ends after 200 microseconds without
progress and is not repeated until there is some, so a dead link cannot stop the thread's timers.

=item BURST, TIMEOUT
Hold frames for up to TIMEOUT milliseconds, until BURST are waiting. Default 32 and 0: send at once, as with a
negative TIMEOUT.

=item NDESC, MTU
The ring's size (default 1024), and the port's MTU. On a NIC, frames longer than an mbuf need an MTU to match.

=item ALLOW_NONEXISTENT
Drop every frame, and do not fail, if there is no such port. Default false.

=item MAXTHREADS, VERBOSE
Accepted for FastClick's sake.

=h count r
=h dropped r
=h reset_counts w
=h device, nb_queues, mac, carrier, hw_count, hw_bytes, hw_errors r
*/
#include <memory>

#include "driver/dpdk/transmit_queue.hh"
#include "driver/runtime/predecessor.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class ToDPDKDevice final : public Element {
 public:
  const char* class_name() const override { return "ToDPDKDevice"; }
  const char* port_count() const override { return PORTS_1_0; }
  const char* processing() const override { return PUSH; }
  void* cast(const char* name) override {
    return strcmp(name, "SendsAtOnce") == 0 && _settings.timeout_msec <= 0 ? this : Element::cast(name);
  }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    QueueRequest& request = _queues.request;
    int queues = 1;
    QueueBounds bounds;
    String unused;
    _queues.enlist(this);
    Args args(conf, this, errh);
    args.read_mp("PORT", WordArg(), request.port)
        .read_p("QUEUE", BoundedIntArg(-1, RTE_MAX_QUEUES_PER_PORT - 1), request.first)
        .read_p("N_QUEUES", BoundedIntArg(-1, RTE_MAX_QUEUES_PER_PORT), queues)
        .read("IQUEUE", BoundedIntArg(1, 1 << 15), _settings.capacity)
        .read("BLOCKING", _settings.blocking)
        .read("BURST", BoundedIntArg(1, 256), _settings.burst)
        .read("TIMEOUT", _settings.timeout_msec)
        .read("NDESC", BoundedIntArg(32, UINT16_MAX), request.descriptors)
        .read("MTU", BoundedIntArg(RTE_ETHER_MIN_MTU, UINT16_MAX), request.mtu)
        .read("ALLOW_NONEXISTENT", request.optional)
        .read("MAXTHREADS", AnyArg(), unused)
        .read("VERBOSE", AnyArg(), unused);
    return bounds.read(args).complete() < 0 ? -1 : bounds.settle(request, queues, master()->nthreads(), errh);
  }

  void add_handlers() override {
    add_getter<&ToDPDKDevice::total<&TransmitQueue::count>>(this, "count");
    add_getter<&ToDPDKDevice::total<&TransmitQueue::dropped>>(this, "dropped");
    add_button<&ToDPDKDevice::reset_counts>(this, "reset_counts");
    _queues.add_handlers(this);
  }

  int initialize(ErrorHandler* errh) override {
    if (_queues.start(errh) < 0) return -1;
    if (!_queues.present()) return 0;
    for (int i = 0; i < _queues.request.count; ++i)
      _lanes.push_back(std::make_unique<TransmitQueue>(this, _queues, _queues.request.first + i, _settings));
    _predecessor.find(this, [this](const ToDPDKDevice& old) { return old._queues.id() == _queues.id(); });
    return 0;
  }

  Element* hotswap_element() const override { return _predecessor.get(); }

  void take_state(Element*, ErrorHandler*) override {
    const auto& old = _predecessor.get()->_lanes;
    for (size_t i = 0; i < old.size(); ++i) _lanes[i % _lanes.size()]->take_over(*old[i]);
  }

  void cleanup(CleanupStage) override { _lanes.clear(); }

  void push_batch(int, PacketBatch* batch) override {
    if (unlikely(_lanes.empty())) return batch->kill();
    _lanes[_lanes.size() == 1 ? 0 : click_current_cpu_id() % _lanes.size()]->send(batch);
  }

 private:
  template <uint64_t TransmitQueue::*counter>
  uint64_t total() const {
    uint64_t sum = 0;
    for (const auto& lane : _lanes) sum += (*lane).*counter;
    return sum;
  }

  void reset_counts() {
    for (const auto& lane : _lanes) lane->count = lane->dropped = 0;
  }

  PortQueues _queues{true};
  TransmitQueue::Settings _settings;
  std::vector<std::unique_ptr<TransmitQueue>> _lanes;
  Predecessor<ToDPDKDevice> _predecessor;
};

EXPORT_ELEMENT(ToDPDKDevice)

}  // namespace
}  // namespace flowkeel::driver
