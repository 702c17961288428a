/*
=c
ToDevice(DEVNAME [, I<keywords> BURST, METHOD])

=s devices
sends frames to a Linux device

=d
Sends Ethernet frames on a Linux network device, through a packet socket's ring, with one system call a batch.
The input may be push or pull.

It never blocks. A frame is dropped and counted if the link is down, the kernel refuses it, it exceeds the MTU, or
it is pushed while the ring is full. A pull input waits for room instead.

In a hot-swap, the ring and the frames that wait in it pass to the new graph's ToDevice for the same device.

=item BURST
The most frames pulled at a time. Default 32.

=item METHOD
LINUX and PCAP are accepted and mean the same.

=h count r
Frames that the kernel took.
=h drops r
=h reset_counts w
*/
#include <linux/if_ether.h>
#include <sys/socket.h>

#include <click/master.hh>
#include <tuple>

#include "driver/io/offload.hh"
#include "driver/io/packet_ring.hh"
#include "driver/runtime/optional_lock.hh"
#include "driver/runtime/predecessor.hh"
#include "driver/standard/drain.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class ToDevice final : public Drain {
 public:
  const char* class_name() const override { return "ToDevice"; }
  const char* port_count() const override { return PORTS_1_0; }
  void* cast(const char* name) override {
    return strcmp(name, "SendsAtOnce") == 0 ? this : Drain::cast(name);
  }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    String method;
    _lock.enable(master()->nthreads() > 1);
    return Args(conf, this, errh)
        .read_mp("DEVNAME", DeviceNameArg(), _device)
        .read("BURST", BoundedIntArg(1, 1024), _burst)
        .read("METHOD", DeviceMethodArg(), method)
        .complete();
  }

  void add_handlers() override {
    Drain::add_handlers();
    add_data_handlers("count", Handler::f_read, &_count);
    add_data_handlers("drops", Handler::f_read, &_drops);
    add_button<&ToDevice::reset_counts>(this, "reset_counts");
  }

  int initialize(ErrorHandler* errh) override {
    if (!_predecessor.find(this, [this](const ToDevice& old) { return old._ring.is_on(_device); }) &&
        open_ring(errh) < 0)
      return -1;
    _retry.initialize(this);
    return Drain::initialize(errh);
  }

  Element* hotswap_element() const override { return _predecessor.get(); }

  void take_state(Element*, ErrorHandler*) override {
    ToDevice& old = *_predecessor.get();
    _ring.swap(old._ring);
    std::tie(_head, _oldest, _waiting) = std::tie(old._head, old._oldest, old._waiting);
    std::tie(_mtu, _longest, _count, _drops) = std::tie(old._mtu, old._longest, old._count, old._drops);
    flush();
  }

  void push_batch(int, PacketBatch* batch) override {
    const OptionalLock::Guard guard(_lock);
    FOR_EACH_PACKET (batch, frame) {
      if (!has_room() && !_retry.scheduled()) flush();
      if (has_room() && fits(frame))
        enqueue(frame);
      else
        ++_drops;
    }
    batch->kill();
    flush();
  }

  void run_timer(Timer*) override {
    const OptionalLock::Guard guard(_lock);
    flush();
    _task.reschedule();
  }

 private:
  static constexpr unsigned ring_frames = 256;
  static constexpr Timestamp retry_delay = Timestamp::make_usec(100);

  int open_ring(ErrorHandler* errh) {
    if (_ring.open(_device, errh) < 0) return -1;
    // Makes the kernel pass over a malformed slot, where it would otherwise stop for good.
    if (!_ring.set_option(SOL_PACKET, PACKET_LOSS, 1)) return _ring.fail("set up its socket", errh);
    _ring.set_option(SOL_SOCKET, SO_SNDBUF, 1 << 20);
    _mtu = _ring.read_mtu();
    // Slots fit jumbo frames from the start, since the MTU may be raised later.
    _longest = std::min<unsigned>(std::max(_mtu, 9216U) + link_overhead, UINT16_MAX);
    return _ring.map(PACKET_TX_RING, ring_frames, _longest, errh) < 0 ? -1 : _ring.bind(0, errh);
  }

  unsigned appetite() override {
    const OptionalLock::Guard guard(_lock);
    unsigned room = 0;
    for (unsigned at = _head; room < std::min(_burst, _ring.size()) && is_free(at); at = _ring.after(at))
      ++room;
    if (!room && !_retry.scheduled()) _retry.schedule_after(retry_delay);
    return room;
  }

  bool is_free(unsigned slot) const {
    return !(_ring.status(slot) & (TP_STATUS_SEND_REQUEST | TP_STATUS_SENDING));
  }
  bool has_room() const { return is_free(_head); }

  bool fits(const Packet* frame) {
    if (frame->length() < ETH_HLEN || frame->length() > _longest) return false;
    const unsigned type = frame->data()[12] << 8 | frame->data()[13];
    const unsigned header = type == ETH_P_8021Q || type == ETH_P_8021AD ? ETH_HLEN + 4 : ETH_HLEN;
    return frame->length() <= _mtu + header || frame->length() <= (_mtu = _ring.read_mtu()) + header;
  }

  void enqueue(const Packet* frame) {
    tpacket2_hdr* slot = _ring.slot(_head);
    auto* bytes = reinterpret_cast<unsigned char*>(slot) + TPACKET_ALIGN(sizeof *slot);
    // Calling the whole frame its header has the kernel copy it into one buffer. Otherwise it lends the ring's
    // pages, and a veth then allocates a page per frame to copy them to.
    const OffloadHeader offload{0, OffloadHeader::gso_none, static_cast<uint16_t>(frame->length()), 0, 0, 0};
    memcpy(bytes, &offload, sizeof offload);
    memcpy(bytes + sizeof offload, frame->data(), frame->length());
    slot->tp_len = sizeof offload + frame->length();
    _ring.set_status(_head, TP_STATUS_SEND_REQUEST);
    _head = _ring.after(_head);
    ++_waiting;
  }

  /// The kernel takes slots in order and stays at the first that it cannot send, which _oldest follows.
  void flush() {
    while (_waiting) {
      const int error = send(_ring.fd(), nullptr, 0, MSG_DONTWAIT) < 0 ? errno : EAGAIN;
      for (; _waiting && !(_ring.status(_oldest) & TP_STATUS_SEND_REQUEST);
           _oldest = _ring.after(_oldest), --_waiting)
        ++(_ring.slot(_oldest)->tp_len ? _count : _drops);
      if (!_waiting) return;
      if (error == EAGAIN) {
        if (!_retry.scheduled()) _retry.schedule_after(retry_delay);
        return;
      }
      // If only this frame was refused, by a filter or a full queue, spoil it so that the kernel moves on.
      const bool link_down = error == ENETDOWN || error == ENXIO;
      if (link_down || std::exchange(_ring.slot(_oldest)->tp_len, 0) == 0) withdraw();
    }
  }

  void withdraw() {
    _drops += _waiting;
    for (unsigned at = _head = _oldest; _waiting; at = _ring.after(at), --_waiting)
      _ring.set_status(at, TP_STATUS_AVAILABLE);
  }

  void reset_counts() { _count = _drops = 0; }

  String _device;
  PacketRing _ring;
  Predecessor<ToDevice> _predecessor;
  unsigned _head = 0, _oldest = 0, _waiting = 0;
  unsigned _burst = default_burst, _mtu = 0, _longest = 0;
  OptionalLock _lock;
  Timer _retry{this};
  uint64_t _count = 0, _drops = 0;
};

EXPORT_ELEMENT(ToDevice)

}  // namespace
}  // namespace flowkeel::driver
