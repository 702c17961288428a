#include <flowkeel/geo/json.hh>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <charconv>

namespace flowkeel::geo {
namespace {

using Json = nlohmann::json;

uint64_t from_hexadecimal(std::string_view digits, const char* what) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, 16);
  if (error != std::errc() || end != digits.end())
    throw std::invalid_argument(fmt::format("{} is not hexadecimal", what));
  return value;
}

void read_member(const Json& json, Roster& roster) {
  const Json& seat = json.at("seat");
  if (!seat.is_number_unsigned() || seat >= Seat::kMost || roster.members[seat].incarnation != 0)
    throw std::invalid_argument("each member needs a seat of its own, from 0 to 15");
  const uint64_t incarnation = from_hexadecimal(json.at("incarnation").get<std::string>(), "an incarnation");
  if (incarnation == 0 || roster.seat_of(incarnation) != Seat::kNone)
    throw std::invalid_argument("each member needs an incarnation of its own");
  const uint64_t blocks = from_hexadecimal(json.value("blocks", "0"), "a set of blocks");
  if (std::ranges::any_of(roster.members,
                          [&](const Roster::Member& other) { return (other.blocks & blocks) != 0; }))
    throw std::invalid_argument("two members have the same block of ports");
  const std::optional<Address> address = parse_address(json.at("address").get<std::string>());
  if (!address) throw std::invalid_argument("an address must be A.B.C.D:PORT");
  roster.members[seat] = {incarnation, blocks, *address};
}

}  // namespace

std::string parse_roster(std::string_view text, Roster& roster, Secret& secret) {
  try {
    const Json json = Json::parse(text);
    if (json.at("version") != 1) return "the roster's version must be 1";
    const Json& epoch = json.at("epoch");
    if (!epoch.is_number_unsigned() || epoch == 0 || epoch > UINT32_MAX)
      return "the epoch must be from 1 to 4294967295";
    roster = {epoch, {}};
    const std::string key = json.at("key");
    if (key.size() != 2 * secret.size()) return "the key must have 32 hexadecimal digits";
    for (size_t i = 0; i < secret.size(); i++) secret[i] = from_hexadecimal(key.substr(2 * i, 2), "the key");
    for (const Json& member : json.at("members")) read_member(member, roster);
    return {};
  } catch (const std::invalid_argument& error) {
    return error.what();
  } catch (const Json::exception& error) {
    return fmt::format("the roster is not valid: {}", error.what());
  }
}

std::string status_json(const Instance& instance, bool active, const std::string& fault) {
  Json json = {{"version", 1}, {"active", active}, {"fault", fault}};
  if (!active) return json.dump();
  const Instance::Standing& standing = instance.standing();
  const Instance::Counters& counts = instance.counters;
  const Address& address = instance.settings().address;
  uint64_t tombstones = 0;
  uint64_t refusals = 0;
  for (const Convergent* object : instance.objects()) {
    tombstones += object->tombstones();
    refusals += object->refusals;
  }
  json.update({{"incarnation", fmt::format("{:016x}", standing.incarnation)},
               {"address", fmt::format("{}:{}", to_string(Ipv4{address.ip}), address.port)},
               {"epoch", instance.roster().epoch},
               {"keyed", instance.has_secret()},
               {"admitted", standing.admitted},
               {"seated", instance.seated()},
               {"ready", standing.ready},
               {"caught_up", instance.seated() && instance.caught_up()},
               {"drained", instance.drained()},
               {"blocks", fmt::format("{:016x}", standing.blocks)},
               {"delay_ms", instance.delay()},
               {"log_bytes", instance.log_bytes()},
               {"tombstones", tombstones},
               {"peers", Json::array()}});
  json["counters"] = {{"logged", counts.logged},       {"multicast", counts.multicast},
                      {"unicast", counts.unicast},     {"streamed", counts.streamed},
                      {"resent", counts.resent},       {"merged", counts.merged},
                      {"snapshots", counts.snapshots}, {"bad_tag", counts.bad_tag},
                      {"foreign", counts.foreign},     {"other_schema", counts.other_schema},
                      {"malformed", counts.malformed}, {"refused", refusals}};
  for (size_t seat = 0; seat < Seat::kMost; seat++) {
    if (!instance.is_peer(seat)) continue;
    const Instance::Peer& peer = instance.peer(seat);
    const Position own = standing.applied[instance.seat().number];
    const Position theirs = peer.status ? peer.status->applied[instance.seat().number] : 0;
    const bool multicast = peer.status && peer.status->has(Status::kMulticast);
    json["peers"].push_back({{"seat", seat},
                             {"silent", !instance.hears(peer)},
                             {"round_trip_ms", peer.round_trip},
                             {"lag_bytes", own - std::min(own, theirs)},
                             {"by", peer.trails[instance.seat().number].cursor ? "tcp"
                                    : multicast                                ? "multicast"
                                                                               : "unicast"}});
  }
  return json.dump();
}

}  // namespace flowkeel::geo
