#include <flowkeel/dpi/tokens/document.hh>
#include <flowkeel/dpi/traffic/profile.hh>

namespace flowkeel::dpi {
namespace {

constexpr size_t kMostSelectors = 4096;

template <class Number>
bool is_within(const std::vector<std::pair<Number, Number>>& ranges, Number number) {
  auto range = std::ranges::lower_bound(ranges, number, {}, &std::pair<Number, Number>::second);
  return range != ranges.end() && range->first <= number;
}

Selector::Ends read_ends(const nlohmann::json& json) {
  auto address = [](const nlohmann::json& digits) {
    return std::bit_cast<Ipv6>(block_from_hex(digits.get<std::string>())).value();
  };
  Selector::Ends ends;
  for (const auto& range : json.at("addresses"))
    ends.addresses.emplace_back(address(range.at(0)), address(range.at(1)));
  json.at("ports").get_to(ends.ports);
  return ends;
}

Selector read_selector(const nlohmann::json& json, uint16_t own, const Format& format) {
  Selector selector;
  if (json.at("source").is_object()) {
    selector.source = read_ends(json.at("source"));
    selector.destination = read_ends(json.at("destination"));
  }
  selector.both_ways = json.at("both_ways");
  selector.inside = json.at("inside");
  selector.cache = json.value("cache", false);
  for (const auto& side : json.at("sides")) selector.sides[choice_of(side, {"client", "server"})] = true;
  Wants& wants = selector.wants;
  if (!selector.cache) wants.selectors = {own};
  for (size_t stream : json.at("streams")) {
    if (stream >= format.streams.size()) throw Error("the file is damaged: a header has no such stream");
    wants.streams.set(stream);
  }
  for (const auto& name : json.at("buffers"))
    wants.buffers.set(number(buffer_named(name.get<std::string>())));
  for (const auto& name : json.at("copies")) wants.copies.set(number(buffer_named(name.get<std::string>())));
  return selector;
}

bool selects(const Selector& selector, const FlowKey6& key, Side side, bool from_inside) {
  auto fits = [&](const FlowKey6& one) {
    return selector.source.has(one.source(), one.source_port()) &&
           selector.destination.has(one.destination(), one.destination_port());
  };
  return selector.sides[side] && (from_inside || !selector.inside) &&
         (fits(key) || (selector.both_ways && fits(key.reversed())));
}

}  // namespace

bool Selector::Ends::has(const Ipv6& address, Be16 port) const {
  return is_within(ports, port.value()) && is_within(addresses, address.value());
}

std::shared_ptr<const Profile> Profile::of(const Document& document) {
  return Document::guarded([&] {
    const nlohmann::json& body = document.body;
    auto profile = std::make_shared<Profile>();
    profile->id = block_from_hex(body.at("id").get<std::string>());
    if (body.contains("check")) profile->check = block_from_hex(body.at("check").get<std::string>());
    profile->format = Format::of(body);
    profile->descriptions = Descriptions(body);
    if (body.at("selectors").size() > kMostSelectors)
      throw Error("the rules have more than 4096 different headers");
    for (const auto& json : body.at("selectors"))
      profile->selectors.push_back(read_selector(json, profile->selectors.size(), profile->format));
    return profile;
  });
}

Wants Profile::wants(const FlowKey6& key, Side side, bool from_inside) const {
  Wants sum;
  for (const Selector& selector : selectors) {
    if (selects(selector, key, side, from_inside)) sum.add(selector.wants);
  }
  return sum;
}

Wants Profile::all_wants(Side side) const {
  Wants sum;
  for (const Selector& selector : selectors) {
    if (selector.sides[side] && (side == kClient || !selector.inside)) sum.add(selector.wants);
  }
  return sum;
}

bool Profile::caches(const FlowKey6& key, bool client_is_inside) const {
  return std::ranges::any_of(selectors, [&](const Selector& selector) {
    return selector.cache && selects(selector, key, kClient, client_is_inside);
  });
}

}  // namespace flowkeel::dpi
