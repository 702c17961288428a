#include "tests/sim/functions.hh"

namespace flowkeel::sim {

Function::Function(Kind kind, size_t number, Partition& state, uint64_t seed)
    : kind_(kind), number_(number), dice_(seed), translator_(seed) {
  constexpr uint32_t kCapacity = 1024;
  if (kind == Kind::kLedger) {
    require(tickets_.allocate(kCapacity, seed), "memory");
    state.add("tickets", tickets_);
    state.add("issued", issued_);
  } else if (kind == Kind::kNat) {
    Pattern outbound;
    outbound.action = Pattern::Action::kMap;
    outbound.sources = {test::address("198.18.2.254")};
    outbound.source_ports = PortRange{1024, 2047};
    outbound.port_choice = Pattern::PortChoice::kRandom;
    outbound.reply_output = 1;
    translator_.inputs = {outbound, {}};
    require(translator_.mappings.allocate(kCapacity, seed), "memory");
    state.add("mappings", translator_.mappings);
  } else if (kind == Kind::kMonitor) {
    // Small and forgetful, so that entries expire and slots are used again.
    meter_.timeout = 40;
    require(meter_.flows.allocate(32, seed), "memory");
    state.add("flows", meter_.flows);
    state.add("packets", meter_.packets);
    state.add("bytes", meter_.bytes);
  }
}

uint64_t Function::ticket_for(Direction direction, const Label& label, Work& work) {
  uint64_t owner = 2 * label.flow + index(direction);
  auto entry = tickets_.find(owner);
  if (!entry) {
    issued_.add();
    // The random half makes a ticket that was lost and issued again differ from the first.
    entry = tickets_.insert({owner, issued_.get() << 32 | static_cast<uint32_t>(dice_.next())}, 3'600'000);
  }
  work.stamp = tickets_.partition().take_stamp();
  // Some packets write and are then dropped, so that their log has nothing to ride with.
  work.drop = !entry || label.number % 11 == 10 ? Drop::kPolicy : Drop::kNone;
  return entry ? entry->value : 0;
}

void Function::process(Direction direction, std::span<Work> batch, uint64_t lineage) {
  if (kind_ == Kind::kMonitor) meter_.process(direction, batch);
  if (kind_ == Kind::kNat) translator_.process(index(direction), batch);
  for (Work& work : batch) {
    auto label = load<Label>(work.ip + Label::kAt);
    Label::Mark& mark = label.marks[number_];
    mark.lineage = lineage;
    if (kind_ == Kind::kLedger) mark.value = ticket_for(direction, label, work);
    if (kind_ == Kind::kNat) mark.value = load<Be16>(work.ip + ip::kSize).value();
    if (kind_ == Kind::kStateless) work.drop = label.number % 11 == 10 ? Drop::kPolicy : Drop::kNone;
    store(work.ip + Label::kAt, label);
  }
}

}  // namespace flowkeel::sim
