// Replaces $name, ${name} and ${name-default} in configuration strings, and $(...) in scripts.
#pragma once
#include <click/string.hh>

#include <optional>

namespace flowkeel::driver {

class Variables {
 public:
  virtual ~Variables() = default;

  /// Leaves unknown variables, comments and text in single quotes alone.
  /// Empty if the result or its nesting passes the language's limits.
  std::optional<String> expand(const String& text) { return expand(text, 0); }

 protected:
  virtual std::optional<String> lookup(const String& name) = 0;
  /// The value of $(expression), whose own variables have been replaced. Empty to leave it as it is.
  virtual std::optional<String> evaluate(const String& /*expression*/) { return std::nullopt; }

 private:
  struct Reference;
  std::optional<String> expand(const String& text, int depth);
  std::optional<Reference> resolve(const char* dollar, const char* end, int depth);
};

}  // namespace flowkeel::driver
