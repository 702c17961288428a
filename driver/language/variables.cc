#include "driver/language/variables.hh"

#include <click/args.hh>

#include "driver/api/characters.hh"
#include "driver/language/graph.hh"

namespace flowkeel::driver {
namespace {

/// The bracket that closes the one at `open`, or `end`.
const char* find_closing(const char* open, const char* end) {
  const char close = *open == '(' ? ')' : *open == '[' ? ']' : '}';
  int depth = 0;
  for (const char* at = open; at < end; at = std::max(cp_skip_quote(at, end), at + 1)) {
    depth += (*at == *open) - (*at == close);
    if (depth == 0) return at;
  }
  return end;
}

/// The text, as it must be written between double quotes.
String escaped(const String& text) {
  String result;
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '$') result += '\\';
    result += c;
  }
  return result;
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
    const auto value = lookup(String(dollar + 1, at), depth + 1);
    return Reference{at, value.value_or(String(dollar, at)), value.has_value()};
  }

  const char* close = find_closing(at, end);
  if (close == end) return Reference{end, String(dollar, end), false};
  if (*at == '{') return resolve_braces(dollar, close, depth);
  const auto expression = expand(String(at + 1, close), depth + 1);
  if (!expression) return std::nullopt;
  const auto value = evaluate(*expression);
  return Reference{close + 1, value.value_or("$(" + *expression + ")"), value.has_value()};
}

std::optional<Variables::Reference> Variables::resolve_braces(const char* dollar, const char* close,
                                                              int depth) {
  const Reference unchanged{close + 1, String(dollar, close + 1), false};
  const char* at = dollar + 2;
  while (at < close && *at != '[' && *at != '-') ++at;
  std::optional<String> value = lookup(String(dollar + 2, at), depth + 1);

  if (*at == '[') {
    const char* bracket = find_closing(at, close);
    const auto subscript = expand(String(at + 1, bracket), depth + 1);
    if (!subscript) return std::nullopt;
    int index = 0;
    if (bracket == close || !BoundedIntArg(0, INT32_MAX).parse(*subscript, index)) return unchanged;
    if (value) {
      _budget -= value->length();
      Vector<String> words;
      cp_spacevec(*value, words);
      _budget -= int64_t{sizeof(String)} * words.size();
      value = index < words.size() ? words[index] : String();
    }
    at = bracket + 1;
  }
  if (at < close && *at != '-') return unchanged;
  if (!value && at == close) return unchanged;
  if (!value) value = expand(String(at + 1, close), depth + 1);
  return value ? std::optional(Reference{close + 1, *value, true}) : std::nullopt;
}

std::optional<String> Variables::expand(const String& text, int depth, bool quote_values) {
  _budget -= 1 + text.length();
  if (depth > limits::nesting || _budget < 0) return std::nullopt;
  String result;
  bool quoted = false;
  for (const char *at = text.begin(), *end = text.end(); at < end;) {
    if (*at == '$' && at + 1 < end) {
      const auto reference = resolve(at, end, depth);
      if (!reference) return std::nullopt;
      _budget -= reference->text.length();
      if (_budget < 0) return std::nullopt;
      if (!reference->replaced || (!quoted && !quote_values))
        result += reference->text;
      else
        result += quoted ? escaped(reference->text) : "\"" + escaped(reference->text) + "\"";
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
