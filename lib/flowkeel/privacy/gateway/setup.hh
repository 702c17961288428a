// What a gateway works from between two reloads. It never changes, so all threads share one.
#pragma once

#include <flowkeel/policy/program.hh>
#include <flowkeel/privacy/rules/cipher_policy.hh>
#include <flowkeel/privacy/rules/rewrites.hh>

namespace flowkeel::privacy {

struct Settings {
  Mode mode = Mode::kFlow;
  Rewrites rewrites;
  Revealed revealed;
  uint32_t mtu = 1420;  // of sealed packets; WireGuard's
  uint32_t capacity = 262144;
  uint16_t gateway = 0;
  bool checksums = true;
  bool capture = false;  // packets come from a file, so they may have any size, checksum and age
};

// What the rules can ask of a connection's first packet.
struct Opening {
  FlowKey6 key;
  Direction direction;
  uint8_t ttl;
  uint8_t dscp;
};

class Setup {
 public:
  // `text` is a rule file or, if `is_book`, a label book. Throws Error or policy::Error.
  static std::shared_ptr<Setup> make(const Settings& settings, const Keys& keys, std::string_view text,
                                     const std::string& source, bool is_book);
  Setup(Settings settings, Keys keys, const policy::Policy& policy, LabelBook& book);

  // No limit is held against it.
  bool admits(const Opening& opening) const;
  // How the rules would answer a packet that the provider has rejected. `detail` is its TCP flags, or its ICMP type and code.
  policy::Rejection rejection(const Opening& packet, uint16_t detail) const;
  size_t memory() const;

  const Settings settings;
  const Keys keys;
  const LabelMap labels;
  const uint32_t version;
  const std::string rules_digest;

 private:
  policy::Facts facts_of(const Opening& opening, uint16_t detail) const;

  const policy::Program program_;
  const policy::Rejection first_rejection_;
};

}  // namespace flowkeel::privacy
