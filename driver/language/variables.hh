// Replaces $name, ${name}, ${name[index]} and ${name-default} in configuration strings, and $(...) in scripts.
#pragma once
#include <click/string.hh>
#include <optional>

namespace flowkeel::driver {

class Variables {
 public:
  /// Each byte that an expansion reads or copies comes off `budget`, which bounds its time and memory.
  explicit Variables(int64_t& budget) : _budget(budget) {}
  virtual ~Variables() = default;

  /// Leaves unknown variables, comments and text in single quotes alone.
  /// Empty if the budget runs out, or the nesting passes the language's limit.
  std::optional<String> expand(const String& text) { return expand(text, 0); }
  /// The same, but values are quoted, so that cp_unquote() removes only the text's own quotes.
  std::optional<String> expand_quoting(const String& text) { return expand(text, 0, true); }

 protected:
  /// A value that must itself be expanded passes `depth` on.
  virtual std::optional<String> lookup(const String& name, int depth) = 0;
  /// The value of $(expression), whose own variables have been replaced. Empty to leave it as it is.
  virtual std::optional<String> evaluate(const String& /*expression*/) { return std::nullopt; }
  std::optional<String> expand(const String& text, int depth, bool quote_values = false);

 private:
  struct Reference;
  std::optional<Reference> resolve(const char* dollar, const char* end, int depth);
  std::optional<Reference> resolve_braces(const char* dollar, const char* close, int depth);

  int64_t& _budget;
};

}  // namespace flowkeel::driver
