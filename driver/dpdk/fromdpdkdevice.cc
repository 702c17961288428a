/*
=c
FromDPDKDevice(PORT [, QUEUE, N_QUEUES, I<keywords>])

=s devices
receives frames from a DPDK port

=d
Polls a DPDK port, given by number or name, and emits its frames without copying them. Only a frame that spans
several mbufs is copied. Sets the MAC header annotation. Its thread never sleeps.

=item QUEUE, N_QUEUES
The first receive queue and how many, all polled by this element's thread. By default, the next unused one. A port
with several spreads flows over them by RSS. To use more threads, give each an element with StaticThreadSched.

=item BURST
The batch size. Default 32.

=item PROMISC
Default true.

=item NDESC, MTU, MAC
The ring's size (default 1024), and the port's MTU and address.

=item ACTIVE
Default true.

=item MAXTHREADS, VERBOSE
Accepted for FastClick's sake. They change nothing, since one thread polls and nothing is printed.

=h count r
=h reset_counts w
=h active rw
=h device, mac, carrier, hw_count, hw_dropped, hw_errors, nombufs r
*/
#include <click/task.hh>

#include "driver/api/packet_store.hh"
#include "driver/dpdk/port.hh"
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
    int unused = 0;
    _queues.enlist(this);
    return Args(conf, this, errh)
        .read_mp("PORT", WordArg(), request.port)
        .read_p("QUEUE", BoundedIntArg(0, RTE_MAX_QUEUES_PER_PORT - 1), request.first)
        .read_p("N_QUEUES", BoundedIntArg(1, RTE_MAX_QUEUES_PER_PORT), request.count)
        .read("BURST", BoundedIntArg(1, largest_burst), _burst)
        .read("PROMISC", request.promiscuous)
        .read("NDESC", BoundedIntArg(32, UINT16_MAX), request.descriptors)
        .read("MTU", BoundedIntArg(RTE_ETHER_MIN_MTU, UINT16_MAX), request.mtu)
        .read("MAC", request.mac)
        .read("ACTIVE", _active)
        .read("MAXTHREADS", unused)
        .read("VERBOSE", unused)
        .complete();
  }

  void add_handlers() override {
    add_data_handlers("count", Handler::f_read, &_count);
    add_button<&FromDPDKDevice::reset_counts>(this, "reset_counts");
    add_setting<&FromDPDKDevice::_active, &FromDPDKDevice::wake>(this, "active");
    _queues.add_handlers(this);
  }

  int initialize(ErrorHandler* errh) override {
    if (_queues.start(errh) < 0) return -1;
    _task.initialize(this, true);
    return 0;
  }

  bool run_task(Task*) override {
    if (!_active) return false;
    _task.fast_reschedule();
    if (++_turn == _queues.request.count) _turn = 0;
    rte_mbuf* mbufs[largest_burst];
    const unsigned received = rte_eth_rx_burst(_queues.id(), _queues.request.first + _turn, mbufs, _burst);

    BatchBuilder frames;
    for (unsigned i = 0; i < received; ++i) {
      WritablePacket* frame = likely(mbufs[i]->nb_segs == 1) ? adopt(mbufs[i]) : gather(mbufs[i]);
      if (unlikely(!frame)) continue;
      frame->set_mac_header(frame->data());
      frames.append(frame);
    }
    _count += frames.count();
    if (PacketBatch* batch = frames.finish()) output(0).push_batch(batch);
    return received > 0;
  }

 private:
  static constexpr unsigned largest_burst = 256;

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

  void wake() { _task.reschedule(); }
  void reset_counts() { _count = 0; }

  PortQueues _queues{false};
  Task _task{this};
  int _turn = 0;
  uint16_t _burst = 32;
  bool _active = true;
  uint64_t _count = 0;
};

EXPORT_ELEMENT(FromDPDKDevice)

}  // namespace
}  // namespace flowkeel::driver
