#include <flowkeel/privacy/rules/rewrites.hh>

#include <fmt/format.h>

#include <sstream>

namespace flowkeel::privacy {
namespace {

// A gateway searches these lists for each new flow.
constexpr size_t kMostRewrites = 256;

Endpoint parse_host(std::string_view text) {
  if (auto four = parse_ipv4(text); four && four->routable()) return {widened(*four), {}, 0, true};
  if (auto six = parse_ipv6(text); six && six->routable()) return {*six, {}};
  throw Error(fmt::format("'{}' is not a routable address", text));
}

Endpoint parse_endpoint(std::string_view text, uint8_t protocol) {
  size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  bool bracketed = host.starts_with('[') && host.ends_with(']');
  uint16_t port = colon == text.npos ? 0 : parse_number(text.substr(colon + 1), UINT16_MAX).value_or(0);
  if (port == 0 || bracketed == (host.find(':') == host.npos)) {
    throw Error(fmt::format("expected ADDRESS:PORT or [ADDRESS]:PORT, not '{}'", text));
  }
  Endpoint end = parse_host(bracketed ? host.substr(1, host.size() - 2) : host);
  return {end.address, Be16::of(port), protocol, end.ipv4};
}

}  // namespace

void Rewrites::add_pool(std::string_view address) {
  Endpoint end = parse_host(address);
  if (std::ranges::count(pool, end) == 0) pool.push_back(end);
  if (pool.size() > kMostRewrites) throw Error("a pool may have at most 256 addresses");
}

void Rewrites::add_service(std::string_view text) {
  std::istringstream words{std::string(text)};
  std::string word;
  words >> word;
  std::vector<Endpoint> ends;
  if (word == "tcp" || word == "udp") {
    for (uint8_t protocol = word == "tcp" ? ip::kTcp : ip::kUdp; words >> word;) {
      ends.push_back(parse_endpoint(word, protocol));
    }
  }
  if (ends.size() < 2)
    throw Error(fmt::format("expected 'tcp|udp ADDRESS:PORT BACKEND:PORT...', not '{}'", text));
  if (std::ranges::count(ends, !ends[0].ipv4, &Endpoint::ipv4) != 0) {
    throw Error(fmt::format("the service '{}' mixes IP versions", text));
  }
  if (service_at(ends[0]) != nullptr)
    throw Error(fmt::format("there is already a service at the front of '{}'", text));
  if (services.size() == kMostRewrites || ends.size() > kMostRewrites + 1) {
    throw Error("there may be at most 256 services, each with 256 backends");
  }
  services.push_back({ends[0], {ends.begin() + 1, ends.end()}});
}

const Service* Rewrites::service_at(const Endpoint& front) const {
  auto at = std::ranges::find(services, front, &Service::front);
  return at == services.end() ? nullptr : &*at;
}

bool Rewrites::serves(const Endpoint& front, const Endpoint& backend) const {
  const Service* service = service_at(front);
  return service != nullptr && std::ranges::find(service->backends, backend) != service->backends.end();
}

bool Rewrites::in_pool(const Endpoint& end) const {
  return std::ranges::count(pool, Endpoint{end.address, {}, 0, end.ipv4}) != 0 && service_at(end) == nullptr;
}

bool Rewrites::has_public_end(const FlowKey6& key) const {
  auto is_public = [&](const Endpoint& end) { return in_pool(end) || service_at(end) != nullptr; };
  return !empty() && (is_public(endpoint_of(key, 0)) || is_public(endpoint_of(key, 1)));
}

NamedRewrites name_rewrites(const Rewrites& rewrites, const Keys& keys, std::span<const LabelMap> maps) {
  Namer namer(keys);
  auto name = [&](const Endpoint& end, const LabelMap& map) {
    Labels labels = map.labels(end);
    return Endpoint{namer.alone(end, labels), labels.port, end.protocol};
  };
  NamedRewrites named;
  for (const Endpoint& address : rewrites.pool) named.pool.push_back(pool_name(namer, address));
  for (size_t index = 0; index < rewrites.services.size(); index++) {
    const Service& service = rewrites.services[index];
    const bool is_forward = rewrites.in_pool({service.front.address, {}, 0, service.front.ipv4});
    for (const LabelMap& map : maps) {
      Endpoint front = name(service.front, map);
      if (&map != maps.data() && front == named.services.back().front) continue;
      named.services.push_back({index, front, {}, is_forward});
      for (const Endpoint& backend : service.backends)
        named.services.back().backends.push_back(name(backend, map));
    }
  }
  return named;
}

}  // namespace flowkeel::privacy
