// What a sender of tokens knows of a rule set: no keyword, but which flows are to have which tokens.
#pragma once

#include <flowkeel/dpi/tokens/encoder.hh>
#include <flowkeel/dpi/tokens/eve.hh>

namespace flowkeel::dpi {

struct Document;

// A rule's header, and what all the rules with that header need.
struct Selector {
  struct Ends {
    std::vector<std::pair<Ipv6::Number, Ipv6::Number>> addresses;  // sorted ranges; IPv4 is mapped
    std::vector<std::pair<uint16_t, uint16_t>> ports;

    bool has(const Ipv6& address, Be16 port) const;
  };

  Ends source;
  Ends destination;
  bool both_ways = false;
  bool inside = false;  // only a sender on the inside
  bool cache = false;
  std::array<bool, 2> sides{};
  Wants wants;
};

struct Profile {
  // A gateway's file, or the offer that a BlindBox endpoint is sent, whose headers are not looked at. Throws Error.
  static std::shared_ptr<const Profile> of(const Document& document);

  // `key` is as that side sends.
  Wants wants(const FlowKey6& key, Side side, bool from_inside) const;
  Wants all_wants(Side side) const;
  bool caches(const FlowKey6& key, bool client_is_inside) const;

  Block id = 0;
  std::optional<Block> check;
  Format format;
  std::vector<Selector> selectors;
  Descriptions descriptions;
};

}  // namespace flowkeel::dpi
