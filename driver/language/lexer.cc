#include "driver/language/lexer.hh"

#include <click/args.hh>

#include "driver/api/characters.hh"

namespace flowkeel::driver {
namespace {

constexpr int longest_name = 1024;

bool is_name_character(char c) { return is_word_character(c) || c == '@'; }

/// Drops a byte-order mark, and turns CRLF and CR into LF.
String normalize(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  String result;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r')
      result += text[i];
    else if (!text.substr(i).starts_with("\r\n"))
      result += '\n';
  }
  return result;
}

}  // namespace

void refuse_if_too_large(const Source& source, const Location& where) {
  if (source.text.length() > limits::source_bytes)
    throw GraphError{where, "the file is larger than " + String(limits::source_bytes >> 20) + " MiB"};
}

String Token::describe() const {
  return kind == end ? String("the end of the file") : "'" + String(text).printable() + "'";
}

Lexer::Lexer(const Source& source)
    : _text(normalize(source.text.view())),
      _at(_text.begin()),
      _where{std::make_shared<String>(source.file_name), 1} {
  refuse_if_too_large(source, _where);
  if (const int nul = _text.find_left('\0'); nul >= 0) {
    move_to(_at + nul);
    throw GraphError{_where, "a NUL byte: this is not ASCII or UTF-8 text"};
  }
  _token = scan();
}

void Lexer::move_to(const char* position) {
  for (; _at < position; ++_at) _where.line += *_at == '\n';
}

// `# 12 "file"` or `#line 12 "file"`, as preprocessors write them.
bool Lexer::line_directive() {
  const char* end = strchrnul(_at, '\n');
  String rest(_at + 1, end);
  String number = cp_shift_spacevec(rest);
  if (number == "line") number = cp_shift_spacevec(rest);
  int line = 0;
  if (!BoundedIntArg(0, 1 << 30, 10).parse(number, line) || (rest && rest[0] != '"')) return false;
  if (const String file = cp_shift_spacevec(rest))
    _where.file = std::make_shared<String>(cp_unquote(file).substring(0, longest_name));
  _where.line = line - 1;
  _at = end;
  return true;
}

void Lexer::skip_blanks() {
  while (true) {
    if (is_space(*_at)) {
      move_to(_at + 1);
    } else if (*_at == '#' && (_at == _text.begin() || _at[-1] == '\n')) {
      if (!line_directive())
        throw GraphError{_where, "'#' starts a line directive; comments start with '//'"};
    } else if (const char* end = cp_skip_comment(_at, _text.end()); end != _at) {
      if (_at[1] == '*' && !std::string_view(_at + 2, end).ends_with("*/"))
        throw GraphError{_where, "this comment is never closed"};
      move_to(end);
    } else {
      return;
    }
  }
}

Token Lexer::scan() {
  skip_blanks();
  const char* start = _at;
  Token::Kind kind = Token::symbol;
  if (*_at == '\0') {
    kind = Token::end;
  } else if (is_name_character(*_at)) {
    kind = Token::word;
    while (is_name_character(*_at) || (*_at == '/' && is_name_character(_at[1]))) ++_at;
  } else if (*_at == '$' && is_word_character(_at[1])) {
    kind = Token::variable;
    for (++_at; is_word_character(*_at);) ++_at;
  } else {
    const std::string_view rest(_at, _text.end());
    size_t length = 1;
    for (const std::string_view symbol : {"->", "=>", "::", "||", "..."})
      if (rest.starts_with(symbol)) length = symbol.size();
    _at += length;
  }
  if (_at - start > longest_name)
    throw GraphError{_where, "a name is longer than " + String(longest_name) + " characters"};
  return {kind, {start, _at}, _where};
}

Token Lexer::next() { return std::exchange(_token, scan()); }

Token Lexer::peek_second() {
  const char* at = _at;
  const Location where = _where;
  Token second = scan();
  _at = at;
  _where = where;
  return second;
}

bool Lexer::accept(std::string_view symbol) {
  if (!at(symbol)) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view symbol) {
  if (!accept(symbol)) unexpected("'" + String(symbol) + "'");
}

Token Lexer::expect(Token::Kind kind, const char* what) {
  if (_token.kind != kind) unexpected(what);
  return next();
}

void Lexer::unexpected(const String& expected) const {
  throw GraphError{_token.where, "syntax error: expected " + expected + ", not " + _token.describe()};
}

String Lexer::configuration() {
  const char* end = _text.end();
  int depth = 1;
  String text;
  const auto take_up_to = [&](const char* position) {
    text.append(_at, position);
    move_to(position);
  };
  for (const char* at = _at; at < end;) {
    // A preprocessor puts its directives wherever it likes.
    if (*at == '#' && at[-1] == '\n') {
      take_up_to(at);
      if (line_directive()) at = _at;
      if (at == end) break;
    }
    const char* after = std::max(cp_skip_comment(at, end), cp_skip_quote(at, end));
    if (after == end && *at != '/') {
      move_to(at);
      throw GraphError{_where, "this quotation is never closed"};
    }
    if (after == at) {
      depth += (*at == '(') - (*at == ')');
      ++after;
    }
    if (depth == 0) {
      take_up_to(at);
      move_to(after);
      _token = scan();
      return text;
    }
    at = after;
  }
  throw GraphError{_token.where, "this '(' is never closed"};
}

}  // namespace flowkeel::driver
