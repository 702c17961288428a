/*
=c
ToHost(DEVNAME)

=s devices
gives frames to the kernel on a FromHost's device

=d
Gives Ethernet frames to the kernel, as if the device of the FromHost with this DEVNAME had received them. The
kernel takes only those for the device's own Ethernet address, and broadcasts. The input may be push or pull.

=h drops r
Frames that the kernel refused, because they were too short or the device was down.
=h dev_name r
*/
#include <atomic>

#include "driver/host/tun_element.hh"
#include "driver/io/packet_ring.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class ToHost final : public Drain {
 public:
  const char* class_name() const override { return "ToHost"; }
  const char* port_count() const override { return PORTS_1_0; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    if (conf.empty())
      return errh->error("needs the DEVNAME of a FromHost; only Click's kernel module can do without one");
    if (Args(conf, this, errh).read_mp("DEVNAME", DeviceNameArg(), _name).complete() < 0) return -1;
    for (const Element* element : router()->elements()) {
      const auto* owner = dynamic_cast<const TunElement*>(element);
      if (owner && owner->is_tap(_name)) _device = &owner->device();
    }
    return _device ? 0 : errh->error("DEVNAME: the graph has no FromHost(%s)", _name.c_str());
  }

  void add_handlers() override {
    Drain::add_handlers();
    add_data_handlers("dev_name", Handler::f_read, &_name);
    add_getter<&ToHost::drops>(this, "drops");
  }

  void push_batch(int, PacketBatch* batch) override {
    FOR_EACH_PACKET (batch, frame)
      if (!_device->write(*frame)) ++_drops;
    batch->kill();
  }

 private:
  uint64_t drops() const { return _drops; }

  String _name;
  const TunDevice* _device = nullptr;
  std::atomic<uint64_t> _drops = 0;
};

EXPORT_ELEMENT(ToHost)

}  // namespace
}  // namespace flowkeel::driver
