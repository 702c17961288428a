// One of a port's transmit queues, and the frames that wait for room in it. Threads that share one take turns.
#pragma once
#include <click/master.hh>

#include "driver/api/packet_store.hh"
#include "driver/dpdk/port.hh"
#include "driver/runtime/optional_lock.hh"

namespace flowkeel::driver {

class alignas(64) TransmitQueue {
 public:
  struct Settings {
    unsigned capacity = 1024, burst = 32;
    int timeout_msec = 0;
    bool blocking = true;
  };

  TransmitQueue(Element* owner, const PortQueues& queues, int queue, const Settings& settings)
      : _queues(queues), _queue(queue), _settings(settings) {
    _lock.enable(owner->master()->nthreads() > 1);
    _waiting.resize(settings.capacity);
    _timer.initialize(owner);
  }

  ~TransmitQueue() {
    transmit();
    while (_length) rte_pktmbuf_free(take_first());
  }

  /// In a hot-swap.
  void take_over(TransmitQueue& old) {
    count += old.count;
    dropped += old.dropped;
    while (old._length) {
      if (_length < _settings.capacity || make_room()) {
        _waiting[wrap(_first + _length++)] = old.take_first();
      } else {
        rte_pktmbuf_free(old.take_first());
        ++dropped;
      }
    }
    retry();
  }

  void send(PacketBatch* batch) {
    const OptionalLock::Guard guard(_lock);
    FOR_EACH_PACKET_SAFE (batch, frame) {
      if (unlikely(_length == _settings.capacity) && !make_room()) {
        frame->kill();
        ++dropped;
      } else if (rte_mbuf* mbuf = to_mbuf(frame)) {
        _waiting[wrap(_first + _length++)] = mbuf;
      } else {
        ++dropped;
      }
    }
    const bool hold = _settings.timeout_msec > 0 && _length < _settings.burst;
    if (!hold) transmit();
    if (_length && !_timer.scheduled())
      _timer.schedule_after(hold ? Timestamp::make_msec(_settings.timeout_msec) : retry_delay());
  }

  void retry() {
    const OptionalLock::Guard guard(_lock);
    transmit();
    if (_length) _timer.schedule_after(retry_delay());
  }

  uint64_t count = 0, dropped = 0;

 private:
  static constexpr Timestamp longest_wait = Timestamp::make_usec(200);

  unsigned wrap(unsigned index) const {
    return index >= _settings.capacity ? index - _settings.capacity : index;
  }
  Timestamp retry_delay() const { return _stalled ? longest_wait : Timestamp::make_usec(10); }

  rte_mbuf* take_first() {
    --_length;
    return _waiting[std::exchange(_first, wrap(_first + 1))];
  }

  void transmit() {
    while (_length) {
      const unsigned run = std::min(_length, _settings.capacity - _first);
      const unsigned sent = rte_eth_tx_burst(_queues.id(), _queue, &_waiting[_first], run);
      if (!sent) return;
      _stalled = false;
      count += sent;
      _length -= sent;
      _first = _length ? wrap(_first + sent) : 0;
    }
  }

  bool make_room() {
    if (_stalled) return false;
    const Timestamp deadline = Timestamp::now_steady() + (_settings.blocking ? longest_wait : Timestamp());
    do transmit();
    while (_length == _settings.capacity && Timestamp::now_steady() < deadline);
    _stalled = _length == _settings.capacity;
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

  const PortQueues& _queues;
  uint16_t _queue;
  Settings _settings;
  OptionalLock _lock;
  Vector<rte_mbuf*> _waiting;  // a ring
  unsigned _first = 0, _length = 0;
  bool _stalled = false;
  Timer _timer{[](Timer*, void* self) { static_cast<TransmitQueue*>(self)->retry(); }, this};
};

}  // namespace flowkeel::driver
