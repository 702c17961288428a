// The base of the elements that own a TUN or TAP device and emit what the kernel sends on it.
#pragma once
#include "driver/host/tun_device.hh"
#include "driver/runtime/predecessor.hh"
#include "driver/standard/drain.hh"

namespace flowkeel::driver {

class TunElement : public Drain {
 public:
  explicit TunElement(bool ethernet) : _ethernet(ethernet) {}

  int configure_phase() const override { return CONFIGURE_PHASE_PRIVILEGED; }
  void add_handlers() override;
  int initialize(ErrorHandler* errh) override;
  Element* hotswap_element() const override { return _predecessor.get(); }
  void take_state(Element*, ErrorHandler* errh) override { _device.set_up(_settings, errh); }
  void selected(int fd, int) override;

  const TunDevice& device() const { return _device; }
  bool is_tap(const String& name) const { return _ethernet && _name == name; }

 protected:
  /// Annotates a packet from the kernel. Returns it, or null if it has been sent elsewhere.
  virtual Packet* receive(Packet* packet) = 0;

  String _name;  // as configured
  TunSettings _settings;
  TunDevice _device;
  unsigned _headroom = Packet::default_headroom, _burst = default_burst;

 private:
  bool continues(const TunElement& old) const;

  const bool _ethernet;
  Predecessor<TunElement> _predecessor;
  Vector<unsigned char> _buffer;
};

}  // namespace flowkeel::driver
