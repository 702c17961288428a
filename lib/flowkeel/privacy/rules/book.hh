// The label book: which label every class has or has had, and the rules of the last two versions.
#pragma once

#include <flowkeel/privacy/rules/classes.hh>

namespace flowkeel::privacy {

// Every function throws Error.
class LabelBook {
 public:
  // Its first version depends only on the key and the rules.
  explicit LabelBook(const Keys& keys);
  static LabelBook parse(std::string_view text, const std::string& source, const Keys& keys);
  std::string text() const;

  // Makes `policy` the current one, as a new version if it differs.
  void advance(const policy::Policy& policy);
  // Ends an update: the rules before the current ones are no longer loaded.
  void retire() { previous_.reset(); }
  // Frees the labels that no current class has. Flows that still bear one break.
  void forget(const policy::Policy& current);

  uint32_t version() const { return version_; }
  const std::string& current() const { return current_; }
  const std::optional<std::string>& previous() const { return previous_; }
  policy::Policy previous_policy() const;
  // Gives a label to each class that has none.
  LabelMap label(const policy::Policy& policy);
  // Those that `map` does not use.
  std::vector<uint32_t> others(const LabelMap& map, Space space) const;

 private:
  const Keys& keys_;
  std::string key_check_;
  uint32_t version_ = 0;
  std::string current_;
  std::optional<std::string> previous_;
  std::array<std::vector<std::pair<Fingerprint, uint32_t>>, kSpaces> labels_;  // in order
};

}  // namespace flowkeel::privacy
