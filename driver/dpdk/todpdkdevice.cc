/*
=c
ToDPDKDevice(PORT [, QUEUE, I<keywords>])

=s devices
sends frames to a DPDK port

=d
Sends the frames that it is pushed on a DPDK port, given by number or name. A frame that came from DPDK and is not
shared goes without a copy. Frames wait in an internal queue while the device is busy.

=item QUEUE
The transmit queue. By default, the next unused one. Threads that share an element take turns.

=item IQUEUE
The internal queue's size. Default 1024.

=item BLOCKING
When that is full, wait for the device before dropping. Default true. The wait ends after 200 microseconds without
progress and is not repeated until there is some, so a dead link cannot stop the thread's timers.

=item BURST, TIMEOUT
Hold frames for up to TIMEOUT milliseconds, until BURST are waiting. Default 32 and 0: send at once.

=item NDESC, MTU
The ring's size (default 1024), and the port's MTU. On a NIC, frames longer than an mbuf need an MTU to match.

=item VERBOSE
Accepted for FastClick's sake.

=h count r
=h dropped r
=h reset_counts w
=h device, mac, carrier, hw_count, hw_errors r
*/
#include <click/master.hh>

#include "driver/api/packet_store.hh"
#include "driver/dpdk/port.hh"
#include "driver/runtime/optional_lock.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class ToDPDKDevice final : public Element {
 public:
  const char* class_name() const override { return "ToDPDKDevice"; }
  const char* port_count() const override { return PORTS_1_0; }
  const char* processing() const override { return PUSH; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    QueueRequest& request = _queues.request;
    int unused = 0;
    _lock.enable(master()->nthreads() > 1);
    _queues.enlist(this);
    return Args(conf, this, errh)
        .read_mp("PORT", WordArg(), request.port)
        .read_p("QUEUE", BoundedIntArg(0, RTE_MAX_QUEUES_PER_PORT - 1), request.first)
        .read("IQUEUE", BoundedIntArg(1, 1 << 15), _capacity)
        .read("BLOCKING", _blocking)
        .read("BURST", BoundedIntArg(1, 256), _burst)
        .read("TIMEOUT", _timeout_msec)
        .read("NDESC", BoundedIntArg(32, UINT16_MAX), request.descriptors)
        .read("MTU", BoundedIntArg(RTE_ETHER_MIN_MTU, UINT16_MAX), request.mtu)
        .read("VERBOSE", unused)
        .complete();
  }

  void add_handlers() override {
    add_data_handlers("count", Handler::f_read, &_count);
    add_data_handlers("dropped", Handler::f_read, &_dropped);
    add_button<&ToDPDKDevice::reset_counts>(this, "reset_counts");
    _queues.add_handlers(this);
  }

  int initialize(ErrorHandler* errh) override {
    _waiting.resize(_capacity);
    _timer.initialize(this);
    return _queues.start(errh);
  }

  void cleanup(CleanupStage) override {
    transmit();
    for (; _length; --_length, _first = wrap(_first + 1)) rte_pktmbuf_free(_waiting[_first]);
  }

  void push_batch(int, PacketBatch* batch) override {
    const OptionalLock::Guard guard(_lock);
    FOR_EACH_PACKET_SAFE (batch, frame) {
      if (unlikely(_length == _capacity) && !make_room()) {
        frame->kill();
        ++_dropped;
      } else if (rte_mbuf* mbuf = to_mbuf(frame)) {
        _waiting[wrap(_first + _length++)] = mbuf;
      } else {
        ++_dropped;
      }
    }
    const bool hold = _timeout_msec && _length < _burst;
    if (!hold) transmit();
    if (_length && !_timer.scheduled())
      _timer.schedule_after(hold ? Timestamp::make_msec(_timeout_msec) : retry_delay());
  }

  void run_timer(Timer*) override {
    const OptionalLock::Guard guard(_lock);
    transmit();
    if (_length) _timer.schedule_after(retry_delay());
  }

 private:
  static constexpr Timestamp longest_wait = Timestamp::make_usec(200);

  unsigned wrap(unsigned index) const { return index >= _capacity ? index - _capacity : index; }
  Timestamp retry_delay() const { return _stalled ? longest_wait : Timestamp::make_usec(10); }

  void transmit() {
    while (_length) {
      const unsigned run = std::min(_length, _capacity - _first);
      const unsigned sent = rte_eth_tx_burst(_queues.id(), _queues.request.first, &_waiting[_first], run);
      if (!sent) return;
      _stalled = false;
      _count += sent;
      _length -= sent;
      _first = _length ? wrap(_first + sent) : 0;
    }
  }

  bool make_room() {
    if (_stalled) return false;
    const Timestamp deadline = Timestamp::now_steady() + (_blocking ? longest_wait : Timestamp());
    do transmit();
    while (_length == _capacity && Timestamp::now_steady() < deadline);
    _stalled = _length == _capacity;
    return !_stalled;
  }

  /// Consumes the frame. Null if it is empty or too long, or the pool is empty.
  rte_mbuf* to_mbuf(Packet* frame) {
    rte_mbuf* mbuf = PacketStore::mbuf(frame);
    if (likely(mbuf && !frame->shared() && frame->length())) {
      mbuf->data_off = frame->headroom();
      mbuf->pkt_len = mbuf->data_len = frame->length();
      PacketStore::forget(frame);
      return mbuf;
    }
    mbuf = copy(frame->data(), frame->length());
    frame->kill();
    return mbuf;
  }

  rte_mbuf* copy(const unsigned char* bytes, uint32_t length) {
    rte_mbuf* chain = nullptr;
    while (length) {
      rte_mbuf* segment = !chain || _queues.sends_chains() ? rte_pktmbuf_alloc(_queues.pool()) : nullptr;
      if (!segment) {
        rte_pktmbuf_free(chain);
        return nullptr;
      }
      const uint16_t part = std::min<uint32_t>(length, rte_pktmbuf_tailroom(segment));
      memcpy(rte_pktmbuf_mtod(segment, void*), bytes, part);
      segment->pkt_len = segment->data_len = part;
      if (!chain)
        chain = segment;
      else if (rte_pktmbuf_chain(chain, segment) < 0) {
        rte_pktmbuf_free(segment);
        rte_pktmbuf_free(chain);
        return nullptr;
      }
      bytes += part;
      length -= part;
    }
    return chain;
  }

  void reset_counts() { _count = _dropped = 0; }

  PortQueues _queues{true};
  OptionalLock _lock;
  Vector<rte_mbuf*> _waiting;  // a ring
  unsigned _first = 0, _length = 0, _capacity = 1024, _burst = 32, _timeout_msec = 0;
  bool _blocking = true, _stalled = false;
  Timer _timer{this};
  uint64_t _count = 0, _dropped = 0;
};

EXPORT_ELEMENT(ToDPDKDevice)

}  // namespace
}  // namespace flowkeel::driver
