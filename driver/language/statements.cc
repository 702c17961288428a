// Files, scopes, classes, `define` and `require`.
#include <click/confparse.hh>

#include "driver/api/characters.hh"
#include "driver/api/suggest.hh"
#include "driver/language/archive.hh"
#include "driver/language/parser.hh"
#include "driver/language/variables.hh"

namespace flowkeel::driver {
namespace {

constexpr int most_unknown_names = 20;

/// A `require` takes effect at once, so it sees only the definitions before it.
class EarlierDefinitions : public Variables {
 public:
  EarlierDefinitions(const std::map<String, String>& values, int64_t& budget)
      : Variables(budget), _values(values) {}

 private:
  std::optional<String> lookup(const String& name, int depth) override {
    const auto found = _values.find(name);
    return found == _values.end() ? std::nullopt : expand(found->second, depth);
  }
  const std::map<String, String>& _values;
};

constexpr char installed_click_advice[] =
    " (to use a class that this driver lacks, run the graph on an installed Click or FastClick: build "
    "Flowkeel's "
    "package with `./configure --with-click=PREFIX && make package`; see docs/upstream.md)";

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
  for (const auto& [name, value] : overrides) _globals[name] = value;
  for (const auto& [name, value] : _globals)
    frame.scope->definitions.push_back({name, value, _program.start});
  _frame = &frame;
  if (is_archive(source)) _archive = unpack_archive(source);
  _program.text = is_archive(source) ? _archive["config"] : source.text;
  _libraries.insert(_catalog.library_name(source.file_name));
  parse_file({source.file_name, _program.text});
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
    // The command line's definitions came first, and hold.
    if (_frame->outer || _globals.emplace(name, value).second)
      _frame->scope->definitions.push_back({name, value, where});
  }
}

void Parser::parse_require() {
  const Location where = _lexer->peek().where;
  if (!_lexer->at("(")) _lexer->unexpected("'('");
  const auto text = EarlierDefinitions(_globals, _bytes_left).expand(_lexer->configuration());
  if (!text) throw GraphError{where, "require: its variables expand too far"};
  Vector<String> requirements;
  cp_argvec(*text, requirements);
  for (const String& requirement : requirements) {
    Vector<String> words;
    cp_spacevec(requirement, words);
    // Click's own programs take `compact_config` as a hint to save memory.
    if (words.empty() || requirement == "compact_config") continue;
    const String kind = words.size() == 1 ? "package" : words[0];
    const String name = cp_unquote(words.back());
    if (words.size() > 2 || (kind != "package" && kind != "library"))
      throw GraphError{where, "require: expected 'package NAME' or 'library FILE', not '" +
                                  requirement.substring(0, 80).printable() + "'"};
    if (kind == "library") {
      require_library(name, where);
    } else if (name != "flowkeel" && _archive.contains(name + ".uo")) {
      throw GraphError{where, "package '" + name +
                                  "' is inside the archive, from where this driver loads no code; "
                                  "compile it with flowkeel-c++, and take it out of the archive"};
    } else if (_packages.insert(name).second) {
      PrefixErrorHandler errh(_errh, {}, where.unparse());
      if (!_catalog.load_package(name, *where.file, &errh)) throw GraphError{};
      _program.packages.push_back(name);
    }
  }
}

void Parser::require_library(const String& name, const Location& where) {
  if (_frame->input >= 0) throw GraphError{where, "require(library) is allowed only at file scope"};
  PrefixErrorHandler errh(_errh, {}, where.unparse());
  if (!_requirements.emplace(*where.file, name).second) return;
  const auto member = _archive.find(name);
  const auto library = member != _archive.end() ? Source{name, member->second}
                                                : _catalog.read_library(name, *where.file, &errh);
  if (!library) throw GraphError{};
  // Reading counts even if the file turns out to be known under another name.
  _bytes_left -= library->text.length();
  if (_bytes_left < 0) throw too_much_text(where);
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
    if (keyword && keyword != "__REST__" && !scope.keywords.emplace(keyword, name).second)
      throw GraphError{variable.where, "keyword " + keyword + " is given to two parameters"};
    scope.parameter_bytes += name.length();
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
  report_unknown(name, true, where);
  return _frame->classes[name] = &_program.classes.emplace_back(ElementClass{name, true, {}, nullptr});
}

void Parser::report_unknown(const String& name, bool certainly_class, const Location& where) {
  Vector<String> known = _catalog.class_names();
  for (const Frame* frame = _frame; frame; frame = frame->outer)
    for (const auto& entry : frame->classes) known.push_back(entry.first);
  for (const auto& entry : _frame->elements) known.push_back(entry.first);
  // By custom, only classes start with a capital.
  const bool is_class = certainly_class || is_upper(name[0]);
  String hint = is_class ? suggest_class(name, known) : suggest(name, known);
  if (name.find_left("Netmap") >= 0) hint = "; the bundled driver does not support netmap";
  if (is_class && !std::exchange(_advised, true)) hint += installed_click_advice;
  _errh->lerror(where.unparse(), "%sunknown element class '%s'%s",
                certainly_class ? "" : "undeclared element or ", name.c_str(), hint.c_str());
  if (++_unknown_names == most_unknown_names) throw GraphError{where, "too many errors"};
}

}  // namespace flowkeel::driver
