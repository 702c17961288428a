#include <flowkeel/control/common_json.hh>

namespace flowkeel::control {
namespace {

using chain::Station;

constexpr int kJsonVersion = 1;
constexpr size_t kLargestLayout = 1 << 20;

template <class T>
T require(const std::optional<T>& value, const char* key) {
  if (!value) throw std::invalid_argument(std::string("'") + key + "' has a bad value");
  return *value;
}

chain::Membership::Node read_node(const Json& node) {
  return {read_text(node, "name"),
          require(parse_number(read_text(node, "incarnation"), UINT64_MAX, 16), "incarnation"),
          {require(parse_mac(read_text(node, "ether")), "ether"),
           require(parse_ipv4(read_text(node, "ip")), "ip")}};
}

Json counters(const std::vector<const Station*>& shards) {
  using Counters = chain::Framing::Counters;
  static constexpr std::pair<const char*, uint64_t Counters::*> kFrames[] = {
      {"frames_sent", &Counters::sent},
      {"frames_received", &Counters::received},
      {"frames_malformed", &Counters::malformed},
      {"frames_bad_check", &Counters::bad_check},
      {"frames_foreign", &Counters::foreign},
      {"frames_replayed", &Counters::replayed},
      {"log_bytes_sent", &Counters::log_bytes_sent}};
  Json all;
  for (const auto& [key, counter] : kFrames) {
    uint64_t count = 0;
    for (const Station* shard : shards) count += shard->frame_counters().*counter;
    all[key] = count;
  }
  DropCounters drops;
  for (const Station* shard : shards) drops.add(shard->drops());
  for (auto i = size_t{1}; i < static_cast<size_t>(Drop::kCount); i++) {
    auto reason = static_cast<Drop>(i);
    if (drops[reason] != 0) all[std::string("dropped_") + name(reason)] = drops[reason];
  }
  return all;
}

}  // namespace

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

std::string read_layout(std::string_view text, chain::Membership& membership,
                        const std::function<void(const Json&)>& read_roles) {
  if (text.size() > kLargestLayout) return "a layout may have at most 1 MiB";
  try {
    Json json = Json::parse(text);
    if (read_count(json, "version") != kJsonVersion) return "this router reads only layouts of version 1";
    membership.epoch = read_count(json, "epoch");
    for (const Json& node : read_list(json, "nodes")) membership.nodes.push_back(read_node(node));
    read_roles(json);
  } catch (const std::exception& error) {
    return std::string("bad layout: ") + error.what();
  }
  return {};
}

const char* side_name(chain::Side side) { return side == chain::Side::kInside ? "inside" : "outside"; }

std::string hexadecimal(uint64_t value) {
  char text[17];
  std::snprintf(text, sizeof text, "%016llx", static_cast<unsigned long long>(value));
  return text;
}

Json identity(const chain::Settings& settings, chain::Epoch epoch) {
  Json common;
  common["version"] = kJsonVersion;
  common["chain"] = settings.fabric.chain;
  common["node"] = settings.name;
  common["epoch"] = epoch;
  return common;
}

Json common_status(const chain::Settings& settings, const std::vector<const Station*>& shards,
                   std::span<const chain::Undeclared> undeclared) {
  const Station& first = *shards[0];
  Json status = identity(settings, first.epoch());
  status["shards"] = settings.shards;
  status["incarnation"] = hexadecimal(settings.fabric.incarnation);
  status["admitted"] = first.admitted();
  status["sides"] = status["peers"] = status["undeclared"] = Json::array();
  for (chain::Side side : chain::kSides) {
    if (first.owns(side)) status["sides"].push_back(side_name(side));
  }
  const auto& peers = first.peers().all();
  for (size_t i = 0; i < peers.size(); i++) {
    Json& entry = status["peers"].emplace_back();
    entry["name"] = peers[i]->link.peer().name;
    entry["silent"] =
        std::ranges::any_of(shards, [&](const Station* shard) { return shard->peers().all()[i]->silent; });
    entry["mtu"] = peers[i]->link.mtu();
  }
  for (const chain::Undeclared& one : undeclared) {
    Json& entry = status["undeclared"].emplace_back();
    entry["element"] = one.element;
    entry["class"] = one.class_name;
  }
  status["counters"] = counters(shards);
  return status;
}

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace flowkeel::control
