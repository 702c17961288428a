#include <flowkeel/chain/json.hh>

#include <flowkeel/control/common_json.hh>

namespace flowkeel::chain {
namespace {

using namespace control;

Layout::Group read_group(const Json& function) {
  Layout::Group group{read_text(function, "name"),
                      read_text(function, "head"),
                      read_count(function, "term"),
                      function.at("fresh").get<bool>(),
                      {},
                      {}};
  if (function.contains("from")) group.from = read_text(function, "from");
  if (function.contains("stream")) group.stream = read_count(function, "stream");
  if (function.contains("instance_of")) group.instance_of = read_text(function, "instance_of");
  if (function.contains("weight")) group.weight = read_count(function, "weight");
  if (function.contains("blocks")) {
    group.blocks = 0;
    for (const Json& block : read_list(function, "blocks"))
      *group.blocks |= uint64_t{1} << block.get<unsigned>() % 64;
  }
  for (bool learner : {false, true}) {
    for (const Json& member : read_list(function, learner ? "learners" : "replicas")) {
      group.members.push_back({read_text(member, "node"), read_count(member, "since"), learner});
    }
  }
  return group;
}

const char* describe(Fault fault) {
  switch (fault) {
    case Fault::kNone:
      return "";
    case Fault::kSchema:
      return "its state has another schema, capacity or number of shards";
    case Fault::kNoCopy:
      return "it is listed as a replica but has no copy";
    default:
      return "it could not apply the log";
  }
}

Json member_status(const Node& node, size_t function, size_t number, Micros now) {
  auto follower = [&](const Shard& shard) { return shard.stage(function).head->followers()[number]; };
  auto lag = [&](const Shard& shard) {
    return shard.stage(function).head->position() - follower(shard).complete;
  };
  auto wait = [&](const Shard& shard) { return lag(shard) == 0 ? 0 : now - follower(shard).behind_since; };
  auto fault = [&](const Shard& shard) { return static_cast<uint64_t>(follower(shard).fault); };
  Json member;
  member["node"] = follower(node.shard(0)).link->peer().name;
  member["since"] = follower(node.shard(0)).since;
  member["synced"] = node.follower_synced(function, number);
  member["lag_bytes"] = sum(node, lag);
  member["lag_ms"] = most(node, wait) / 1000;
  member["error"] = describe(static_cast<Fault>(most(node, fault)));
  return member;
}

Json function_status(const Node& node, size_t function, Micros now) {
  const Stage& first = node.shard(0).stage(function);
  auto total = [&](auto get) {
    return sum(node, [&](const Shard& shard) { return get(shard.stage(function)); });
  };
  Json status;
  status["name"] = node.settings().functions[function];
  status["role"] = first.head ? "head" : first.replica ? "replica" : "none";
  if (first.head) {
    status["term"] = first.head->stream().term;
    status["position"] = total([](const Stage& stage) { return stage.head->position(); });
    status["committed"] = total([](const Stage& stage) { return stage.head->committed(); });
    status["lease"] = total([&](const Stage& stage) { return !stage.head->may_emit(now); }) == 0;
    status["packets"] = total([](const Stage& stage) { return stage.packets_run; });
    status["members"] = Json::array();
    for (size_t i = 0; i < first.head->followers().size(); i++) {
      status["members"].push_back(member_status(node, function, i, now));
    }
  } else if (first.replica) {
    status["term"] = first.replica->stream().term;
    status["since"] = first.replica->since();
    status["position"] = total([](const Stage& stage) { return stage.replica->position(); });
    status["synced"] = node.replica_synced(function);
  } else {
    return status;
  }
  status["held"] = total([](const Stage& stage) { return stage.held(); });
  if (Partition::Audit audit = node.audit(function); audit.id != 0 && audit.done) {
    status["audit"]["id"] = audit.id;
    status["audit"]["hash"] = hexadecimal(audit.hash);
  }
  return status;
}

}  // namespace

std::string parse_layout(std::string_view text, Layout& layout) {
  layout = {};
  return read_layout(text, layout, [&](const Json& json) {
    layout.min_replicas = read_count(json, "min_replicas");
    for (const Json& function : read_list(json, "functions")) layout.groups.push_back(read_group(function));
  });
}

std::string status_json(const Node& node, Micros now, std::span<const Undeclared> undeclared) {
  Json status = common_status(node.settings(), stations(node), undeclared);
  status["partial_layouts"] = true;
  for (size_t i = 0; i < node.settings().functions.size(); i++)
    status["functions"].push_back(function_status(node, i, now));
  return dump(status);
}

std::string event_json(const Settings& settings, const Event& event) {
  Json json = identity(settings, event.epoch);
  switch (event.kind) {
    case Event::Kind::kSuspect:
      json["event"] = "suspect";
      json["silent"] = event.silent;
      json["heard"] = event.heard;
      break;
    case Event::Kind::kSynced:
      json["event"] = "synced";
      if (!event.function.empty()) {
        json["function"] = event.function;
        json["member"] = event.member;
      }
      json["term"] = event.term;
      json["since"] = event.since;
      break;
    case Event::Kind::kSide:
      json["event"] = "side";
      json["side"] = side_name(event.side);
      json["active"] = event.active;
      break;
  }
  return dump(json);
}

}  // namespace flowkeel::chain
