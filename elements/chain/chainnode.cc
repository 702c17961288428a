#include "elements/chain/chainnode.hh"

#include <click/confparse.hh>
#include <click/error.hh>

#include <flowkeel/chain/json.hh>
#include <flowkeel/net/sharding.hh>

namespace flowkeel {

ChainNode::AllShards::AllShards(const ChainNode& element) : _element(element) {
  _element._pausing++;
  for (const ShardRunner& runner : _element._runners) runner.mutex.lock();
}

ChainNode::AllShards::~AllShards() {
  for (const ShardRunner& runner : _element._runners) runner.mutex.unlock();
  _element._pausing--;
}

void ChainNode::receive(int port, Packet* first) {
  if (port >= kFirstFunctionPort && ShardRunner::collect(*this, port, first)) return;
  if (_runners.size() == 1) return _runners.front().take(port, first);
  steer(port, first);
}

void ChainNode::steer(int port, Packet* first) {
  auto direction = Direction(port < kFabricPort ? port : (port - kFirstFunctionPort) % 2);
  std::array<PacketList, kMostShards> lists;
  for (; first != nullptr; first = first->next()) {
    Bytes bytes(first->data(), first->length());
    size_t shard = port == kFabricPort ? chain::Framing::shard_of(bytes) % _runners.size()
                                       : shard_of(bytes, direction, _runners.size());
    lists[shard].append(first);
  }
  // Last to first: shard 0 runs here and now, and the other threads should not wait for that.
  for (size_t shard = _runners.size(); shard-- > 0;) {
    if (lists[shard].count == 0) continue;
    lists[shard].last->set_next(nullptr);
    _runners[shard].take(port, lists[shard].first);
  }
}

void ChainNode::send_frames(const PacketList& frames) {
  auto held = _threads ? std::unique_lock(_fabric_mutex) : std::unique_lock<std::mutex>();
  send(kFabricPort, frames);
}

void ChainNode::report(const chain::Event& event) {
  if (event.kind == chain::Event::Kind::kSide && event.active) {
    if (VirtualGateway* gateway = _gateways[static_cast<size_t>(event.side)]) gateway->take_over();
  }
  _events.send(chain::event_json(_node->settings(), event));
}

template <class Action>
void ChainNode::control(Action action) {
  AllShards paused(*this);
  chain::Micros now = lease_clock();
  action(now);
  for (ShardRunner& runner : _runners) runner.note_deadline(now);
  _node_deadline = _node->deadline();
  // A handler may be on any thread, and the timer is set on its own.
  _task.reschedule();
}

void ChainNode::schedule() {
  chain::Micros soonest = _node_deadline;
  for (const ShardRunner& runner : _runners) soonest = std::min(soonest, runner.deadline());
  if (soonest == chain::kNever) return;
  chain::Micros now = lease_clock();
  chain::Micros wait = std::max(soonest, now) - now;
  _timer.schedule_after(Timestamp::make_usec(wait / 1'000'000, wait % 1'000'000));
}

bool ChainNode::run_task(Task*) {
  if (_coordinate.exchange(false)) control([&](chain::Micros now) { _node->coordinate(now); });
  schedule();
  return true;
}

void ChainNode::run_timer(Timer*) {
  chain::Micros now = lease_clock();
  for (ShardRunner& runner : _runners) runner.tick_if_due(now);
  if (now >= _node_deadline) _coordinate = true;
  run_task(&_task);
}

int ChainNode::write_layout(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto* self = static_cast<ChainNode*>(element);
  chain::Layout layout;
  std::string fault = chain::parse_layout(view(text), layout);
  if (fault.empty()) self->control([&](chain::Micros now) { fault = self->_node->set_layout(layout, now); });
  return fault.empty() ? 0 : errh->error("%s", fault.c_str());
}

int ChainNode::write_audit(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto* self = static_cast<ChainNode*>(element);
  uint64_t id = parse_number(view(cp_uncomment(text)), UINT32_MAX).value_or(0);
  if (id == 0) return errh->error("expected a number from 1 to 4294967295");
  self->control([&](chain::Micros now) { self->_node->start_audit(id, now); });
  return 0;
}

std::string ChainNode::status() const {
  AllShards paused(*this);
  return chain::status_json(*_node, lease_clock());
}

std::string ChainNode::drops() const {
  AllShards paused(*this);
  DropCounters all;
  for (size_t i = 0; i < _runners.size(); i++) all.add(_node->shard(i).drops());
  return all.report();
}

void ChainNode::add_handlers() {
  add_write_handler("layout", write_layout, 0, Handler::f_raw);
  add_write_handler("audit", write_audit, 0);
  add_reader<ChainNode, &ChainNode::status>("status");
  add_reader<ChainNode, &ChainNode::drops>("drops");
}

EXPORT_ELEMENT(ChainNode)

}  // namespace flowkeel
