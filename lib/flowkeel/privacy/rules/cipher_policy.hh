// Turns a policy into one that gives the same verdicts on what a gateway sends.
#pragma once

#include <flowkeel/privacy/rules/book.hh>

namespace flowkeel::privacy {

// Fields that the gateway hides unless it is told to copy them.
struct Revealed {
  bool ttl = false;
  bool dscp = false;
};

// The ICMPv6 type that stands for an ICMP one, whose code is kept. Conntrack must know pings and errors for what
// they are. The other types move to 200 and above, and those from kLumpedTypes on share 255.
inline constexpr uint8_t kLumpedTypes = 55;
constexpr uint8_t outer_type(uint8_t type) {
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

// Throws Error, as "SOURCE:LINE: cause", for a rule that cannot be honoured on ciphertext.
void check_policy(const policy::Policy& clear, Revealed revealed, const std::string& source);

// `clear` is the book's current policy, and has been checked. While the book has a previous one, that judges new
// connections with labels that only it has. Established connections with any retired label pass: they are pinned,
// and the gateway has judged them.
policy::Policy encrypt_policy(const policy::Policy& clear, LabelBook& book);

}  // namespace flowkeel::privacy
