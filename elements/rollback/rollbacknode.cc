#include "elements/rollback/rollbacknode.hh"

#include "elements/chain/habits.hh"
#include "elements/rollback/rollbackpart.hh"

#include <click/error.hh>

#include <flowkeel/rollback/json.hh>

#include <set>

namespace flowkeel {

int RollbackNode::configure(Vector<String>& conf, ErrorHandler* errh) {
  Args args(conf, this, errh);
  args.read("LOG_LIMIT", BoundedIntArg(1U, 4096U), _log_mebibytes).read("BATCH", _batch);
  return configure_node(args, false, errh);
}

void RollbackNode::make_node(const chain::Settings& settings, std::span<chain::Host* const> hosts) {
  rollback::Tuning tuning;
  tuning.log_limit = size_t{_log_mebibytes} << 20;
  _node.emplace(settings, tuning, hosts);
}

int RollbackNode::check_function(const Claim& claim, ErrorHandler* errh) const {
  for (const Element* element : elements_of(claim)) {
    // The compiler has made an ordered element's tasks and timers into logged inputs.
    if (!holds_packets(element) && (!sends_by_itself(element) || claim.is_ordered(view(element->name()))))
      continue;
    return errh->error(
        "%s keeps packets, or sends them from a task or timer, which no replay could repeat. Take it out of "
        "the "
        "function, or use chain replication",
        element->declaration().c_str());
  }
  return 0;
}

// An element that FUNCTIONS leaves out would run with its state unprotected.
int RollbackNode::check_coverage(ErrorHandler* errh) const {
  std::set<const Element*> seen{_parts[kFromLogger], _parts[kToLogger]};
  for (std::vector<const Element*> next{_parts[kFromLogger]}; !next.empty();) {
    const Element* element = next.back();
    next.pop_back();
    for (int port = 0; port < element->noutputs(); port++) {
      const Element* onward = element->output_is_push(port) ? element->output(port).element() : nullptr;
      if (onward == nullptr || !seen.insert(onward).second) continue;
      auto covers = [&](const Claim& claim) { return claim.covers(view(onward->name())); };
      if (std::ranges::none_of(_claims, covers) && (holds_packets(onward) || !keeps_only_soft_state(onward)))
        return errh->error("FUNCTIONS: %s comes after FromLogger, but is not listed", onward->name().c_str());
      next.push_back(onward);
    }
  }
  return 0;
}

int RollbackNode::take_up_state(ErrorHandler* errh) {
  _node->set_frames_linger(output(0).element()->cast("SendsAtOnce") == nullptr);
  _node->may_log = _parts[kInputLogger] != nullptr;
  _node->may_be_master = _parts[kFromLogger] != nullptr;
  if (_node->may_log != (_parts[kOutputLogger] != nullptr))
    return errh->error("a logger needs both an InputLogger and an OutputLogger");
  if (_node->may_be_master != (_parts[kToLogger] != nullptr))
    return errh->error("a master needs both a FromLogger and a ToLogger");
  if (_node->may_be_master && check_coverage(errh) < 0) return -1;
  if (_node->may_log)
    _node->witnesses = {_parts[kOutputLogger]->witness(2), _parts[kInputLogger]->witness(0)};

  // Other people's elements may keep anything, and need not expect two threads at once.
  bool takes_turns = false;
  for (const Claim& claim : _claims) {
    if (check_function(claim, errh) < 0) return -1;
    auto runs_in_parallel = [&](Element* element) {
      return element->cast("FlowkeelFunction") != nullptr || claim.is_ordered(view(element->name())) ||
             keeps_nothing(element);
    };
    takes_turns = takes_turns || claim.has_unordered_objects() ||
                  (_runners.size() > 1 && !std::ranges::all_of(elements_of(claim), runs_in_parallel));
  }
  rollback::Master& master = _node->master();
  std::recursive_mutex* turns = takes_turns ? &master.take_turns() : nullptr;
  std::vector<Partition*> shards(_runners.size());
  for (size_t i = 0; i < shards.size(); i++) shards[i] = &master.shard(i).state();
  for (const Claim& claim : _claims) claim.take_up(shards, &master.shared_state(), turns, this);
  return 0;
}

std::string RollbackNode::set_layout(std::string_view text, chain::Micros now) {
  rollback::Layout layout;
  std::string fault = rollback::parse_layout(text, layout);
  return fault.empty() ? _node->set_layout(layout, now) : fault;
}

std::string RollbackNode::status_json(chain::Micros now) const {
  return rollback::status_json(*_node, now, _undeclared);
}

void RollbackNode::run(size_t, size_t, Direction direction, const PacketList& packets) {
  if (_batch) return _parts[kFromLogger]->send(index(direction), packets);
  for (Packet* next = packets.first; next != nullptr;) {
    Packet* packet = std::exchange(next, next->next());
    packet->set_next(nullptr);
    _parts[kFromLogger]->send(index(direction), {packet, packet, 1});
  }
}

void RollbackNode::emit(chain::Side side, const PacketList& packets) {
  _parts[kOutputLogger]->send(static_cast<int>(side), packets);
}

void RollbackNode::collect(Direction direction, Packet* first) {
  rollback::MasterShard& shard = _node->master().shard(current_shard % _runners.size());
  if (!shard.running()) return steer(kFirstFunction, first);
  auto side = direction == Direction::kForward ? chain::Side::kOutside : chain::Side::kInside;
  while (first != nullptr) {
    Packet* packet = std::exchange(first, first->next());
    shard.output(side, {packet->data(), packet->length()});
    packet->kill();
  }
}

void RollbackNode::from_function(size_t shard, int, Packet* packet) {
  station(shard).drops().count(Drop::kUnlogged);
  packet->kill();
}

bool RollbackNode::perform(Input& input, Bytes argument) {
  return _runners[current_shard % _runners.size()].interrupt(
      [&](chain::Micros now) { return _node->master().perform(input, argument, now); });
}

EXPORT_ELEMENT(RollbackNode)

}  // namespace flowkeel
