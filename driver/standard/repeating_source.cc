#include "driver/standard/repeating_source.hh"

#include "driver/standard/setting.hh"

namespace flowkeel::driver {

int RepeatingSource::complete(Args& args) {
  const BoundedIntArg lengths(-1, longest_packet);
  args.read("DATASIZE", lengths, _length).read("LENGTH", lengths, _length).read("TIMESTAMP", _timestamp);
  if (PacketSource::complete(args) < 0) return -1;
  compose();
  return 0;
}

void RepeatingSource::add_handlers() {
  PacketSource::add_handlers();
  add_data_handlers("data", Handler::f_read | Handler::f_raw, &_data);
  add_write_handler("data", [](const String& data, Element* element, void*, ErrorHandler*) {
    auto* self = static_cast<RepeatingSource*>(element);
    self->_data = data.substring(0, longest_packet);
    self->compose();
    return 0;
  });
  add_setting<&RepeatingSource::_length, &RepeatingSource::compose>(this, "length");
  add_setting<&RepeatingSource::_limit, &RepeatingSource::restart>(this, "limit");
  add_button<&RepeatingSource::reset>(this, "reset");
}

void RepeatingSource::compose() {
  _length = std::min(_length, longest_packet);
  _packet = _data || _length < 0 ? _data : String('\0');
  while (_packet.length() < _length) _packet += _packet;
  _packet = _packet.substring(0, _length < 0 ? longest_packet : _length);
}

void RepeatingSource::reset() {
  _count = 0;
  restart();
}

PacketBatch* RepeatingSource::repeat(unsigned max) {
  if (at_limit()) {
    finish();
    return nullptr;
  }
  if (_limit >= 0) max = std::min<uint64_t>(max, _limit - _count);
  const Timestamp now = _timestamp ? Timestamp::recent() : Timestamp();
  // Copies and not clones: most graphs write to their packets, and would then copy anyway.
  BatchBuilder batch;
  for (Packet* packet; batch.count() < max && (packet = Packet::make(_packet.data(), _packet.length()));) {
    packet->set_timestamp_anno(now);
    batch.append(packet);
  }
  return batch.finish();
}

}  // namespace flowkeel::driver
