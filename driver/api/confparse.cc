#include <click/confparse.hh>
#include <click/straccum.hh>

#include "driver/api/characters.hh"

using namespace flowkeel::driver;

namespace {

bool starts(const char* at, const char* end, std::string_view prefix) {
  return std::string_view(at, end - at).starts_with(prefix);
}

const char* skip_blank(const char* at, const char* end) {
  while (at < end) {
    const char* next = is_space(*at) ? at + 1 : cp_skip_comment(at, end);
    if (next == at) break;
    at = next;
  }
  return at;
}

/// Past one quotation, or else one character.
const char* skip_unit(const char* at, const char* end) { return std::max(cp_skip_quote(at, end), at + 1); }

const char* skip_word(const char* at, const char* end) {
  while (at < end && !is_space(*at) && cp_skip_comment(at, end) == at) at = skip_unit(at, end);
  return at;
}

const char* unescape_hex_block(const char* at, const char* end, String& out) {
  int high = -1;
  while ((at = skip_blank(at, end)) < end && *at != '>') {
    const int digit = hex_value(*at++);
    if (digit < 0) continue;
    if (high >= 0) out += static_cast<char>(high << 4 | digit);
    high = high < 0 ? digit : -1;
  }
  return at < end ? at + 1 : end;
}

/// `at` is just past a backslash, and before `end`.
const char* unescape(const char* at, const char* end, String& out) {
  constexpr std::string_view letters = "abtnvfr";  // codes 7 to 13
  const char c = *at++;
  unsigned value = 0;
  if (c == '<') return unescape_hex_block(at, end, out);
  if (c == '\n') return at;
  if (c == '\r') return starts(at, end, "\n") ? at + 1 : at;
  if (c == 'x') {
    for (; at < end && hex_value(*at) >= 0; ++at) value = value << 4 | hex_value(*at);
  } else if (c >= '0' && c <= '7') {
    value = c - '0';
    for (int i = 0; i < 2 && at < end && *at >= '0' && *at <= '7'; ++i) value = value << 3 | (*at++ - '0');
  } else {
    const size_t letter = letters.find(c);
    value = letter == std::string_view::npos ? static_cast<unsigned char>(c) : '\a' + letter;
  }
  out += static_cast<char>(value);
  return at;
}

String join(const Vector<String>& parts, const char* separator) {
  String text;
  for (int i = 0; i < parts.size(); ++i) text += i ? separator + parts[i] : parts[i];
  return text;
}

}  // namespace

const char* cp_skip_comment(const char* at, const char* end) {
  const bool line = starts(at, end, "//");
  if (!line && !starts(at, end, "/*")) return at;
  const std::string_view rest(at + 2, end - at - 2);
  const size_t close = line ? rest.find_first_of("\r\n") : rest.find("*/");
  return close == std::string_view::npos ? end : rest.data() + close + (line ? 0 : 2);
}

const char* cp_skip_quote(const char* at, const char* end) {
  if (starts(at, end, "\\<")) {
    for (at += 2; (at = skip_blank(at, end)) < end;)
      if (*at++ == '>') break;
    return at;
  }
  if (at == end || (*at != '"' && *at != '\'')) return at;
  const char quote = *at++;
  while (at < end) {
    const char c = *at++;
    if (c == quote) break;
    if (c == '\\' && quote == '"' && at < end) ++at;
  }
  return at;
}

String cp_uncomment(const String& text) {
  String result;
  const char* end = text.end();
  for (const char* at = skip_blank(text.begin(), end); at < end;) {
    const char* gap = skip_word(at, end);
    result.append(at, gap);
    at = skip_blank(gap, end);
    if (at == end) break;
    const bool has_comment = memchr(gap, '/', at - gap) != nullptr;
    result += has_comment ? String(' ') : String(gap, at);
  }
  return result;
}

String cp_unquote(const String& text) {
  const String plain = cp_uncomment(text);
  String result;
  char quote = 0;
  for (const char *at = plain.begin(), *end = plain.end(); at < end;) {
    const char c = *at++;
    if (quote ? c == quote : c == '"' || c == '\'')
      quote = quote ? '\0' : c;
    else if (c == '\\' && at < end && (quote == '"' || (!quote && *at == '<')))
      at = unescape(at, end, result);
    else
      result += c;
  }
  return result;
}

String cp_quote(const String& text, bool allow_newlines) {
  StringAccum result;
  result << '"';
  for (const char c : text) {
    if (c == '\\' || c == '"' || c == '$')
      result << '\\' << c;
    else if (c == '\n')
      result << (allow_newlines ? "\n" : "\\n");
    else if (c == '\t' || c == '\r')
      result << (c == '\t' ? "\\t" : "\\r");
    else if (c < ' ' || c > '~')
      result.snprintf(4, "\\%03o", static_cast<unsigned char>(c));
    else
      result << c;
  }
  return (result << '"').take_string();
}

void cp_argvec(const String& text, Vector<String>& arguments) {
  const char* start = text.begin();
  for (const char *at = start, *end = text.end(); (at = skip_blank(at, end)) < end; at = skip_unit(at, end)) {
    if (*at != ',') continue;
    arguments.push_back(cp_uncomment(String(start, at)));
    start = at + 1;
  }
  if (String last = cp_uncomment(String(start, text.end()))) arguments.push_back(std::move(last));
}

void cp_spacevec(const String& text, Vector<String>& words) {
  for (const char *at = text.begin(), *end = text.end(); (at = skip_blank(at, end)) < end;) {
    const char* start = std::exchange(at, skip_word(at, end));
    words.emplace_back(start, at);
  }
}

String cp_shift_spacevec(String& text) {
  const char* start = skip_blank(text.begin(), text.end());
  const char* gap = skip_word(start, text.end());
  String word(start, gap);
  text = String(skip_blank(gap, text.end()), text.end());
  return word;
}

String cp_unargvec(const Vector<String>& arguments) { return join(arguments, ", "); }
String cp_unspacevec(const Vector<String>& words) { return join(words, " "); }

bool cp_is_space(const String& text) { return text.trim_space().empty(); }

bool cp_is_word(const String& text) {
  for (const char c : text)
    if (c <= ' ' || c > '~' || c == '"' || c == '\'' || c == ',') return false;
  return !text.empty();
}

bool cp_keyword(const String& text, String* keyword, String* rest) {
  const char* at = text.begin();
  while (at < text.end() && is_word_character(*at)) ++at;
  if (at == text.begin() || (at < text.end() && !is_space(*at))) return false;
  String word(text.begin(), at);
  if (rest) *rest = String(skip_blank(at, text.end()), text.end());
  *keyword = std::move(word);
  return true;
}
