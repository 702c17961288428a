#include "driver/language/variables.hh"

#include <click/confparse.hh>

#include "driver/api/characters.hh"
#include "driver/language/graph.hh"

namespace flowkeel::driver {
namespace {

/// The bracket that closes the one at `open`, or `end`.
const char* find_closing(const char* open, const char* end) {
  const char close = *open == '(' ? ')' : '}';
  int depth = 0;
  for (const char* at = open; at < end; at = std::max(cp_skip_quote(at, end), at + 1)) {
    depth += (*at == *open) - (*at == close);
    if (depth == 0) return at;
  }
  return end;
}

}  // namespace

struct Variables::Reference {
  const char* end;
  String text;
  bool replaced;
};

std::optional<Variables::Reference> Variables::resolve(const char* dollar, const char* end, int depth) {
  const char* at = dollar + 1;
  if (*at != '(' && *at != '{') {
    if (*at == '?' || *at == '#' || *at == '$')
      ++at;
    else
      while (at < end && is_word_character(*at)) ++at;
    const auto value = lookup(String(dollar + 1, at));
    return Reference{at, value.value_or(String(dollar, at)), value.has_value()};
  }

  const char* close = find_closing(at, end);
  if (close == end) return Reference{end, String(dollar, end), false};
  const String inside(at + 1, close);
  if (*at == '(') {
    const auto expression = expand(inside, depth + 1);
    if (!expression) return std::nullopt;
    const auto value = evaluate(*expression);
    return Reference{close + 1, value.value_or("$(" + *expression + ")"), value.has_value()};
  }

  const int dash = inside.find_left('-');
  if (const auto value = lookup(dash < 0 ? inside : inside.substring(0, dash)))
    return Reference{close + 1, *value, true};
  if (dash < 0) return Reference{close + 1, String(dollar, close + 1), false};
  const auto fallback = expand(inside.substring(dash + 1), depth + 1);
  if (!fallback) return std::nullopt;
  return Reference{close + 1, *fallback, true};
}

std::optional<String> Variables::expand(const String& text, int depth) {
  if (depth > limits::nesting) return std::nullopt;
  String result;
  bool quoted = false;
  for (const char *at = text.begin(), *end = text.end(); at < end;) {
    if (*at == '$' && at + 1 < end) {
      const auto reference = resolve(at, end, depth);
      if (!reference) return std::nullopt;
      // Inside double quotes, a value's own quotes must not end the string.
      const bool escape = quoted && reference->replaced && strpbrk(reference->text.c_str(), "\"\\");
      result += escape ? cp_quote(cp_unquote(reference->text)).substring(1, -1) : reference->text;
      if (result.length() > limits::expanded_bytes) return std::nullopt;
      at = reference->end;
      continue;
    }
    const char* next = at + 1;
    if (*at == '"')
      quoted = !quoted;
    else if (quoted && *at == '\\' && next < end)
      ++next;
    else if (!quoted)
      next = std::max(next, *at == '\'' ? cp_skip_quote(at, end) : cp_skip_comment(at, end));
    result.append(at, next);
    at = next;
  }
  return result;
}

}  // namespace flowkeel::driver
