#include "tests/sim/functions.hh"

namespace flowkeel::sim {

void declare_nat(std::optional<Translator>& nat, Partition& state, nat::Behaviour behaviour, unsigned shards,
                 uint32_t capacity, uint64_t seed) {
  nat::Pool<Ipv4> pool;
  require(pool.add("198.18.2.254").empty(), "address");
  behaviour.random_ports = true;
  behaviour.host_limit = capacity + 1;  // never reached, but its counts are kept
  behaviour.sharding = Sharding(shards);
  nat.emplace(behaviour, pool, nat::Keystream::Secret{seed});
  require(nat->allocate(capacity, seed), "memory");
  nat->declare([&](const std::string& name, Object& object) { state.add(name, object); });
}

void declare_monitor(FlowMeter& meter, Partition& state, uint64_t seed) {
  meter.timeouts.remembered = 40;
  require(meter.flows.allocate(32, seed), "memory");
  state.add("flows", meter.flows);
  state.add("packets", meter.packets);
  state.add("bytes", meter.bytes);
}

Function::Function(Kind kind, size_t number, chain::Node& node, uint64_t seed)
    : kind_(kind), number_(number), dice_(seed) {
  for (size_t shard = 0; shard < node.settings().shards; shard++) {
    parts_.push_back(std::make_unique<Part>());
    declare(*parts_.back(), node.state(number, shard), node.settings().shards);
  }
  if (kind == Kind::kSharedLedger) node.shared_state(number).add("all issued", issued_);
}

void Function::declare(Part& part, Partition& state, unsigned shards) {
  constexpr uint32_t kCapacity = 1024;
  if (is_ledger(kind_)) {
    require(part.tickets.allocate(kCapacity, dice_.next()), "memory");
    state.add("tickets", part.tickets);
    state.add("issued", part.issued);
  } else if (kind_ == Kind::kNat) {
    nat::Behaviour behaviour;
    behaviour.ports = {1024, 2047};
    declare_nat(part.translator, state, behaviour, shards, kCapacity, dice_.next());
  } else if (kind_ == Kind::kMonitor) {
    declare_monitor(part.meter, state, dice_.next());
  }
}

uint64_t Function::packets_counted() const {
  uint64_t total = 0;
  for (const auto& part : parts_) total += part->meter.packets.peek();
  return total;
}

bool Function::atomic() const {
  uint64_t total = 0;
  for (const auto& part : parts_) total += part->tickets.size();
  return kind_ != Kind::kSharedLedger || total == issued_.peek();
}

uint64_t Function::ticket_for(size_t shard, Direction direction, const Label& label, Work& work) {
  Part& part = *parts_[shard];
  uint64_t owner = 2 * label.flow + index(direction);
  auto entry = part.tickets.find(owner);
  if (!entry) {
    Counter& issued = kind_ == Kind::kSharedLedger ? issued_ : part.issued;
    issued.add();
    uint64_t serial = kind_ == Kind::kSharedLedger ? issued.get() : issued.get() * parts_.size() + shard;
    // The random half makes a ticket that was lost and issued again differ from the first.
    entry = part.tickets.insert({owner, serial << 32 | static_cast<uint32_t>(dice_.next())}, 3'600'000);
  }
  work.stamp = part.tickets.partition().take_stamp();
  // Some packets write and are then dropped, so that their log has nothing to ride with.
  work.drop = !entry || label.number % 11 == 10 ? Drop::kPolicy : Drop::kNone;
  return entry ? entry->value : 0;
}

void Function::process(size_t shard, Direction direction, std::span<Work> batch, uint64_t lineage) {
  if (kind_ == Kind::kMonitor) parts_[shard]->meter.process(direction, batch);
  if (kind_ == Kind::kNat) parts_[shard]->translator->process(index(direction), batch);
  for (Work& work : batch) {
    auto label = load<Label>(work.ip + Label::kAt);
    Label::Mark& mark = label.marks[number_];
    mark.lineage = lineage;
    // Some packets only read the shared state.
    if (kind_ == Kind::kSharedLedger && label.number % 3 == 0) mark.seen = issued_.get();
    if (is_ledger(kind_)) mark.value = ticket_for(shard, direction, label, work);
    if (kind_ == Kind::kNat) mark.value = load<Be16>(work.ip + ip::kSize).value();
    if (kind_ == Kind::kStateless) work.drop = label.number % 11 == 10 ? Drop::kPolicy : Drop::kNone;
    store(work.ip + Label::kAt, label);
  }
}

}  // namespace flowkeel::sim
