// The keywords of the rule format, for reading and for printing. Each table is in the order of its enum.
#pragma once

#include <flowkeel/policy/policy.hh>

namespace flowkeel::policy {

inline constexpr std::string_view kActionWords[] = {"accept", "drop", "reject", "count",
                                                    "mark",   "jump", "goto",   "return"};
inline constexpr std::string_view kRejectionWords[] = {
    "default",          "reset",           "port-unreachable",
    "host-unreachable", "net-unreachable", "protocol-unreachable",
    "admin-prohibited", "host-prohibited", "net-prohibited"};
inline constexpr std::string_view kStandingWords[] = {"new", "established", "related", "invalid",
                                                      "untracked"};
inline constexpr std::string_view kFlagWords[] = {"fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr"};
inline constexpr std::string_view kUnitWords[] = {"second", "minute", "hour", "day"};
inline constexpr uint32_t kUnitSeconds[] = {1, 60, 3600, 86400};

// A match that is one word.
struct Shorthand {
  std::string_view word;
  Field field;
  uint32_t value;
};
inline constexpr Shorthand kShorthands[] = {{"tcp", kProtocol, 6},         {"udp", kProtocol, 17},
                                            {"icmp", kProtocol, 1},        {"icmpv6", kProtocol, 58},
                                            {"outbound", kDirection, 0},   {"inbound", kDirection, 1},
                                            {"ipv4", kVersion, 0},         {"ipv6", kVersion, 1},
                                            {"original", kWay, kOriginal}, {"reply", kWay, kReply}};

// A match that is a word and a list.
struct Listing {
  std::string_view word;
  Field field;
};
inline constexpr Listing kListings[] = {
    {"protocol", kProtocol}, {"state", kState}, {"flags", kFlags},
    {"type", kIcmpType},     {"vlan", kVlan},   {"length", kLength},
    {"ttl", kTtl},           {"dscp", kDscp},   {"next-header", kNextHeader}};

}  // namespace flowkeel::policy
