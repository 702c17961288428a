#include "elements/chain/nodeelement.hh"

#include <click/error.hh>

#include <flowkeel/chain/json.hh>
#include <flowkeel/net/sharding.hh>

namespace flowkeel {

NodeElement::AllShards::AllShards(const NodeElement& element) : _element(element) {
  _element._pausing++;
  for (const ShardRunner& runner : _element._runners) runner.mutex.lock();
}

NodeElement::AllShards::~AllShards() {
  for (const ShardRunner& runner : _element._runners) runner.mutex.unlock();
  _element._pausing--;
}

void NodeElement::steer(int source, Packet* first) {
  if (_runners.size() == 1) return _runners.front().take(source, first);
  std::array<PacketList, kMostShards> lists;
  for (; first != nullptr; first = first->next()) {
    Bytes bytes(first->data(), first->length());
    size_t shard = source == kFabric ? chain::Framing::shard_of(bytes) % _runners.size()
                                     : _sharding.of_packet(bytes, direction_of(source));
    lists[shard].append(first);
  }
  // Last to first: shard 0 runs here and now, and the other threads should not wait for that.
  for (size_t shard = _runners.size(); shard-- > 0;) {
    if (lists[shard].count == 0) continue;
    lists[shard].last->set_next(nullptr);
    _runners[shard].take(source, lists[shard].first);
  }
}

void NodeElement::send_frames(const PacketList& frames) {
  auto held = _threads ? std::unique_lock(_fabric_mutex) : std::unique_lock<std::mutex>();
  send(_fabric_output, frames);
}

void NodeElement::report(const chain::Event& event) {
  if (event.kind == chain::Event::Kind::kSide && event.active) {
    if (VirtualGateway* gateway = _gateways[static_cast<size_t>(event.side)]) gateway->take_over();
  }
  _events.send(chain::event_json(_settings, event));
}

void NodeElement::control(const std::function<void(chain::Micros now)>& action) {
  AllShards paused(*this);
  chain::Micros now = lease_clock();
  action(now);
  for (ShardRunner& runner : _runners) runner.note_deadline(now);
  _node_deadline = deadline();
  // A handler may be on any thread, and the timer is set on its own.
  _task.reschedule();
}

void NodeElement::schedule() {
  chain::Micros soonest = _node_deadline;
  for (const ShardRunner& runner : _runners) soonest = std::min(soonest, runner.deadline());
  if (soonest == chain::kNever) return;
  chain::Micros now = lease_clock();
  chain::Micros wait = std::max(soonest, now) - now;
  _timer.schedule_after(Timestamp::make_usec(wait / 1'000'000, wait % 1'000'000));
}

bool NodeElement::run_task(Task*) {
  if (_coordinate.exchange(false)) control([&](chain::Micros now) { coordinate(now); });
  schedule();
  return true;
}

void NodeElement::run_timer(Timer*) {
  chain::Micros now = lease_clock();
  for (ShardRunner& runner : _runners) runner.tick_if_due(now);
  if (now >= _node_deadline) _coordinate = true;
  run_task(&_task);
}

int NodeElement::write_layout(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto* self = static_cast<NodeElement*>(element);
  std::string fault;
  self->control([&](chain::Micros now) { fault = self->set_layout(view(text), now); });
  return fault.empty() ? 0 : errh->error("%s", fault.c_str());
}

std::string NodeElement::status() const {
  AllShards paused(*this);
  return status_json(lease_clock());
}

std::string NodeElement::drops() const {
  AllShards paused(*this);
  DropCounters all;
  for (const ShardRunner& runner : _runners) all.add(runner.shard().drops());
  return all.report();
}

void NodeElement::add_handlers() {
  add_write_handler("layout", write_layout, 0, Handler::f_raw);
  add_reader<NodeElement, &NodeElement::status>("status");
  add_reader<NodeElement, &NodeElement::drops>("drops");
}

}  // namespace flowkeel
