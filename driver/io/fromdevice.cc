/*
=c
FromDevice(DEVNAME [, PROMISC, SNAPLEN, I<keywords>])

=s devices
receives frames from a Linux device

=d
Emits the frames that a Linux network device receives, through a packet socket's ring. It sleeps while there are
none, and carries on when the link comes back up. The kernel gets the frames too.

Frames look as they would on a wire, whatever the offloads: checksums are finished, oversized TCP and UDP frames
are segmented, and VLAN tags are in place. Sets the MAC header, packet type and timestamp annotations.

In a hot-swap, the frames that are waiting pass to the new graph's FromDevice for the same device.

=item PROMISC
Also receive frames for other hosts. Default false.

=item SNAPLEN
Cut frames to this length, and count the rest in the extra length annotation. By default none is cut.

=item BURST
The batch size. The segments of one frame stay together, so a batch may be larger. Default 32.

=item FRAMES
How many frames can wait in the ring. Default 4096.

=item OUTBOUND
Also emit the frames that this host sends, ToDevice's too. Default false.

=item PROTOCOL
Receive only this EtherType.

=item FORCE_IP
Mark each frame's IP header. Frames without one leave by output 1, or are freed. Default false.

=item HEADROOM, TIMESTAMP, ACTIVE
Default 128, true and true.

=item METHOD, SNIFFER
LINUX and PCAP are accepted and mean the same. SNIFFER must be true.

=h count r
=h kernel_drops r
Frames lost because the ring or the socket's buffer was full.
=h offload_drops r
Frames that could not be finished, such as oversized ones inside a tunnel.
=h reset_counts w
=h active rw
=h encap r
*/
#include <linux/if_ether.h>
#include <pcap/dlt.h>
#include <sys/socket.h>

#include <click/packet_anno.hh>
#include <click/task.hh>
#include <tuple>

#include "driver/io/link_type.hh"
#include "driver/io/offload.hh"
#include "driver/io/packet_ring.hh"
#include "driver/runtime/predecessor.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class FromDevice final : public Element {
 public:
  const char* class_name() const override { return "FromDevice"; }
  const char* port_count() const override { return "0/1-2"; }
  const char* processing() const override { return PUSH; }
  int configure_phase() const override { return CONFIGURE_PHASE_PRIVILEGED; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    String method;
    bool sniffer = true;
    if (Args(conf, this, errh)
            .read_mp("DEVNAME", DeviceNameArg(), _device)
            .read_p("PROMISC", _promiscuous)
            .read_p("SNAPLEN", BoundedIntArg(ETH_HLEN, UINT32_MAX), _snaplen)
            .read("BURST", BoundedIntArg(1, 1024), _burst)
            .read("FRAMES", BoundedIntArg(32, 1 << 18), _frames)
            .read("OUTBOUND", _outbound)
            .read("PROTOCOL", _protocol)
            .read("FORCE_IP", _force_ip)
            .read("HEADROOM", BoundedIntArg(0, 8190), _headroom)
            .read("TIMESTAMP", _timestamp)
            .read("ACTIVE", _active)
            .read("METHOD", DeviceMethodArg(), method)
            .read("SNIFFER", sniffer)
            .complete() < 0)
      return -1;
    if (sniffer) return 0;
    return errh->error(
        "SNIFFER false is not supported; to keep the kernel from answering, give %s no address",
        _device.c_str());
  }

  void add_handlers() override {
    add_data_handlers("count", Handler::f_read, &_count);
    add_data_handlers("offload_drops", Handler::f_read, &_offload_drops);
    add_getter<&FromDevice::kernel_drops>(this, "kernel_drops");
    add_button<&FromDevice::reset_counts>(this, "reset_counts");
    add_setting<&FromDevice::_active, &FromDevice::watch>(this, "active");
    add_read_handler("encap", [](Element*, void*) { return String("ETHER"); });
  }

  int initialize(ErrorHandler* errh) override {
    _task.initialize(this, false);
    const auto same_ring = [this](const FromDevice& old) {
      return old._ring.is_on(_device) && old.ring_settings() == ring_settings();
    };
    if (_predecessor.find(this, same_ring)) return 0;
    if (open_ring(errh) < 0) return -1;
    // Until the old ring is let go, this one would get copies of its frames.
    if (_predecessor.find(this, [this](const FromDevice& old) { return old._ring.is_on(_device); })) return 0;
    return start_receiving(errh);
  }

  Element* hotswap_element() const override { return _predecessor.get(); }

  void take_state(Element*, ErrorHandler* errh) override {
    FromDevice& old = *_predecessor.get();
    BatchBuilder waiting;
    if (PacketBatch* earlier = std::exchange(old._inherited, nullptr))
      FOR_EACH_PACKET_SAFE (earlier, frame) waiting.append(frame);
    if (old.ring_settings() == ring_settings()) {
      _kernel_drops = old.kernel_drops();
      _ring.swap(old._ring);
      _head = old._head;
      watch();
    } else {
      // What arrives during the copy reaches both rings, and is taken from the new one.
      unsigned slots = 0;
      for (unsigned at = old._head; slots < old._ring.size() && old.has_frame(at); at = old._ring.after(at))
        ++slots;
      start_receiving(errh);
      while (slots--) old.take_slot(waiting);
      _kernel_drops = old.kernel_drops();
    }
    _inherited = waiting.finish();
    _count = old._count;
    _offload_drops = old._offload_drops;
    _task.reschedule();
  }

  void cleanup(CleanupStage) override {
    if (_inherited) _inherited->kill();
  }

  void selected(int fd, int) override {
    if (has_frame(_head)) return _task.reschedule();
    // The link went down. The socket polls as ready until the error is read.
    int error = 0;
    socklen_t length = sizeof error;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length);
  }

  bool run_task(Task*) override {
    if (!_active) return false;
    PacketBatch* batch = likely(!_inherited) ? take_batch() : take_inherited();
    if (batch) _count += batch->count();
    if (batch && _force_ip) batch = map_batch(batch, [this](Packet* frame) { return keep_ip(frame); });
    if (batch) output(0).push_batch(batch);
    if (has_frame(_head) || _inherited) _task.fast_reschedule();
    return batch != nullptr;
  }

 private:
  static constexpr int queue_bytes = 8 << 20;
  static constexpr unsigned largest_slot_mtu = 9216;
  static constexpr size_t largest_frame = 1 << 19;  // the kernel's limit for segmentation offload

  std::tuple<unsigned, uint16_t, bool, bool> ring_settings() const {
    return {_frames, _protocol, _promiscuous, _outbound};
  }

  int open_ring(ErrorHandler* errh) {
    if (_ring.open(_device, errh) < 0) return -1;
    // A frame too long for a slot leaves a stub there, and waits whole in the socket's ordinary queue.
    if (!_ring.set_option(SOL_PACKET, PACKET_COPY_THRESH, 1) ||
        !_ring.set_option(SOL_PACKET, PACKET_IGNORE_OUTGOING, !_outbound))
      return _ring.fail("set up its socket", errh);
    if (!_ring.set_option(SOL_SOCKET, SO_RCVBUFFORCE, queue_bytes))
      _ring.set_option(SOL_SOCKET, SO_RCVBUF, queue_bytes);  // as far as net.core.rmem_max allows
    const packet_mreq membership{_ring.device_index(), PACKET_MR_PROMISC, 0, {}};
    if (_promiscuous &&
        setsockopt(_ring.fd(), SOL_PACKET, PACKET_ADD_MEMBERSHIP, &membership, sizeof membership) < 0)
      return _ring.fail("make it promiscuous", errh);
    return _ring.map(PACKET_RX_RING, _frames, std::min(_ring.read_mtu(), largest_slot_mtu) + link_overhead,
                     errh);
  }

  int start_receiving(ErrorHandler* errh) {
    if (_ring.bind(_protocol ? _protocol : ETH_P_ALL, errh) < 0) return -1;
    watch();
    return 0;
  }

  bool has_frame(unsigned slot) const { return _ring.status(slot) & TP_STATUS_USER; }

  void take_slot(BatchBuilder& frames) {
    const unsigned next = _ring.after(_head);
    __builtin_prefetch(_ring.slot(next));
    receive(*_ring.slot(_head), frames);
    _ring.set_status(std::exchange(_head, next), TP_STATUS_KERNEL);
  }

  PacketBatch* take_batch() {
    BatchBuilder frames;
    for (unsigned slots = 0; slots < _burst && frames.count() < _burst && has_frame(_head); ++slots)
      take_slot(frames);
    return frames.finish();
  }

  PacketBatch* take_inherited() {
    PacketBatch* rest = _inherited->count() > _burst ? _inherited->split(static_cast<int>(_burst)) : nullptr;
    return std::exchange(_inherited, rest);
  }

  void receive(const tpacket2_hdr& slot, BatchBuilder& frames) {
    const auto* start = reinterpret_cast<const unsigned char*>(&slot);
    const unsigned char* bytes = start + slot.tp_mac;
    if (slot.tp_snaplen < slot.tp_len)
      bytes = slot.tp_status & TP_STATUS_COPY ? read_long_frame(slot.tp_len) : nullptr;
    if (!bytes) {
      ++_kernel_drops;
      return;
    }

    OffloadHeader offload;
    memcpy(&offload, bytes - sizeof offload, sizeof offload);
    BatchBuilder made;
    if (!make_wire_frames({bytes, slot.tp_len}, offload, _headroom, made)) ++_offload_drops;
    if (!made.count()) return;

    const auto* address = reinterpret_cast<const sockaddr_ll*>(start + TPACKET_ALIGN(sizeof slot));
    FOR_EACH_PACKET_SAFE (made.finish(), frame) {
      if (slot.tp_status & TP_STATUS_VLAN_VALID) frame = restore_tag(frame, slot);
      if (!frame) continue;
      if (frame->length() > _snaplen) {
        SET_EXTRA_LENGTH_ANNO(frame, frame->length() - _snaplen);
        frame->take(frame->length() - _snaplen);
      }
      frame->set_mac_header(frame->data());
      frame->set_packet_type_anno(
          static_cast<Packet::PacketType>(std::min<int>(address->sll_pkttype, Packet::FASTROUTE)));
      if (_timestamp) frame->set_timestamp_anno(Timestamp::make_nsec(slot.tp_sec, slot.tp_nsec));
      frames.append(frame);
    }
  }

  /// Returns the frame, preceded by its OffloadHeader, or null.
  const unsigned char* read_long_frame(size_t length) {
    const size_t wanted = sizeof(OffloadHeader) + length;
    if (size_t(_long_frame.size()) < wanted && length <= largest_frame) _long_frame.resize(wanted);
    const auto read = [this] { return recv(_ring.fd(), _long_frame.data(), _long_frame.size(), 0); };
    ssize_t count = read();
    if (count < 0 && errno == ENETDOWN) count = read();  // a pending error comes before the frame
    return count == ssize_t(wanted) ? _long_frame.data() + sizeof(OffloadHeader) : nullptr;
  }

  static Packet* restore_tag(Packet* frame, const tpacket2_hdr& slot) {
    const uint16_t type = slot.tp_status & TP_STATUS_VLAN_TPID_VALID ? slot.tp_vlan_tpid : ETH_P_8021Q;
    const uint16_t tag[] = {htons(type), htons(slot.tp_vlan_tci)};
    WritablePacket* tagged = frame->push(sizeof tag);
    if (!tagged) return nullptr;
    memmove(tagged->data(), tagged->data() + sizeof tag, 2 * ETH_ALEN);
    memcpy(tagged->data() + 2 * ETH_ALEN, tag, sizeof tag);
    return tagged;
  }

  Packet* keep_ip(Packet* frame) {
    if (mark_ip_header(frame, DLT_EN10MB)) return frame;
    checked_output_push(1, frame);
    return nullptr;
  }

  void watch() {
    _active ? add_select(_ring.fd(), SELECT_READ) : remove_select(_ring.fd(), SELECT_READ);
    if (_inherited) _task.reschedule();
  }

  uint64_t kernel_drops() {
    tpacket_stats since_last{};
    socklen_t length = sizeof since_last;
    getsockopt(_ring.fd(), SOL_PACKET, PACKET_STATISTICS, &since_last, &length);
    return _kernel_drops += since_last.tp_drops;
  }

  void reset_counts() {
    kernel_drops();
    _count = _kernel_drops = _offload_drops = 0;
  }

  String _device;
  PacketRing _ring;
  unsigned _head = 0;
  Predecessor<FromDevice> _predecessor;
  PacketBatch* _inherited = nullptr;  // what a former ring held
  Task _task{this};
  Vector<unsigned char> _long_frame;
  unsigned _burst = 32, _frames = 4096, _headroom = Packet::default_headroom, _snaplen = UINT32_MAX;
  uint16_t _protocol = 0;
  bool _promiscuous = false, _outbound = false, _force_ip = false, _timestamp = true, _active = true;
  uint64_t _count = 0, _kernel_drops = 0, _offload_drops = 0;
};

EXPORT_ELEMENT(FromDevice)

}  // namespace
}  // namespace flowkeel::driver
