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
    for (const Json& member : function.at(learner ? "learners" : "replicas")) {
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
      return "its state has another schema or capacity";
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

Json head_status(const Head& head, Micros now) {
  Json members = Json::array();
  for (const Head::Follower& follower : head.followers()) {
    Position lag = head.position() - follower.complete;
    Json& member = members.emplace_back();
    member["node"] = follower.link->peer().name;
    member["since"] = follower.since;
    member["synced"] = follower.synced && follower.fault == Fault::kNone;
    member["lag_bytes"] = lag;
    member["lag_ms"] = lag == 0 ? 0 : (now - follower.behind_since) / 1000;
    member["error"] = describe(follower.fault);
  }
  Json status;
  status["role"] = "head";
  status["term"] = head.stream().term;
  status["position"] = head.position();
  status["committed"] = head.committed();
  status["lease"] = head.may_emit(now);
  status["members"] = std::move(members);
  return status;
}

Json stage_status(const Stage& stage, Micros now) {
  Json status;
  status["role"] = "none";
  if (stage.head) status = head_status(*stage.head, now);
  if (stage.replica) {
    status["role"] = "replica";
    status["term"] = stage.replica->stream().term;
    status["since"] = stage.replica->since();
    status["position"] = stage.replica->position();
    status["synced"] = stage.replica->synced();
  }
  if (!stage.head && !stage.replica) return status;
  status["held"] = stage.held();
  const Partition::Audit& audit = stage.copy().state.audit();
  if (audit.id != 0 && audit.done) {
    status["audit"]["id"] = audit.id;
    status["audit"]["hash"] = hexadecimal(audit.hash);
  }
  return status;
}

Json counters(const Node& node) {
  const Framing::Counters& frames = node.frame_counters();
  Json all;
  all["frames_sent"] = frames.sent;
  all["frames_received"] = frames.received;
  all["frames_malformed"] = frames.malformed;
  all["frames_bad_check"] = frames.bad_check;
  all["frames_foreign"] = frames.foreign;
  all["frames_replayed"] = frames.replayed;
  all["log_bytes_sent"] = frames.log_bytes_sent;
  for (auto i = size_t{1}; i < static_cast<size_t>(Drop::kCount); i++) {
    auto reason = static_cast<Drop>(i);
    if (node.drops()[reason] != 0) all[std::string("dropped_") + name(reason)] = node.drops()[reason];
  }
  return all;
}

Json identity(const Node& node) {
  Json common;
  common["version"] = kJsonVersion;
  common["chain"] = node.settings().fabric.chain;
  common["node"] = node.settings().name;
  common["epoch"] = node.epoch();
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
    for (const Json& node : json.at("nodes")) layout.nodes.push_back(read_node(node));
    for (const Json& function : json.at("functions")) layout.groups.push_back(read_group(function));
  } catch (const std::exception& error) {
    return std::string("bad layout: ") + error.what();
  }
  return {};
}

std::string status_json(const Node& node, Micros now) {
  Json status = identity(node);
  status["incarnation"] = hexadecimal(node.settings().fabric.incarnation);
  status["admitted"] = node.admitted();
  status["sides"] = status["peers"] = Json::array();
  for (Side side : {Side::kInside, Side::kOutside}) {
    if (node.owns(side)) status["sides"].push_back(side_name(side));
  }
  for (const auto& peer : node.peers().all()) {
    Json& entry = status["peers"].emplace_back();
    entry["name"] = peer->link.peer().name;
    entry["silent"] = peer->silent;
    entry["mtu"] = peer->link.mtu();
  }
  for (size_t i = 0; i < node.settings().functions.size(); i++) {
    status["functions"].emplace_back(stage_status(node.stage(i), now))["name"] = node.settings().functions[i];
  }
  status["counters"] = counters(node);
  return dump(status);
}

std::string event_json(const Node& node, const Event& event) {
  Json json = identity(node);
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
