#include "tests/sim/rollback/observer.hh"

namespace flowkeel::sim::recovery {
namespace {

using rollback::StreamId;

// More than any one transaction's record, or a snapshot of all the simulated state.
constexpr size_t kLargestRecord = 4 << 10;
constexpr size_t kLargestState = 8 << 10;

Label label_of(const Buffer& packet) { return load<Label>(&packet[Label::kAt]); }

}  // namespace

void Observer::on_logged(Queue queue, const Buffer& packet) {
  Label label = label_of(packet);
  logged_.insert(label.number);
  if (!label.is_dropped()) owed_[queue].push_back(label.number);
}

void Observer::on_released(Queue queue, const Buffer& packet) {
  Label label = label_of(packet);
  require(released_.try_emplace(label.number, packet, queue).second, "a packet left twice");
  require(!was_quarantined(label.number), "a quarantined packet left");
  std::deque<uint64_t>& owed = owed_[queue];
  require(!owed.empty() && owed.front() == label.number, "a logged packet was lost or overtaken");
  owed.pop_front();
  require(label.ticket == 0 || tickets_.insert(label.ticket).second, "two packets left with one ticket");
  require(packet.size() == ip::length(packet.data()), "a packet changed its length");
}

void Observer::on_suppressed(const Buffer& packet) const {
  auto original = released_.find(label_of(packet).number);
  require(original != released_.end(), "a packet was suppressed that had never left");
  require(original->second.bytes == packet, "a duplicate differs from its original");
}

void Observer::on_quarantined(const Buffer& packet) {
  uint64_t number = label_of(packet).number;
  require(!released_.contains(number), "a packet that had left was quarantined");
  quarantined_.insert(number);
  for (auto& [queue, owed] : owed_) std::erase(owed, number);
}

void Observer::check_bounds(const Server& server) const {
  const rollback::Tuning& tuning = design_.tuning;
  const rollback::Node& node = server.node();
  require(server.packets() <= design_.settings.shards * tuning.batch, "packets pile up");
  for (size_t i = 0; i < design_.settings.shards; i++) {
    const rollback::MasterShard& master = node.master().shard(i);
    require(master.replayed().diverged == 0, "a replay did not follow its log");
    require(master.fault() == rollback::MasterShard::Fault::kNone, "a snapshot could not be restored");
    require(master.unsent() <= tuning.unsent_limit + tuning.window + kLargestRecord + 4 * kLargestState,
            "a master's output grows without bound");
    if (node.logger() == nullptr) continue;
    const rollback::LoggerShard& logger = node.logger()->shard(i);
    require(logger.counters().diverged == 0, "a logger saw a replay diverge");
    require(logger.input().spool().size() <= tuning.log_limit, "the input log grows without bound");
    require(logger.archive().spool(StreamId::kRecords).size() <= tuning.log_limit + 2 * kLargestRecord,
            "the log of records grows without bound");
  }
}

bool Observer::drained(const Server& logger) const {
  const rollback::Logger& role = *logger.node().logger();
  for (size_t i = 0; i < design_.settings.shards; i++) {
    if (role.shard(i).input().spool().size() != 0) return false;
  }
  return std::ranges::all_of(owed_, [&](const auto& owed) {
    return owed.first.since != role.pairing().since || owed.second.empty();
  });
}

void Observer::check_at_rest(const Server& master, const Server& logger) const {
  check_history(master);
  check_mappings();
  for (size_t i = 0; i < design_.settings.shards; i++)
    require(master.counts_agree(i), "the monitor's count is not that of the packets that ran");
  require(master.packets() + logger.packets() == 0, "packets are still held after the faults ended");
}

void Observer::check_history(const Server& master) const {
  for (size_t cell = 0; cell < kCells; cell++) {
    std::unordered_set<uint64_t> past = history_.ancestors(master.race().contents(cell).value);
    for (const auto& [number, output] : released_) {
      uint64_t value = output.label().shared[cell];
      require(value == 0 || past.contains(value), "shared state contradicts a packet that has left");
    }
  }
  for (size_t shard = 0; shard < design_.settings.shards; shard++) {
    std::unordered_set<uint64_t> past = history_.ancestors(master.own_value(shard));
    for (const auto& [number, output] : released_) {
      require(output.queue.shard != shard || past.contains(output.label().own),
              "a shard's state contradicts a packet that has left");
    }
  }
}

// In the order in which they ran, which a logger that was replaced may not have released them in.
void Observer::check_mappings() const {
  std::map<std::pair<size_t, uint64_t>, const Output*> ran;
  for (const auto& [number, output] : released_) {
    if (output.queue.from == chain::Side::kInside) ran[{output.queue.shard, output.label().serial}] = &output;
  }
  struct Use {
    uint64_t partner = 0;
    uint64_t until = 0;
  };
  std::map<uint64_t, Use> port_of_flow;
  std::map<uint64_t, Use> flow_of_port;
  for (const auto& [place, output] : ran) {
    Label label = output->label();
    uint64_t port = label.refused != 0 ? 0 : test::source_of(output->bytes).port;
    Use& mapped = port_of_flow[label.flow];
    require(label.time >= mapped.until || mapped.partner == port, "a live mapping changed");
    if (port == 0) continue;
    Use& taken = flow_of_port[port];
    require(label.time >= taken.until || taken.partner == label.flow, "two live flows have one mapping");
    mapped = {port, label.time + design_.nat_timeout};
    taken = {label.flow, mapped.until};
  }
}

}  // namespace flowkeel::sim::recovery
