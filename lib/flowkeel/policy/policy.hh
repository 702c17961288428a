// A firewall policy as plain data. docs/rule-files.md says what it means, and Program runs it.
#pragma once

#include <flowkeel/net/address6.hh>
#include <flowkeel/policy/ranges.hh>

namespace flowkeel::policy {

inline constexpr size_t kLargestFile = 64 << 20;
inline constexpr size_t kMostRules = 250'000;
inline constexpr size_t kMostItems = 4'000'000;  // in all lists and sets
inline constexpr size_t kDeepestJump = 128;

// What a rule can ask about a packet.
enum Field : uint8_t {
  kSource,
  kDestination,
  kSourcePort,
  kDestinationPort,
  kProtocol,
  kDirection,  // a Direction
  kState,      // a Standing
  kFlags,
  kIcmpType,  // 256 times the type, plus the code
  kVlan,
  kWay,      // a Way
  kVersion,  // 0 for IPv4, 1 for IPv6
  kMark,
  // These differ between the packets of an established connection.
  kLength,
  kTtl,
  kDscp,
  kNextHeader,  // of the fixed IPv6 header; no match of it holds for IPv4
  kFields,
};

inline constexpr std::array<uint32_t, kFields> kMostOf = {~0U,  ~0U, 65535, 65535, 255,   1,   4,  255, 65535,
                                                          4095, 2,   1,     ~0U,   65575, 255, 63, 255};

constexpr bool is_address(Field field) { return field == kSource || field == kDestination; }

// How a packet stands to the connections that are known.
enum Standing : uint8_t { kNew, kEstablished, kRelated, kInvalid, kUntracked };
enum Way : uint8_t { kOriginal, kReply, kNoWay };

struct Values {
  Ranges<uint32_t> numbers;  // or IPv4 addresses
  Ranges<Ipv6::Number> ipv6;

  size_t size() const { return numbers.size() + ipv6.size(); }
  bool operator==(const Values&) const = default;
};

struct Set {
  std::string name;
  bool of_addresses = false;
  Values values;

  bool operator==(const Set&) const = default;
};

// Holds if the field is among `values` or in one of `sets`; if `negated`, if it is in none.
struct Match {
  Field field = kProtocol;
  bool negated = false;
  uint32_t mask = ~0U;  // kMark only: the bits that are compared
  Values values;
  std::vector<uint32_t> sets;  // places in Policy::sets

  bool operator==(const Match&) const = default;
};

struct Limit {
  bool over = false;
  uint32_t packets = 0;
  uint32_t seconds = 1;
  uint32_t burst = 5;

  bool operator==(const Limit&) const = default;
};

enum class Action : uint8_t { kAccept, kDrop, kReject, kCount, kMark, kJump, kGoto, kReturn };

enum class Rejection : uint8_t {
  kDefault,
  kReset,
  kPortUnreachable,
  kHostUnreachable,
  kNetUnreachable,
  kProtocolUnreachable,
  kAdminProhibited,
  kHostProhibited,
  kNetProhibited,
};

struct Rule {
  Action action = Action::kAccept;
  Rejection rejection = Rejection::kDefault;
  uint32_t target = 0;  // of a jump or goto: a place in Policy::chains
  uint32_t mark = 0;
  uint32_t mark_mask = ~0U;
  std::vector<Match> matches;  // all must hold
  std::vector<Limit> limits;   // and then these, in order
  uint32_t timeout = 0;        // seconds; 0 for the firewall's own
  std::string name;
  uint32_t line = 0;  // in its file; 0 if it has none
};

struct Chain {
  std::string name;
  bool is_stage = false;
  bool accepts = false;  // a stage's default
  std::vector<Rule> rules;
};

struct Policy {
  std::string format = "flowkeel";  // of the file that it came from
  bool every_packet = false;
  bool pickup = false;
  bool keep_connections = false;
  std::vector<Set> sets;
  std::vector<Chain> chains;  // stages among them, in the order of the file
  size_t prefixes = 0;        // addresses, prefixes and address ranges, as they were written
};

// The values, from 0 to the field's most, for which a match that is not of addresses holds.
Ranges<uint32_t> numbers_of(const Policy& policy, const Match& match);

// Flowkeel's own format. Reading it gives a policy that means and prints the same.
std::string to_text(const Policy& policy);
std::string to_text(const Policy& policy, const Rule& rule);

}  // namespace flowkeel::policy
