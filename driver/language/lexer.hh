// Splits a file of the Click language into tokens.
#pragma once
#include <memory>
#include <utility>

#include "driver/language/graph.hh"

namespace flowkeel::driver {

struct Location {
  std::shared_ptr<const String> file;
  int line = 0;
  String unparse() const { return *file + ":" + String(line); }
};

/// Ends the reading of a graph. The cause is empty if it has been reported already.
struct GraphError {
  Location where;
  String cause;
};

void refuse_if_too_large(const Source& source, const Location& where);

struct Token {
  enum Kind { end, word, variable, symbol };
  Kind kind = end;
  std::string_view text;
  Location where;

  /// For error messages.
  String describe() const;
};

class Lexer {
 public:
  explicit Lexer(const Source& source);
  Lexer(const Lexer&) = delete;

  const Token& peek() const { return _token; }
  /// The token after that.
  Token peek_second();
  Token next();
  bool at(std::string_view text) const { return _token.text == text; }
  bool accept(std::string_view symbol);
  void expect(std::string_view symbol);
  Token expect(Token::Kind kind, const char* what);
  [[noreturn]] void unexpected(const String& expected) const;

  /// At a '(': consumes up to the matching ')' and returns the text between.
  String configuration();

 private:
  Token scan();
  void skip_blanks();
  /// At a '#'. False, having consumed nothing, if the line is no directive.
  bool line_directive();
  void move_to(const char* position);

  String _text;
  const char* _at;
  Location _where;
  Token _token;
};

}  // namespace flowkeel::driver
