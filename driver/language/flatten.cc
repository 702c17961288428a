// Expands compounds and variables, then follows connections through the tunnels that compounds leave.
#include <click/confparse.hh>

#include <map>
#include <set>

#include "driver/language/syntax.hh"
#include "driver/language/variables.hh"

namespace flowkeel::driver {
namespace {

/// What a variable or an argument counts for beyond its text, so that many empty ones are not free.
constexpr int bytes_per_item = 16;

/// The variables of one instance of a scope.
class Bindings final : public Variables {
 public:
  Bindings(const Scope* scope, Bindings* outer, int64_t& budget)
      : Variables(budget), scope(scope), outer(outer) {}

  String substitute(const String& text, const Location& where, int depth = 0) {
    if (auto expanded = expand(text, depth)) return std::move(*expanded);
    throw GraphError{where,
                     ErrorHandler::xformat("variables here expand past the graph's %d MiB, or are nested "
                                           "more than %d deep",
                                           limits::expanded_bytes >> 20, limits::nesting)};
  }

  /// A scope's definitions are simultaneous, so each may use any other.
  void define() {
    for (const ScopedDefinition& definition : scope->definitions) _unexpanded[definition.name] = &definition;
    for (const ScopedDefinition& definition : scope->definitions) lookup(definition.name, 0);
  }

  const Scope* scope;
  Bindings* outer;
  std::map<String, String> values;

 private:
  std::optional<String> lookup(const String& name, int depth) override {
    // While a definition is being expanded it is in neither map, so its own name means the outer variable.
    if (const auto pending = _unexpanded.extract(name)) {
      const ScopedDefinition& definition = *pending.mapped();
      String value = substitute(definition.value, definition.where, depth);
      values[name] = std::move(value);
    }
    if (const auto found = values.find(name); found != values.end()) return found->second;
    return outer ? outer->lookup(name, depth) : std::nullopt;
  }

  std::map<String, const ScopedDefinition*> _unexpanded;
};

/// Gives each parameter its argument. False if they do not fit.
bool bind_arguments(const Scope& scope, const Vector<String>& arguments, Bindings& bindings) {
  Vector<String> rest;
  int position = 0;
  for (const String& argument : arguments) {
    String keyword, value;
    const auto match =
        cp_keyword(argument, &keyword, &value) ? scope.keywords.find(keyword) : scope.keywords.end();
    if (match != scope.keywords.end())
      bindings.values[match->second] = value;
    else if (position < scope.parameters.size() && !scope.parameters[position].keyword)
      bindings.values[scope.parameters[position++].name] = argument;
    else
      rest.push_back(argument);
  }
  if (!scope.parameters.empty() && scope.parameters.back().keyword == "__REST__")
    bindings.values[scope.parameters.back().name] = cp_unargvec(std::exchange(rest, {}));
  return rest.empty() && bindings.values.size() == size_t(scope.parameters.size());
}

String signature(const String& arguments, int ninputs, int noutputs) {
  return ErrorHandler::xformat("(%.200s) with %d input%s and %d output%s", arguments.c_str(), ninputs,
                               ninputs == 1 ? "" : "s", noutputs, noutputs == 1 ? "" : "s");
}

String signatures(const ElementClass* type) {
  String text;
  for (; type; type = type->extends) {
    for (const Scope* scope : type->overloads) {
      Vector<String> parameters;
      for (const auto& [keyword, name] : scope->parameters)
        parameters.push_back((keyword ? keyword + " $" : String("$")) + name);
      text += (text ? ", or " : "") + signature(cp_unargvec(parameters), scope->ninputs, scope->noutputs);
      if (text.length() > 1000) return text + ", or more";
    }
  }
  return text;
}

class Flattener {
 public:
  Graph run(const Program& program) {
    Bindings globals(&program.scopes.front(), nullptr, _bytes_left);
    instantiate({}, globals, program.start, 0);
    for (const auto& [from, targets] : _links)
      if (from.first >= 0) follow(from, targets);
    _graph.packages = program.packages;
    return std::move(_graph);
  }

 private:
  /// An index into the graph's nodes, or a negative number for a tunnel; and a port.
  using Port = std::pair<int, int>;
  using Targets = std::map<Port, const Location*>;
  /// Where connections to an element end, and where connections from it start.
  struct Ends {
    int in, out;
  };
  using UsedPorts = std::set<int>[2];

  static void spend(int64_t& spent, int64_t amount, int limit, const char* what, const Location& where) {
    spent += amount;
    if (spent > limit) throw GraphError{where, "the graph expands to more than " + String(limit) + what};
  }

  void spend_bytes(int64_t amount, const Location& where) {
    _bytes_left -= amount;
    if (_bytes_left < 0) throw too_much_text(where);
  }

  Ends instantiate(const String& prefix, Bindings& bindings, const Location& where, int depth) {
    if (depth > limits::nesting)
      throw GraphError{where, "compounds are nested more than " + String(limits::nesting) + " deep"};
    const Scope& scope = *bindings.scope;
    for (const ScopedDefinition& definition : scope.definitions)
      spend_bytes(bytes_per_item + definition.name.length(), where);
    bindings.define();

    spend(_nelements, scope.elements.size(), limits::elements, " elements", where);
    spend(_nconnections, scope.connections.size(), limits::connections, " connections", where);
    std::vector<UsedPorts> used(scope.elements.size());
    for (const Connection& connection : scope.connections) {
      used[connection.to][0].insert(connection.to_port);
      used[connection.from][1].insert(connection.from_port);
    }
    Vector<Ends> ends;
    for (int i = 0; i < scope.elements.size(); ++i)
      ends.push_back(place(scope.elements[i], prefix, used[i], bindings, depth));
    for (const Connection& link : scope.connections)
      _links[{ends[link.from].out, link.from_port}].emplace(Port{ends[link.to].in, link.to_port},
                                                            &link.where);
    return scope.outer ? Ends{ends[0].in, ends[1].out} : Ends{};
  }

  Ends place(const Declaration& element, const String& prefix, const UsedPorts& used, Bindings& bindings,
             int depth) {
    if (!element.type) {
      --_last_tunnel;
      return Ends{_last_tunnel, _last_tunnel};
    }
    const String name = prefix + element.name;
    spend_bytes(name.length() + element.where.file->length(), element.where);
    const String configuration = bindings.substitute(element.configuration, element.where);
    Vector<String> arguments;
    if (!element.type->primitive) cp_argvec(configuration, arguments);
    const int ninputs = used[0].empty() ? 0 : *used[0].rbegin() + 1;
    const int noutputs = used[1].empty() ? 0 : *used[1].rbegin() + 1;

    for (const ElementClass* type = element.type; type; type = type->extends) {
      spend_bytes(1, element.where);
      if (type->primitive)
        return add_node({name, type->name, configuration, element.where.unparse()}, element);
      for (const Scope* overload : type->overloads) {
        spend_bytes(1, element.where);
        if (overload->ninputs != ninputs || overload->noutputs != noutputs) continue;
        // Variables are scoped lexically: a compound sees those around its definition, not around its use.
        Bindings* outer = &bindings;
        while (outer->scope != overload->outer) outer = outer->outer;
        spend_bytes(configuration.length() + int64_t{bytes_per_item} * (1 + arguments.size()) +
                        overload->parameter_bytes,
                    element.where);
        Bindings inner(overload, outer, _bytes_left);
        if (!bind_arguments(*overload, arguments, inner)) continue;
        refuse_gaps(element, name, used);
        return instantiate(name + "/", inner, element.where, depth + 1);
      }
    }
    throw GraphError{element.where, "'" + name + "' is used as " +
                                        signature(cp_unargvec(arguments), ninputs, noutputs) +
                                        ", but its class takes " + signatures(element.type)};
  }

  static void refuse_gaps(const Declaration& element, const String& name, const UsedPorts& used) {
    for (const int side : {0, 1}) {
      int expected = 0;
      for (const int port : used[side])
        if (port != expected++)
          throw GraphError{element.where, name + (side ? ": output " : ": input ") + String(expected - 1) +
                                              " is not connected"};
    }
  }

  Ends add_node(Graph::Node node, const Declaration& element) {
    if (!_names.insert(node.name).second)
      throw GraphError{element.where, "two elements are named '" + node.name + "'"};
    _graph.nodes.push_back(std::move(node));
    return {_graph.nodes.size() - 1, _graph.nodes.size() - 1};
  }

  void follow(Port from, const Targets& first) {
    std::set<Port> seen;
    for (Vector<const Targets*> pending{&first}; !pending.empty();) {
      const Targets* targets = pending.back();
      pending.pop_back();
      for (const auto& [to, where] : *targets) {
        spend(_steps, 1, limits::connections, " connections", *where);
        if (!seen.insert(to).second) continue;
        if (to.first >= 0) {
          spend_bytes(where->file->length(), *where);
          _graph.edges.push_back({from.first, from.second, to.first, to.second, where->unparse()});
        } else if (const auto onward = _links.find(to); onward != _links.end()) {
          pending.push_back(&onward->second);
        }
      }
    }
  }

  Graph _graph;
  std::set<String> _names;
  std::map<Port, Targets> _links;
  int _last_tunnel = 0;
  int64_t _nelements = 0, _nconnections = 0, _steps = 0, _bytes_left = limits::expanded_bytes;
};

}  // namespace

Graph flatten(const Program& program) { return Flattener().run(program); }

}  // namespace flowkeel::driver
