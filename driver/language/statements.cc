// Files, scopes, classes, `define` and `require`.
#include <click/confparse.hh>

#include "driver/api/suggest.hh"
#include "driver/language/parser.hh"
#include "driver/language/variables.hh"

namespace flowkeel::driver {
namespace {

constexpr int most_unknown_names = 20;

/// A `require` takes effect at once, so it sees only the definitions before it.
class EarlierDefinitions : public Variables {
 public:
  explicit EarlierDefinitions(const Scope& file) : _file(file) {}

 private:
  std::optional<String> lookup(const String& name) override {
    for (const Definition& definition : _file.definitions)
      if (definition.name == name) return definition.value;
    return std::nullopt;
  }
  const Scope& _file;
};

}  // namespace

std::unique_ptr<Program> parse(const Source& source, const Vector<Definition>& overrides, Catalog& catalog,
                               ErrorHandler* errh) {
  auto program = std::make_unique<Program>();
  Parser(*program, catalog, errh).parse_program(source, overrides);
  return program;
}

void Parser::parse_program(const Source& source, const Vector<Definition>& overrides) {
  _program.start = {std::make_shared<String>(source.file_name), 1};
  Frame frame{&_program.scopes.emplace_back(), nullptr};
  frame.scope->definitions = overrides;
  for (const Definition& definition : overrides) _overridden.insert(definition.name);
  _frame = &frame;
  parse_file(source);
  if (_unknown_names) throw GraphError{};
}

void Parser::parse_file(const Source& source) {
  Lexer lexer(source);
  Lexer* outer = std::exchange(_lexer, &lexer);
  parse_statements();
  if (lexer.peek().kind != Token::end) lexer.unexpected("a declaration or a connection");
  _lexer = outer;
}

void Parser::parse_statements() {
  while (_lexer->peek().kind != Token::end && !_lexer->at("}") && !_lexer->at("||") && !_lexer->at(")")) {
    if (_lexer->accept("elementclass"))
      parse_elementclass();
    else if (_lexer->accept("define"))
      parse_define();
    else if (_lexer->accept("require"))
      parse_require();
    else if (!_lexer->accept(";"))
      parse_connection();
  }
}

void Parser::descend() {
  if (++_depth > limits::nesting)
    throw GraphError{_lexer->peek().where, "nested more than " + String(limits::nesting) + " deep"};
}

void Parser::parse_elementclass() {
  const String name(_lexer->expect(Token::word, "a class name").text);
  const ElementClass* type = _lexer->at("{") ? parse_compound(name) : parse_class();
  _frame->classes[name] = type;
}

void Parser::parse_define() {
  const Location where = _lexer->peek().where;
  if (!_lexer->at("(")) _lexer->unexpected("'('");
  Vector<String> arguments;
  cp_argvec(_lexer->configuration(), arguments);
  for (const String& argument : arguments) {
    String name, value;
    if (!argument) continue;
    if (!argument.starts_with("$") || !cp_keyword(argument.substring(1), &name, &value))
      throw GraphError{where, "define: expected '$name value', not '" + argument.substring(0, 80) + "'"};
    if (!_frame->defined.insert(name).second) throw GraphError{where, "$" + name + " is defined twice"};
    if (_frame->outer || !_overridden.contains(name)) _frame->scope->definitions.push_back({name, value});
  }
}

void Parser::parse_require() {
  const Location where = _lexer->peek().where;
  if (!_lexer->at("(")) _lexer->unexpected("'('");
  const auto text = EarlierDefinitions(_program.scopes.front()).expand(_lexer->configuration());
  if (!text) throw GraphError{where, "require: its variables expand too far"};
  Vector<String> requirements;
  cp_argvec(*text, requirements);
  for (const String& requirement : requirements) {
    Vector<String> words;
    cp_spacevec(requirement, words);
    if (words.empty()) continue;
    const String kind = words.size() == 1 ? "package" : words[0];
    const String name = cp_unquote(words.back());
    if (words.size() > 2 || (kind != "package" && kind != "library"))
      throw GraphError{where,
                       "require: expected 'package NAME' or 'library FILE', not '" + requirement + "'"};
    if (kind == "library") {
      require_library(name, where);
    } else {
      PrefixErrorHandler errh(_errh, {}, where.unparse());
      if (!_catalog.load_package(name, *where.file, &errh)) throw GraphError{};
      _program.packages.push_back(name);
    }
  }
}

void Parser::require_library(const String& name, const Location& where) {
  if (_frame->input >= 0) throw GraphError{where, "require(library) is allowed only at file scope"};
  PrefixErrorHandler errh(_errh, {}, where.unparse());
  const auto library = _catalog.read_library(name, *where.file, &errh);
  if (!library) throw GraphError{};
  if (!_libraries.insert(library->file_name).second) return;
  descend();
  parse_file(*library);
  --_depth;
}

const ElementClass* Parser::parse_class() {
  if (_lexer->at("{")) return parse_compound({});
  const Token name = _lexer->expect(Token::word, "an element class");
  return need_class(String(name.text), name.where);
}

const ElementClass* Parser::parse_compound(const String& name) {
  descend();
  const Location where = _lexer->next().where;
  ElementClass& type = _program.classes.emplace_back();
  type.name = name;
  do {
    if (_lexer->accept("...")) {
      if (!name) throw GraphError{where, "'...' needs an elementclass to extend"};
      type.extends = need_class(name, where);
      break;
    }
    type.overloads.push_back(parse_overload());
  } while (_lexer->accept("||"));
  if (_lexer->peek().kind == Token::end) throw GraphError{where, "this '{' is never closed"};
  _lexer->expect("}");
  --_depth;
  return &type;
}

const Scope* Parser::parse_overload() {
  const Location where = _lexer->peek().where;
  Scope& scope = _program.scopes.emplace_back();
  scope.outer = _frame->scope;
  Frame frame{&scope, _frame};
  _frame = &frame;
  frame.input = add_tunnel("input");
  frame.output = add_tunnel("output");
  parse_parameters(scope);
  parse_statements();
  scope.ninputs = count_tunnel_ports(frame.input, true, 0, where);
  scope.noutputs = count_tunnel_ports(frame.output, false, 0, where);
  _frame = frame.outer;
  return &scope;
}

void Parser::parse_parameters(Scope& scope) {
  const auto at_keyword = [this] {
    return _lexer->peek().kind == Token::word && _lexer->peek_second().kind == Token::variable;
  };
  if (_lexer->accept("|") || (_lexer->peek().kind != Token::variable && !at_keyword())) return;
  do {
    const String keyword = at_keyword() ? String(_lexer->next().text) : String();
    const Token variable = _lexer->expect(Token::variable, "a parameter such as $name");
    const String name(variable.text.substr(1));
    const String previous = scope.parameters.empty() ? String() : scope.parameters.back().keyword;
    if (previous == "__REST__" || (previous && !keyword))
      throw GraphError{variable.where, "parameters go in the order positional, keyword, __REST__"};
    if (!_frame->defined.insert(name).second)
      throw GraphError{variable.where, "$" + name + " is defined twice"};
    scope.parameters.push_back({keyword, name});
  } while (_lexer->accept(","));
  _lexer->expect("|");
}

const ElementClass* Parser::find_class(const String& name) {
  for (const Frame* frame = _frame; frame; frame = frame->outer)
    if (const auto found = frame->classes.find(name); found != frame->classes.end()) return found->second;
  if (!_catalog.has_class(name)) return nullptr;
  const ElementClass*& primitive = _primitives[name];
  if (!primitive) primitive = &_program.classes.emplace_back(ElementClass{name, true, {}, nullptr});
  return primitive;
}

const ElementClass* Parser::need_class(const String& name, const Location& where) {
  if (const ElementClass* type = find_class(name)) return type;
  // Parsing goes on with a stand-in, so that one run names every missing class.
  report_unknown("unknown element class", name, where);
  return _frame->classes[name] = &_program.classes.emplace_back(ElementClass{name, true, {}, nullptr});
}

void Parser::report_unknown(const char* what, const String& name, const Location& where) {
  Vector<String> known = _catalog.class_names();
  for (const Frame* frame = _frame; frame; frame = frame->outer)
    for (const auto& entry : frame->classes) known.push_back(entry.first);
  for (const auto& entry : _frame->elements) known.push_back(entry.first);
  _errh->lerror(where.unparse(), "%s '%s'%s", what, name.c_str(), suggest(name, known).c_str());
  if (++_unknown_names == most_unknown_names) throw GraphError{where, "too many errors"};
}

}  // namespace flowkeel::driver
