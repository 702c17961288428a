/*
=c
KernelTun(ADDR [, GATEWAY, I<keywords>])

=s devices
exchanges IP packets with the kernel on a TUN device

=d
Makes a TUN device and gives the kernel the address and prefix ADDR on it, such as 198.18.0.1/24. The kernel
answers for that address itself, and sends packets for the rest of the prefix to this element, which emits them
with their IP header marked. Anything but IPv4 and IPv6 leaves by output 1, or is freed.

IP packets from its input, which is optional and may be push or pull, go to the kernel.

Making the device takes CAP_NET_ADMIN. In a hot-swap it passes to the new graph's KernelTun of the same DEVNAME or,
with none, of the same address or name.

=item GATEWAY
Adds a default route through this address.

=item DEVNAME
By default the kernel chooses one.

=item MTU
Longer packets from the input are dropped. Default 1500.

=item BURST
The batch size. Default 32.

=item HEADROOM
Default 128.

=item IGNORE_QUEUE_OVERFLOWS
Has no effect: packets that the kernel refuses are counted, and never reported.

=h dev_name r
=h drops r
Packets from the input that were too long, or that the kernel refused.

=e
  tun :: KernelTun(198.18.0.1/24) -> IPClassifier(icmp type echo) -> ICMPPingResponder -> tun;
*/
#include <pcap/dlt.h>

#include <atomic>

#include "driver/host/tun_element.hh"
#include "driver/io/link_type.hh"
#include "driver/io/packet_ring.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class KernelTun final : public TunElement {
 public:
  KernelTun() : TunElement(false) { _settings.mtu = 1500; }

  const char* class_name() const override { return "KernelTun"; }
  const char* port_count() const override { return "0-1/1-2"; }
  const char* processing() const override { return "a/h"; }
  const char* flow_code() const override { return "x/y"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    bool quiet = false;
    if (Args(conf, this, errh)
            .read_mp("ADDR", IPPrefixArg(), _settings.address, _settings.mask)
            .read_p("GATEWAY", _settings.gateway)
            .read("DEVNAME", DeviceNameArg(), _name)
            .read("MTU", BoundedIntArg(68, 65535), _settings.mtu)
            .read("BURST", BoundedIntArg(1, 1024), _burst)
            .read("HEADROOM", BoundedIntArg(0, 8190), _headroom)
            .read("IGNORE_QUEUE_OVERFLOWS", quiet)
            .complete() < 0)
      return -1;
    return _settings.check(errh);
  }

  void add_handlers() override {
    TunElement::add_handlers();
    add_getter<&KernelTun::drops>(this, "drops");
  }

  void push_batch(int, PacketBatch* batch) override {
    FOR_EACH_PACKET (batch, packet)
      if (packet->length() > unsigned(_settings.mtu) || !_device.write(*packet)) ++_drops;
    batch->kill();
  }

 private:
  Packet* receive(Packet* packet) override {
    if (mark_ip_header(packet, DLT_RAW)) return packet;
    checked_output_push(1, packet);
    return nullptr;
  }

  uint64_t drops() const { return _drops; }

  std::atomic<uint64_t> _drops = 0;
};

EXPORT_ELEMENT(KernelTun)

}  // namespace
}  // namespace flowkeel::driver
