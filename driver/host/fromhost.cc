/*
=c
FromHost(DEVNAME [, DST, I<keywords>])

=s devices
receives the frames that the kernel sends on a TAP device

=d
Makes a TAP device called DEVNAME, or attaches to a persistent one, and emits the Ethernet frames that the kernel
sends on it. ToHost gives the kernel frames on the same device. The kernel resolves addresses there as on any
Ethernet, so the graph must answer its ARP requests.

Making or changing the device takes CAP_NET_ADMIN. In a hot-swap it passes to the new graph's FromHost of the
same DEVNAME.

=item DST
The kernel's IPv4 address on the device, with its prefix. By default none is set.

=item DST6
The same for IPv6.

=item GATEWAY
Adds a default route through this address.

=item ETHER
The device's Ethernet address. By default the kernel chooses one.

=item MTU
By default it is left as it is: 1500 for a new device.

=item HEADROOM
Default 128.

=h dev_name r

=e
  FromHost(fake, 198.18.0.1/24) -> kinds :: Classifier(12/0806, -);
  kinds[0] -> ARPResponder(0.0.0.0/0 02:00:00:00:00:01) -> ToHost(fake);
  kinds[1] -> Print -> Discard;
*/
#include "driver/host/tun_element.hh"
#include "driver/io/packet_ring.hh"

namespace flowkeel::driver {
namespace {

class FromHost final : public TunElement {
 public:
  FromHost() : TunElement(true) {}

  const char* class_name() const override { return "FromHost"; }
  const char* port_count() const override { return PORTS_0_1; }
  const char* processing() const override { return PUSH; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    if (Args(conf, this, errh)
            .read_mp("DEVNAME", DeviceNameArg(), _name)
            .read_p("DST", IPPrefixArg(), _settings.address, _settings.mask)
            .read("DST6", Ipv6Prefix(), _settings.address6)
            .read("GATEWAY", _settings.gateway)
            .read("ETHER", _settings.ether)
            .read("MTU", BoundedIntArg(68, 65521), _settings.mtu)
            .read("HEADROOM", BoundedIntArg(0, 8190), _headroom)
            .complete() < 0)
      return -1;
    return _settings.check(errh);
  }

 private:
  Packet* receive(Packet* frame) override {
    frame->set_mac_header(frame->data());
    return frame;
  }
};

EXPORT_ELEMENT(FromHost)

}  // namespace
}  // namespace flowkeel::driver
