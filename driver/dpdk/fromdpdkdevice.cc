/*
=c
FromDPDKDevice(PORT [, QUEUE, N_QUEUES, I<keywords>])

=s devices
receives frames from a DPDK port

=d
Polls a DPDK port, given by number or name, and emits its frames without copying them. Only a frame that spans
several mbufs is copied. Sets the MAC header annotation. Its threads never sleep.

=item QUEUE
The first receive queue. By default, or if negative, the next unused one.

=item N_QUEUES, MINQUEUES, MAXQUEUES
How many. By default, or if -1, one for each of the element's threads, within MINQUEUES, MAXQUEUES and what the
device has.

=item MAXTHREADS, THREADOFFSET
The queues are dealt out to MAXTHREADS threads (default 1; -1 means all), from thread THREADOFFSET on (default: the
element's own). Everything downstream must then be safe for several threads.

=item MODE
rss (the default) spreads flows over a port's queues by their addresses and ports; none leaves that to the device.

=item PAINT_QUEUE, RSS_AGGREGATE
Put the queue's number in the paint annotation, and the device's hash in the aggregate annotation. Default false.

=item BURST
The batch size. Default 32. Some NICs deliver nothing if it is under 4.

=item PROMISC
Default true.

=item NDESC, MTU, MAC
The ring's size (default 1024), and the port's MTU and address.

=item ACTIVE
Default true.

=item ALLOW_NONEXISTENT
Stay idle, and do not fail, if there is no such port. Default false.

=item NUMA, VERBOSE
Accepted for FastClick's sake. They change nothing.

=h count r
=h reset_counts, reset_count w
=h burst r
=h active rw
=h queue_counts r
The frames taken from each queue, a line each.
=h nb_queues r
The element's queues.
=h device, nb_rx_queues, nb_tx_queues, mac r
The port's name, queues and address.
=h carrier, speed, duplex, autoneg r
The link: 1 if it is up, its Mbit/s, 1 for full duplex (-1 while it is down), and 1 if it negotiates.
=h hw_count, hw_bytes, hw_dropped, hw_errors, nombufs r
The port's own counters.
=h xstats r
DPDK's extended statistics, a line each. Given a name, that one's value.
*/
#include <click/master.hh>
#include <click/packet_anno.hh>
#include <deque>

#include "driver/api/packet_store.hh"
#include "driver/dpdk/port.hh"
#include "driver/runtime/predecessor.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class FromDPDKDevice final : public Element {
 public:
  const char* class_name() const override { return "FromDPDKDevice"; }
  const char* port_count() const override { return PORTS_0_1; }
  const char* processing() const override { return PUSH; }
  int configure_phase() const override { return CONFIGURE_PHASE_PRIVILEGED; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    QueueRequest& request = _queues.request;
    request.promiscuous = true;
    int queues = -1;
    QueueBounds bounds;
    String mode = "rss", unused;
    _queues.enlist(this);
    Args args(conf, this, errh);
    args.read_mp("PORT", WordArg(), request.port)
        .read_p("QUEUE", BoundedIntArg(-1, RTE_MAX_QUEUES_PER_PORT - 1), request.first)
        .read_p("N_QUEUES", BoundedIntArg(-1, RTE_MAX_QUEUES_PER_PORT), queues)
        .read("MAXTHREADS", _threads)
        .read("THREADOFFSET", BoundedIntArg(-1, INT_MAX), _first_thread)
        .read("MODE", WordArg(), mode)
        .read("PAINT_QUEUE", _paint)
        .read("RSS_AGGREGATE", _aggregate)
        .read("BURST", BoundedIntArg(1, largest_burst), _burst)
        .read("PROMISC", request.promiscuous)
        .read("NDESC", BoundedIntArg(32, UINT16_MAX), request.descriptors)
        .read("MTU", BoundedIntArg(RTE_ETHER_MIN_MTU, UINT16_MAX), request.mtu)
        .read("MAC", request.mac)
        .read("ACTIVE", _active)
        .read("ALLOW_NONEXISTENT", request.optional)
        .read("NUMA", AnyArg(), unused)
        .read("VERBOSE", AnyArg(), unused);
    if (bounds.read(args).complete() < 0) return -1;
    request.rss = mode.upper() == "RSS";
    if (!request.rss && mode.upper() != "NONE")
      return errh->error("MODE: '%s' is not supported; use rss or none", mode.c_str());
    if (_threads <= 0 || _threads > master()->nthreads()) _threads = master()->nthreads();
    return bounds.settle(request, queues, _threads, errh);
  }

  void add_handlers() override {
    add_getter<&FromDPDKDevice::count>(this, "count");
    add_getter<&FromDPDKDevice::queue_counts>(this, "queue_counts");
    add_data_handlers("burst", Handler::f_read, &_burst);
    for (const char* name : {"reset_counts", "reset_count"})
      add_button<&FromDPDKDevice::reset_counts>(this, name);
    add_setting<&FromDPDKDevice::_active, &FromDPDKDevice::wake>(this, "active");
    _queues.add_handlers(this);
  }

  int initialize(ErrorHandler* errh) override {
    const int nthreads = master()->nthreads();
    if (_first_thread >= nthreads)
      return errh->error("THREADOFFSET: there is no thread %d; give DPDK more cores with -l", _first_thread);
    if (_queues.start(errh) < 0) return -1;
    if (!_queues.present()) return 0;
    const int first_thread = _first_thread >= 0 ? _first_thread : home_thread_id();
    for (int i = 0; i < _queues.request.count; ++i) {
      Task& task = _pollers.emplace_back(this, _queues.request.first + i).task;
      task.initialize(this, true);
      task.move_thread((first_thread + i % _threads) % nthreads);
    }
    _predecessor.find(this, [this](const FromDPDKDevice& old) {
      return old._queues.id() == _queues.id() && old._queues.request.first == _queues.request.first;
    });
    return 0;
  }

  Element* hotswap_element() const override { return _predecessor.get(); }

  void take_state(Element*, ErrorHandler*) override {
    const std::deque<Poller>& old = _predecessor.get()->_pollers;
    for (size_t i = 0; i < std::min(old.size(), _pollers.size()); ++i) _pollers[i].count = old[i].count;
  }

 private:
  static constexpr unsigned largest_burst = 256;

  struct alignas(64) Poller {
    Poller(FromDPDKDevice* owner, int queue) : owner(owner), queue(queue) {}

    FromDPDKDevice* owner;
    uint16_t queue;
    uint64_t count = 0;
    Task task{[](Task*, void* self) {
                return static_cast<Poller*>(self)->owner->poll(*static_cast<Poller*>(self));
              },
              this};
  };

  bool poll(Poller& poller) {
    if (!_active) return false;
    poller.task.fast_reschedule();
    rte_mbuf* mbufs[largest_burst];
    const unsigned received = rte_eth_rx_burst(_queues.id(), poller.queue, mbufs, _burst);

    BatchBuilder frames;
    const bool annotate = _paint || _aggregate;
    for (unsigned i = 0; i < received; ++i) {
      const uint32_t hash =
          unlikely(annotate) && (mbufs[i]->ol_flags & RTE_MBUF_F_RX_RSS_HASH) ? mbufs[i]->hash.rss : 0;
      WritablePacket* frame = likely(mbufs[i]->nb_segs == 1) ? adopt(mbufs[i]) : gather(mbufs[i]);
      if (unlikely(!frame)) continue;
      frame->set_mac_header(frame->data());
      if (unlikely(annotate)) {
        if (_paint) SET_PAINT_ANNO(frame, poller.queue);
        SET_AGGREGATE_ANNO(frame, _aggregate ? hash : 0);
      }
      frames.append(frame);
    }
    poller.count += frames.count();
    if (PacketBatch* batch = frames.finish()) output(0).push_batch(batch);
    return received > 0;
  }

  static WritablePacket* adopt(rte_mbuf* mbuf) {
    auto* buffer = static_cast<unsigned char*>(mbuf->buf_addr);
    rte_prefetch0(buffer + mbuf->data_off);
    WritablePacket* frame =
        PacketStore::describe(buffer, mbuf->buf_len, mbuf->data_off, mbuf->data_len, mbuf);
    if (unlikely(!frame)) rte_pktmbuf_free(mbuf);
    return frame;
  }

  [[gnu::noinline]] static WritablePacket* gather(rte_mbuf* chain) {
    WritablePacket* frame = Packet::make(chain->pkt_len);
    // Returns the mbuf's own bytes, and copies nothing, if the first segment has them all.
    if (const void* bytes = frame ? rte_pktmbuf_read(chain, 0, frame->length(), frame->data()) : nullptr)
      memmove(frame->data(), bytes, frame->length());
    rte_pktmbuf_free(chain);
    return frame;
  }

  void wake() {
    for (Poller& poller : _pollers) poller.task.reschedule();
  }

  uint64_t count() const {
    uint64_t sum = 0;
    for (const Poller& poller : _pollers) sum += poller.count;
    return sum;
  }

  String queue_counts() const {
    String lines;
    for (const Poller& poller : _pollers) lines += String(poller.count) + "\n";
    return lines;
  }

  void reset_counts() {
    for (Poller& poller : _pollers) poller.count = 0;
  }

  PortQueues _queues{false};
  std::deque<Poller> _pollers;  // one for each queue
  Predecessor<FromDPDKDevice> _predecessor;
  int _threads = 1, _first_thread = -1;
  uint16_t _burst = 32;
  bool _active = true, _paint = false, _aggregate = false;
};

EXPORT_ELEMENT(FromDPDKDevice)

}  // namespace
}  // namespace flowkeel::driver
