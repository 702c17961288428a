#include "elements/chain/chainnode.hh"

#include "elements/common/stamp.hh"

#include <click/confparse.hh>
#include <click/error.hh>

#include <flowkeel/chain/json.hh>

#include <ctime>

namespace flowkeel {
namespace {

// Not the host's clock: a lease must also run out while the machine is suspended.
chain::Micros lease_clock() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return now.tv_sec * chain::Micros{1'000'000} + now.tv_nsec / 1000;
}

chain::Packet borrow(Packet* packet, Stamp stamp) {
  return {packet, packet->data(), packet->length(), stamp};
}

}  // namespace

int ChainNode::join_gateways(ErrorHandler* errh) {
  if (_gateways[0] != nullptr && _gateways[0] == _gateways[1])
    return errh->error("INSIDE and OUTSIDE must differ");
  for (size_t side = 0; side < _gateways.size(); side++) {
    if (_gateways[side] == nullptr) continue;
    _gateways[side]->may_speak = [this, side] {
      return _node->answers_for(chain::Side(side), lease_clock());
    };
    edge::Gateway& gateway = *_gateways[side]->gateway();
    gateway.passes_own = chain::Side(side) == chain::Side::kOutside;
    if (VirtualGateway* other = _gateways[1 - side]) gateway.onward_mtu = other->gateway()->settings().mtu;
  }
  return 0;
}

int ChainNode::initialize(ErrorHandler* errh) {
  if (!_events_path.empty() && !_events.open(view(_events_path)))
    return errh->error("EVENTS: %s", strerror(errno));
  _timer.initialize(this);
  return join_gateways(errh);
}

// Held packets go back while their devices still exist.
void ChainNode::cleanup(CleanupStage) {
  if (_node) _node->drop_packets();
}

void ChainNode::receive(int port, Packet* first) {
  chain::Micros now = _running ? 0 : lease_clock();
  while (first != nullptr) {
    Packet* packet = std::exchange(first, first->next());
    if (port >= kFirstFunctionPort) {
      Stamp stamp = _running ? read_stamp(packet, _transaction) : chain::kUnstamped;
      int number = port - kFirstFunctionPort;
      _node->from_function(number / 2, Direction(number % 2), borrow(packet, stamp));
    } else if (port == kFabricPort) {
      if (!_running) _node->from_fabric({packet->data(), packet->length()}, now);
      packet->kill();
    } else {
      _node->from_side(chain::Side(port), borrow(packet, 0));
    }
  }
  if (_running) return;
  _node->work(now);
  finish();
}

void ChainNode::finish() { send(kFabricPort, std::exchange(_frames, {})); }

void ChainNode::schedule() {
  chain::Micros now = lease_clock();
  chain::Micros wait = std::max(_node->deadline(now), now) - now;
  _timer.schedule_after(Timestamp::make_usec(wait / 1'000'000, wait % 1'000'000));
}

void ChainNode::run_timer(Timer*) {
  Turn turn(*this);
  _node->tick(lease_clock());
  finish();
  schedule();
}

void ChainNode::send_frame(Bytes frame) {
  if (Packet* packet = Packet::make(frame.data(), frame.size())) _frames.append(packet);
}

void ChainNode::run(size_t function, Direction direction, std::span<chain::Packet> packets) {
  // Zero is what a new packet's annotation holds.
  if (++_transaction == 0) _transaction++;
  PacketList list;
  for (const chain::Packet& one : packets) {
    auto* packet = static_cast<Packet*>(one.handle);
    start_stamp(packet, _transaction);
    list.append(packet);
  }
  _running = true;
  send(kFirstFunctionPort + 2 * function + index(direction), list);
  _running = false;
}

void ChainNode::emit(chain::Side side, std::span<chain::Packet> packets) {
  PacketList list;
  for (const chain::Packet& packet : packets) list.append(static_cast<Packet*>(packet.handle));
  send(static_cast<int>(side), list);
}

std::optional<chain::Packet> ChainNode::make_packet(Bytes bytes) {
  // The headroom takes an Ethernet header with a tag, and keeps the IP header aligned.
  WritablePacket* packet = Packet::make(64, bytes.data(), bytes.size(), 0);
  if (packet == nullptr) return std::nullopt;
  packet->set_network_header(packet->data(), ip::header_size(packet->data()));
  packet->set_dst_ip_anno(IPAddress(load<uint32_t>(packet->data() + ip::kDestination)));
  return borrow(packet, 0);
}

void ChainNode::report(const chain::Event& event) {
  if (event.kind == chain::Event::Kind::kSide && event.active) {
    if (VirtualGateway* gateway = _gateways[static_cast<size_t>(event.side)]) gateway->gateway()->take_over();
  }
  _events.send(chain::event_json(*_node, event));
}

int ChainNode::write_layout(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto* self = static_cast<ChainNode*>(element);
  chain::Layout layout;
  std::string fault = chain::parse_layout(view(text), layout);
  Turn turn(*self);
  if (fault.empty()) fault = self->_node->set_layout(layout, lease_clock());
  if (!fault.empty()) return errh->error("%s", fault.c_str());
  self->finish();
  self->schedule();
  return 0;
}

int ChainNode::write_audit(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto* self = static_cast<ChainNode*>(element);
  uint64_t id = parse_number(view(cp_uncomment(text)), UINT32_MAX).value_or(0);
  if (id == 0) return errh->error("expected a number from 1 to 4294967295");
  Turn turn(*self);
  self->_node->start_audit(id, lease_clock());
  self->finish();
  self->schedule();
  return 0;
}

std::string ChainNode::status() const { return chain::status_json(*_node, lease_clock()); }

void ChainNode::add_handlers() {
  add_write_handler("layout", write_layout, 0, Handler::f_raw);
  add_write_handler("audit", write_audit, 0);
  add_reader<ChainNode, &ChainNode::status>("status");
  add_reader<ChainNode, &ChainNode::drops>("drops");
}

EXPORT_ELEMENT(ChainNode)

}  // namespace flowkeel
