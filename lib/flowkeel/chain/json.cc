#include <flowkeel/chain/json.hh>

#include <nlohmann/json.hpp>

namespace flowkeel::chain {
namespace {

using Json = nlohmann::json;

constexpr int kJsonVersion = 1;
constexpr size_t kLargestLayout = 1 << 20;

template <class T>
T require(const std::optional<T>& value, const char* key) {
  if (!value) throw std::invalid_argument(std::string("'") + key + "' has a bad value");
  return *value;
}

uint32_t read_count(const Json& parent, const char* key) {
  const Json& value = parent.at(key);
  bool fits = value.is_number_unsigned() && value.get<uint64_t>() <= UINT32_MAX;
  return require(fits ? std::optional(value.get<uint32_t>()) : std::nullopt, key);
}

std::string read_text(const Json& parent, const char* key) { return parent.at(key).get<std::string>(); }

const Json& read_list(const Json& parent, const char* key) {
  const Json& value = parent.at(key);
  return *require(value.is_array() ? std::optional(&value) : std::nullopt, key);
}

Layout::Node read_node(const Json& node) {
  return {read_text(node, "name"),
          require(parse_number(read_text(node, "incarnation"), UINT64_MAX, 16), "incarnation"),
          {require(parse_mac(read_text(node, "ether")), "ether"),
           require(parse_ipv4(read_text(node, "ip")), "ip")}};
}

Layout::Group read_group(const Json& function) {
  Layout::Group group{read_text(function, "name"),
                      read_text(function, "head"),
                      read_count(function, "term"),
                      function.at("fresh").get<bool>(),
                      {},
                      {}};
  if (function.contains("from")) group.from = read_text(function, "from");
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

const char* side_name(Side side) { return side == Side::kInside ? "inside" : "outside"; }

std::string hexadecimal(uint64_t value) {
  char text[17];
  std::snprintf(text, sizeof text, "%016llx", static_cast<unsigned long long>(value));
  return text;
}

// The sum, or the greatest, of something over the shards.
template <class Get>
uint64_t sum(const Node& node, Get get) {
  uint64_t total = 0;
  for (size_t i = 0; i < node.settings().shards; i++) total += get(node.shard(i));
  return total;
}

template <class Get>
uint64_t most(const Node& node, Get get) {
  uint64_t greatest = 0;
  for (size_t i = 0; i < node.settings().shards; i++)
    greatest = std::max<uint64_t>(greatest, get(node.shard(i)));
  return greatest;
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

Json counters(const Node& node) {
  using Counters = Framing::Counters;
  static constexpr std::pair<const char*, uint64_t Counters::*> kFrames[] = {
      {"frames_sent", &Counters::sent},
      {"frames_received", &Counters::received},
      {"frames_malformed", &Counters::malformed},
      {"frames_bad_check", &Counters::bad_check},
      {"frames_foreign", &Counters::foreign},
      {"frames_replayed", &Counters::replayed},
      {"log_bytes_sent", &Counters::log_bytes_sent}};
  Json all;
  for (const auto& counter : kFrames) {
    all[counter.first] =
        sum(node, [&](const Shard& shard) { return shard.frame_counters().*counter.second; });
  }
  for (auto i = size_t{1}; i < static_cast<size_t>(Drop::kCount); i++) {
    auto reason = static_cast<Drop>(i);
    uint64_t count = sum(node, [&](const Shard& shard) { return shard.drops()[reason]; });
    if (count != 0) all[std::string("dropped_") + name(reason)] = count;
  }
  return all;
}

Json identity(const Settings& settings, Epoch epoch) {
  Json common;
  common["version"] = kJsonVersion;
  common["chain"] = settings.fabric.chain;
  common["node"] = settings.name;
  common["epoch"] = epoch;
  return common;
}

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace

std::string parse_layout(std::string_view text, Layout& layout) {
  if (text.size() > kLargestLayout) return "a layout may have at most 1 MiB";
  try {
    Json json = Json::parse(text);
    if (read_count(json, "version") != kJsonVersion) return "this router reads only layouts of version 1";
    layout = {read_count(json, "epoch"), read_count(json, "min_replicas"), {}, {}};
    for (const Json& node : read_list(json, "nodes")) layout.nodes.push_back(read_node(node));
    for (const Json& function : read_list(json, "functions")) layout.groups.push_back(read_group(function));
  } catch (const std::exception& error) {
    return std::string("bad layout: ") + error.what();
  }
  return {};
}

std::string status_json(const Node& node, Micros now) {
  Json status = identity(node.settings(), node.epoch());
  status["shards"] = node.settings().shards;
  status["incarnation"] = hexadecimal(node.settings().fabric.incarnation);
  status["admitted"] = node.admitted();
  status["sides"] = status["peers"] = Json::array();
  for (Side side : {Side::kInside, Side::kOutside}) {
    if (node.shard(0).owns(side)) status["sides"].push_back(side_name(side));
  }
  const auto& peers = node.shard(0).peers().all();
  for (size_t i = 0; i < peers.size(); i++) {
    Json& entry = status["peers"].emplace_back();
    entry["name"] = peers[i]->link.peer().name;
    entry["silent"] = most(node, [&](const Shard& shard) { return shard.peers().all()[i]->silent; }) != 0;
    entry["mtu"] = peers[i]->link.mtu();
  }
  for (size_t i = 0; i < node.settings().functions.size(); i++)
    status["functions"].push_back(function_status(node, i, now));
  status["counters"] = counters(node);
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
      json["function"] = event.function;
      json["member"] = event.member;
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
