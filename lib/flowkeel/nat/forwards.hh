// A NAT's port forwards of one IP version: public endpoints that stand for inside ones.
#pragma once

#include <flowkeel/nat/pool.hh>
#include <flowkeel/net/sharding.hh>

#include <map>

namespace flowkeel::nat {

inline constexpr size_t kMostForwards = 4096;

template <class Address>
struct Endpoint {
  Address address;
  Be16 port;

  bool operator==(const Endpoint&) const = default;
};

template <class Key>
class Forwards {
 public:
  using Address = typename Key::Address;
  using End = Endpoint<Address>;

  // Takes "tcp|udp [ADDRESS:]PORTS ADDRESS[:PORTS]" or "icmp [ADDRESS] ADDRESS". The public address defaults to the
  // pool's first. Returns what is wrong with it, or nothing.
  std::string add(std::string_view text, const Pool<Address>& pool, const Sharding& sharding);

  // A ping's endpoints have port 0.
  std::optional<End> inside_of(uint8_t protocol, const End& outside) const;
  // If several lead to it, the one that was added first.
  std::optional<End> outside_of(uint8_t protocol, const End& inside) const;

 private:
  struct Ends {
    Address address;
    PortRange ports{0, 0};
  };

  struct Forward {
    uint8_t protocol = 0;
    Ends outside;
    Ends inside;  // as many ports, or one

    Be16 inside_port(uint16_t port) const {
      return Be16::of(inside.ports.low + (inside.ports.size() == 1 ? 0 : port - outside.ports.low));
    }
  };

  static bool read(std::string_view text, const Pool<Address>& pool, Forward& forward);
  // The forward that has the lowest of these public ports; null if none has any.
  const Forward* find(uint8_t protocol, const Ends& outside) const;

  using Number = decltype(Address{}.value());
  std::map<std::tuple<uint8_t, Number, uint16_t>, Forward>
      inward_;  // by protocol, public address and highest port
  std::multimap<std::pair<uint8_t, Number>, Forward> outward_;  // by protocol and inside address
};

}  // namespace flowkeel::nat
