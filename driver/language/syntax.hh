// A parsed file, before its compounds are expanded.
#pragma once
#include <deque>
#include <map>

#include "driver/language/lexer.hh"

namespace flowkeel::driver {

struct Scope;

/// A primitive class, or a compound with its overloads.
struct ElementClass {
  String name;
  bool primitive = false;
  Vector<const Scope*> overloads;
  const ElementClass* extends = nullptr;  // by `|| ...`
};

struct Declaration {
  String name;
  /// Null for a tunnel: the `input` or `output` of a compound or group, which passes each port straight on.
  const ElementClass* type = nullptr;
  String configuration;
  Location where;
};

struct Connection {
  int from, from_port, to, to_port;
  Location where;
};

struct Parameter {
  String keyword;  // empty if positional
  String name;
};

struct ScopedDefinition {
  String name, value;
  Location where;
};

/// The file, or one overload of a compound. A compound's first two elements are `input` and `output`.
struct Scope {
  const Scope* outer = nullptr;
  Vector<Parameter> parameters;
  std::map<String, String> keywords;  // to the names of their parameters
  int parameter_bytes = 0;
  Vector<ScopedDefinition> definitions;
  Vector<Declaration> elements;
  Vector<Connection> connections;
  int ninputs = 0, noutputs = 0;
};

struct Program {
  std::deque<Scope> scopes;  // the file's comes first
  std::deque<ElementClass> classes;
  Vector<String> packages;
  String text;  // without any archive around it
  Location start;
};

inline GraphError too_much_text(const Location& where) {
  return {where, "the graph expands to more than " + String(limits::expanded_bytes >> 20) + " MiB"};
}

// Both throw GraphError.
std::unique_ptr<Program> parse(const Source& source, const Vector<Definition>& overrides, Catalog& catalog,
                               ErrorHandler* errh);
Graph flatten(const Program& program);

}  // namespace flowkeel::driver
