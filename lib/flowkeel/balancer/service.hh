// What a balancer is told: its services, their backends and their checks. docs/balancer.md has the text forms.
#pragma once

#include <flowkeel/net/mapped.hh>
#include <flowkeel/state/partition.hh>

namespace flowkeel::balancer {

// An IPv4 address is held mapped.
struct Endpoint {
  Ipv6 address;
  Be16 port;

  bool operator==(const Endpoint&) const = default;
};

std::string to_string(const Endpoint& endpoint);

// A backend as a member of one service: the source is the service, and the destination the backend.
using MemberKey = FlowKey6;

struct Check {
  enum class Kind : uint8_t { kNone, kTcp, kIcmp, kUdp };

  Kind kind = Kind::kNone;
  Be16 port;  // zero: each backend's own
  Ipv6 source;
  Millis interval = 1000;
  Millis timeout = 1000;
  unsigned rise = 2;
  unsigned fall = 3;
  std::vector<uint8_t> request;  // UDP only

  bool operator==(const Check&) const = default;
};

struct Backend {
  Endpoint endpoint;
  uint32_t weight = 1;
};

struct Service {
  std::string name;
  uint8_t protocol = 0;
  Endpoint endpoint;
  bool affinity = false;
  std::vector<Backend> backends;
  Check check;

  MemberKey member(const Endpoint& backend) const {
    return FlowKey6::of(endpoint.address, endpoint.port, backend.address, backend.port, protocol);
  }
};

// Each function takes one keyword's text, and returns what is wrong with it: nothing on success.
struct Services {
  static constexpr size_t kMostServices = 64;
  static constexpr size_t kMostBackends = 1024;  // of all services together

  std::string add_service(std::string_view text);
  std::string add_backend(std::string_view text);
  std::string add_check(std::string_view text);

  bool has_ipv6() const;

  std::vector<Service> list;
};

}  // namespace flowkeel::balancer
