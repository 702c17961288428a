#include "driver/host/tun_element.hh"

#include "driver/io/packet_ring.hh"

namespace flowkeel::driver {

void TunElement::add_handlers() {
  Drain::add_handlers();
  add_read_handler("dev_name", [](Element* element, void*) {
    const auto& self = *static_cast<TunElement*>(element);
    return self._device.name() ? self._device.name() : self._name;
  });
}

bool TunElement::continues(const TunElement& old) const {
  if (old._ethernet != _ethernet) return false;
  if (_name) return old._name == _name || old._device.name() == _name;
  return !old._name && (old._settings.address == _settings.address || old.name() == name());
}

int TunElement::initialize(ErrorHandler* errh) {
  // A device that the running graph has is not changed before take_state().
  if (const TunElement* old =
          _predecessor.find(this, [this](const TunElement& other) { return continues(other); })) {
    if (_device.share(old->_device, errh) < 0) return -1;
  } else if (_device.open(_name, _ethernet, errh) < 0 || _device.set_up(_settings, errh) < 0) {
    return -1;
  }
  // The MTU may be raised from outside, and a read cuts off what does not fit.
  _buffer.resize(UINT16_MAX + link_overhead);
  add_select(_device.fd(), SELECT_READ);
  return Drain::initialize(errh);
}

void TunElement::selected(int fd, int) {
  BatchBuilder packets;
  for (unsigned reads = 0; reads < _burst; ++reads) {
    const ssize_t length = read(fd, _buffer.data(), _buffer.size());
    if (length < 0 && errno == EBADFD) {
      // It would poll as ready for ever.
      click_chatter("%s: %s has been deleted", declaration().c_str(), _device.name().c_str());
      remove_select(fd, SELECT_READ);
    }
    if (length <= 0) break;
    Packet* packet = Packet::make(_headroom, _buffer.data(), length, 0);
    if (!packet) break;
    packet->set_timestamp_anno(Timestamp::now());
    if (auto* kept = receive(packet)) packets.append(kept);
  }
  if (PacketBatch* batch = packets.finish()) output(0).push_batch(batch);
}

}  // namespace flowkeel::driver
