#include <flowkeel/rollback/json.hh>

#include <flowkeel/control/common_json.hh>

namespace flowkeel::rollback {
namespace {

using namespace control;

const char* phase_name(const Master& master) {
  if (master.phase() == Master::Phase::kServing) return master.live() ? "live" : "snapshotting";
  return master.phase() == Master::Phase::kRestoring ? "restoring" : "replaying";
}

Json master_status(const Master& master, size_t shards) {
  if (master.phase() == Master::Phase::kNone) return nullptr;
  static constexpr const char* kOrigins[] = {"unknown", "empty", "snapshot"};
  static constexpr const char* kFaults[] = {"", "its state has another schema, capacity or number of shards",
                                            "it could not apply the snapshot"};
  MasterShard::Replayed replayed;
  uint64_t received = 0;
  auto fault = MasterShard::Fault::kNone;
  for (size_t i = 0; i < shards; i++) {
    const MasterShard& shard = master.shard(i);
    replayed.transactions += shard.replayed().transactions;
    replayed.inputs += shard.replayed().inputs;
    replayed.diverged += shard.replayed().diverged;
    received += shard.recovery_bytes();
    fault = std::max(fault, shard.fault());
  }
  Json status;
  status["term"] = master.pairing().term;
  status["since"] = master.pairing().since;
  status["phase"] = phase_name(master);
  status["origin"] = kOrigins[static_cast<size_t>(master.recovery().origin)];
  status["error"] = kFaults[static_cast<size_t>(fault)];
  status["takes_turns"] = master.takes_turns();
  status["snapshots"] = master.snapshots();
  status["received_bytes"] = received;
  status["diverged"] = replayed.diverged;
  Json& recovery = status["recovery"];
  recovery["restore_us"] = master.recovery().restore;
  recovery["replay_us"] = master.recovery().replay;
  recovery["transactions"] = replayed.transactions;
  recovery["inputs"] = replayed.inputs;
  return status;
}

Json logger_status(const Node& node, Micros now) {
  const Logger* logger = node.logger();
  if (logger == nullptr) return nullptr;
  auto total = [&](auto get) {
    uint64_t sum = 0;
    for (size_t i = 0; i < node.settings().shards; i++) sum += get(logger->shard(i));
    return sum;
  };
  auto bytes_of = [&](StreamId stream) {
    return total([&](const LoggerShard& shard) { return shard.archive().spool(stream).size(); });
  };
  Json status;
  status["term"] = logger->pairing().term;
  status["since"] = logger->pairing().since;
  status["synced"] = logger->synced();
  status["stored"] = logger->synced() || logger->shard(0).archive().stored() != nullptr;
  status["lease"] = node.shard(0).speaks_until(Side::kInside, now) != 0;
  status["snapshot_age_ms"] = (now - std::min(now, logger->shard(0).stored_at())) / 1000;
  status["input_bytes"] = total([](const LoggerShard& shard) { return shard.input().spool().size(); });
  status["log_bytes"] = bytes_of(StreamId::kRecords);
  status["state_bytes"] = bytes_of(StreamId::kOwnState) + bytes_of(StreamId::kSharedState);
  status["logged"] = total([](const LoggerShard& shard) { return shard.input().logged(); });
  status["quarantined"] = total([](const LoggerShard& shard) { return shard.input().quarantined(); });
  status["released"] = total([](const LoggerShard& shard) { return shard.counters().released; });
  status["duplicates"] = total([](const LoggerShard& shard) { return shard.counters().duplicates; });
  status["diverged"] = total([](const LoggerShard& shard) { return shard.counters().diverged; });
  return status;
}

}  // namespace

std::string parse_layout(std::string_view text, Layout& layout) {
  layout = {};
  return read_layout(text, layout, [&](const Json& json) {
    layout.snapshot_ms = read_count(json, "snapshot_ms");
    layout.master = read_text(json.at("master"), "node");
    layout.logger = read_text(json.at("logger"), "node");
    layout.pairing = {read_count(json.at("master"), "term"), read_count(json.at("logger"), "since")};
  });
}

std::string status_json(const Node& node, Micros now, std::span<const chain::Undeclared> undeclared) {
  Json status = common_status(node.settings(), stations(node), undeclared);
  status["master"] = master_status(node.master(), node.settings().shards);
  status["logger"] = logger_status(node, now);
  return dump(status);
}

}  // namespace flowkeel::rollback
