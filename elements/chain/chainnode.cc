#include "elements/chain/chainnode.hh"

#include "elements/chain/habits.hh"
#include "elements/common/stamp.hh"

#include <click/confparse.hh>
#include <click/error.hh>

#include <flowkeel/chain/json.hh>

namespace flowkeel {
namespace {

// The transaction that this thread is in.
struct Running {
  const ChainNode* element = nullptr;
  uint32_t transaction = 0;
};
thread_local Running running;

}  // namespace

int ChainNode::configure(Vector<String>& conf, ErrorHandler* errh) {
  Args args(conf, this, errh);
  return configure_node(args, true, errh);
}

int ChainNode::check_wiring(int functions, ErrorHandler* errh) const {
  int needed = kFirstFunction + 2 * functions;
  if (ninputs() == needed) return 0;
  return errh->error("FUNCTIONS: %d need %d inputs and outputs, but %d are wired", functions, needed,
                     ninputs());
}

void ChainNode::make_node(const chain::Settings& settings, std::span<chain::Host* const> hosts) {
  _node.emplace(settings, hosts);
  _transactions.resize(hosts.size(), {static_cast<uint32_t>(random_seed())});
#if !FLOWKEEL_DRIVER
  // What one function can queue in one direction: packets that are held, and as many that wait to be run.
  constexpr size_t kHostBuffer = 2304;
  _buffers.emplace(2 * settings.tuning.hold_limit * kHostBuffer);
#endif
}

int ChainNode::take_up_state(ErrorHandler* errh) {
  for (size_t function = 0; function < _claims.size(); function++) {
    const Claim& claim = _claims[function];
    std::vector<Element*> elements = elements_of(claim);
    auto sharded = std::ranges::find_if(
        elements, [](Element* one) { return one->cast("FlowkeelShardedFunction") != nullptr; });
    if (auto sender = std::ranges::find_if(elements, sends_by_itself);
        sharded != elements.end() && sender != elements.end()) {
      return errh->error(
          "with several shards, %s cannot be in one function with %s, which sends from a task or timer",
          (*sharded)->name().c_str(), (*sender)->name().c_str());
    }
    // Other people's elements may keep anything, and need not expect two threads at once.
    auto is_ours = [](Element* element) { return element->cast("FlowkeelFunction") != nullptr; };
    bool takes_turns = claim.has_shared_objects() || !std::ranges::all_of(elements, is_ours);
    Partition* shared = takes_turns ? &_node->shared_state(function) : nullptr;
    std::vector<Partition*> shards(_runners.size());
    for (size_t i = 0; i < shards.size(); i++) shards[i] = &_node->state(function, i);
    claim.take_up(shards, shared, _node->shared_mutex(function));
    claim.offer_transactions([this, function](const std::function<void()>& errand) {
      const std::lock_guard held(_runners.front().mutex);
      _node->shard(0).transact(function, errand, lease_clock());
    });
  }
  return 0;
}

// Held packets go back while their devices still exist.
void ChainNode::cleanup(CleanupStage stage) {
  if (_node) _node->drop_packets();
  NodeElement::cleanup(stage);
}

void ChainNode::receive(int port, Packet* first) {
  if (port < kFirstFunction || running.element != this) return steer(port, first);
  auto& outbox = _node->shard(current_shard).outbox((port - kFirstFunction) / 2, direction_of(port));
  for (const uint32_t transaction = running.transaction; first != nullptr; first = first->next())
    chain::append(outbox, borrow(first, read_stamp(first, transaction)));
}

void ChainNode::collect(size_t shard, int port, Packet* packet, Stamp stamp) {
  _node->shard(shard).from_function((port - kFirstFunction) / 2, direction_of(port), borrow(packet, stamp));
}

void ChainNode::run(size_t shard, size_t function, Direction direction, const PacketList& packets) {
  uint32_t& transaction = _transactions[shard].last;
  // Zero is what a new packet's annotation holds.
  if (++transaction == 0) transaction++;
  for (Packet* packet = packets.first; packet != nullptr; packet = packet->next())
    start_stamp(packet, transaction);
  Running outer = std::exchange(running, {this, transaction});
  unsigned outer_shard = std::exchange(current_shard, shard);
  send(kFirstFunction + 2 * function + index(direction), packets);
  current_shard = outer_shard;
  running = outer;
}

bool ChainNode::in_transaction() const { return running.element != nullptr; }

std::string ChainNode::set_layout(std::string_view text, chain::Micros now) {
  chain::Layout layout;
  std::string fault = chain::parse_layout(text, layout);
  return fault.empty() ? _node->set_layout(layout, now) : fault;
}

std::string ChainNode::status_json(chain::Micros now) const {
  return chain::status_json(*_node, now, _undeclared);
}

int ChainNode::write_audit(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto* self = static_cast<ChainNode*>(element);
  uint64_t id = parse_number(view(cp_uncomment(text)), UINT32_MAX).value_or(0);
  if (id == 0) return errh->error("expected a number from 1 to 4294967295");
  self->control([&](chain::Micros now) { self->_node->start_audit(id, now); });
  return 0;
}

void ChainNode::add_handlers() {
  NodeElement::add_handlers();
  add_write_handler("audit", write_audit, 0);
}

EXPORT_ELEMENT(ChainNode)

}  // namespace flowkeel
