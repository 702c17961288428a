#include <click/args.hh>
#include <click/router.hh>

using flowkeel::driver::BatchBuilder;

Element::Element() = default;

Element::~Element() {
  for (Handler* handler : _handlers) delete handler;
}

void* Element::cast(const char* name) { return strcmp(name, class_name()) == 0 ? this : nullptr; }
void* Element::port_cast(bool, int, const char* name) { return cast(name); }
int Element::configure(Vector<String>& conf, ErrorHandler* errh) { return Args(conf, this, errh).complete(); }

int Element::reconfigure(const String& configuration, ErrorHandler* errh) {
  Vector<String> conf;
  cp_argvec(configuration, conf);
  if (live_reconfigure(conf, errh) < 0) return ErrorHandler::error_result;
  _configuration = configuration;
  return 0;
}

String Element::declaration() const { return _name + " :: " + class_name(); }
Master* Element::master() const { return _router->master(); }

Element* Element::hotswap_element() const {
  return _router->hotswap_router() ? _router->hotswap_router()->find(_name) : nullptr;
}

// A default converts to the other form only if the class overrides that form and not this one. So a class that
// overrides both may call either default without going round in a circle.

Packet* Element::act_on(Packet* packet) {
  if (!_overrides.simple_action_batch) return simple_action(packet);
  PacketBatch* batch = simple_action_batch(PacketBatch::make_from_packet(packet));
  return batch ? batch->first() : nullptr;
}

void Element::push(int port, Packet* packet) {
  if (!_overrides.push && (_overrides.push_batch || _overrides.simple_action_batch))
    push_batch(port, PacketBatch::make_from_packet(packet));
  else if (Packet* result = simple_action(packet))
    checked_output_push(port, result);
}

void Element::push_batch(int port, PacketBatch* batch) {
  if (_overrides.push && !_overrides.simple_action_batch) {
    FOR_EACH_PACKET_SAFE (batch, packet) {
      packet->set_next(nullptr);
      push(port, packet);
    }
  } else if (PacketBatch* result = simple_action_batch(batch)) {
    checked_output_push_batch(port, result);
  }
}

Packet* Element::pull(int port) {
  if (!_overrides.pull && _overrides.pull_batch) {
    PacketBatch* batch = pull_batch(port, 1);
    return batch ? batch->first() : nullptr;
  }
  Packet* packet = input_is_pull(port) ? input(port).pull() : nullptr;
  return packet ? act_on(packet) : nullptr;
}

PacketBatch* Element::pull_batch(int port, unsigned max) {
  if (_overrides.pull) {
    BatchBuilder batch;
    for (Packet* packet; batch.count() < max && (packet = pull(port));) batch.append(packet);
    return batch.finish();
  }
  PacketBatch* batch = input_is_pull(port) ? input(port).pull_batch(max) : nullptr;
  return batch ? simple_action_batch(batch) : nullptr;
}

PacketBatch* Element::simple_action_batch(PacketBatch* batch) {
  return flowkeel::driver::map_batch(batch, [this](Packet* packet) {
    packet->set_next(nullptr);
    return simple_action(packet);
  });
}
