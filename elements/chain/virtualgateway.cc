#include "elements/chain/virtualgateway.hh"

#include "elements/common/ippacket.hh"

namespace flowkeel {

int VirtualGateway::initialize(ErrorHandler*) {
  if (_inside != nullptr) {
    _inside->join(false, this);
    join(true, _inside);
  }
  _timer.initialize(this);
  _timer.schedule_now();
  _task.initialize(this, false);
  return 0;
}

void VirtualGateway::join(bool is_outside, VirtualGateway* other) {
  _gateway->passes_own = _gateway->turns_own = is_outside;
  if (other != nullptr) _gateway->onward_mtu = other->gateway()->settings().mtu;
}

void VirtualGateway::cleanup(CleanupStage) {
  for (; _turned.count > 0; _turned.count--) std::exchange(_turned.first, _turned.first->next())->kill();
}

void VirtualGateway::run_timer(Timer*) {
  Turn turn(*this);
  _gateway->tick();
  flush();
  _timer.schedule_after_msec(edge::Gateway::kTick);
}

void VirtualGateway::send_frame(Bytes frame) {
  Packet* packet = Packet::make(frame.data(), frame.size());
  packet != nullptr ? _leaving.append(packet) : _gateway->drops.count(Drop::kNoMemory);
}

// The shard that sends it holds its own lock, and may take no other shard's. So a task sends it on, with none held.
void VirtualGateway::turn_back(Bytes packet) {
  // A short packet still takes a whole buffer.
  size_t cost = std::max<size_t>(packet.size(), 2048);
  if (_turned_bytes + cost > kMostTurnedBytes) return _gateway->drops.count(Drop::kQueueFull);
  Packet* copy = make_ip_packet(packet);
  if (copy == nullptr) return _gateway->drops.count(Drop::kNoMemory);
  _turned.append(copy);
  _turned_bytes += cost;
  _task.reschedule();
}

bool VirtualGateway::run_task(Task*) {
  PacketList list;
  {
    Turn turn(*this);
    list = std::exchange(_turned, {});
    _turned_bytes = 0;
  }
  send(0, list);
  return list.count != 0;
}

inline Packet* VirtualGateway::from_wire(Packet* packet) {
  WritablePacket* frame = packet->uniqueify();
  if (frame == nullptr) return nullptr;
  Bytes entering = _gateway->receive({frame->data(), frame->length()});
  if (!entering.empty()) _received.add(entering.size());
  if (entering.data() != frame->data() + _gateway->header_size()) [[unlikely]] {
    Packet* whole = entering.empty() ? nullptr : make_ip_packet(entering);
    if (whole != nullptr) whole->set_timestamp_anno(frame->timestamp_anno());
    if (whole == nullptr && !entering.empty()) _gateway->drops.count(Drop::kNoMemory);
    frame->kill();
    return whole;
  }
  frame->pull(_gateway->header_size());
  frame->take(frame->length() - entering.size());
  annotate_ip(frame);
  return frame;
}

inline Packet* VirtualGateway::to_wire(Packet* packet) {
  _sent.add(packet->length());
  size_t header = _gateway->header_size();
  WritablePacket* frame = packet->push(header);
  if (frame == nullptr) return nullptr;
  if (_gateway->prepare({frame->data() + header, frame->length() - header}, frame->data())) return frame;
  frame->kill();
  return nullptr;
}

void VirtualGateway::receive(int port, Packet* first) {
  PacketList entering;
  {
    Turn turn(*this);
    while (first != nullptr) {
      Packet* packet = std::exchange(first, first->next());
      packet->set_next(nullptr);
      if (Packet* kept = port == 0 ? from_wire(packet) : to_wire(packet))
        (port == 0 ? entering : _leaving).append(kept);
    }
    flush();
  }
  // A shard holds its own lock when it sends through here, so this one must be free on the way to a shard.
  send(0, entering);
}

void VirtualGateway::take_over() {
  Turn turn(*this);
  _gateway->take_over();
  flush();
}

std::string VirtualGateway::traffic() const {
  return R"({"received_packets":)" + std::to_string(_received.packets) + R"(,"received_bytes":)" +
         std::to_string(_received.bytes) + R"(,"sent_packets":)" + std::to_string(_sent.packets) +
         R"(,"sent_bytes":)" + std::to_string(_sent.bytes) + "}";
}

void VirtualGateway::add_handlers() {
  add_reader<VirtualGateway, &VirtualGateway::traffic>("traffic");
  add_reader<VirtualGateway, &VirtualGateway::drops>("drops");
  add_reader<VirtualGateway, &VirtualGateway::neighbours>("neighbours");
  add_reader<VirtualGateway, &VirtualGateway::reassembling>("reassembling");
}

EXPORT_ELEMENT(VirtualGateway)

}  // namespace flowkeel
