// Turns a policy into one that gives the same verdicts on what a gateway sends.
#pragma once

#include <flowkeel/privacy/rules/book.hh>

namespace flowkeel::privacy {

// Fields that the gateway hides unless it is told to copy them.
struct Revealed {
  bool ttl = false;
  bool dscp = false;
};

// The ICMPv6 type that stands for an ICMP one. Conntrack must know pings, errors and queries for what they are. The
// other types move to 200 and above, and those from kLumpedTypes on share 255.
inline constexpr uint8_t kLumpedTypes = 55;
inline constexpr uint8_t kFirstQuery = 13, kNodeQuery = 139, kNodeReply = 140;
// Timestamp, information and address mask, each a request and its reply.
constexpr bool is_query(uint8_t type) { return type >= kFirstQuery && type < kFirstQuery + 6; }
constexpr uint8_t outer_type(uint8_t type) {
  if (is_query(type)) return type % 2 == 1 ? kNodeQuery : kNodeReply;
  switch (type) {
    case icmp::kEcho:
      return icmp6::kEcho;
    case icmp::kEchoReply:
      return icmp6::kEchoReply;
    case icmp::kUnreachable:
      return icmp6::kUnreachable;
    case icmp::kTimeExceeded:
      return icmp6::kTimeExceeded;
    case icmp::kParameterProblem:
      return icmp6::kParameterProblem;
    default:
      return 200 + std::min(type, kLumpedTypes);
  }
}

// ICMPv6 has only one kind of query, so the code's top bits tell which it stands for. Other codes are kept.
inline constexpr uint8_t kLumpedCodes = 63;
constexpr uint8_t outer_code(uint8_t type, uint8_t code) {
  return is_query(type) ? (type - kFirstQuery) / 2 << 6 | std::min(code, kLumpedCodes) : code;
}

// Throws Error, as "SOURCE:LINE: cause", for a rule that cannot be honoured on ciphertext.
void check_policy(const policy::Policy& clear, Revealed revealed, const std::string& source);

// `clear` is the book's current policy, and has been checked. While the book has a previous one, that judges new
// connections with labels that only it has. Established connections with any retired label pass: they are pinned,
// and the gateway has judged them.
policy::Policy encrypt_policy(const policy::Policy& clear, LabelBook& book);

}  // namespace flowkeel::privacy
