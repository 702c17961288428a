// Declarations, ports, groups and connections.
#include <click/args.hh>

#include "driver/language/parser.hh"

namespace flowkeel::driver {
namespace {

struct ElementPort {
  int element, port;
};

bool at_arrow(const Lexer& lexer) { return lexer.at("->") || lexer.at("=>"); }

bool at_element(const Lexer& lexer) {
  if (lexer.at("elementclass") || lexer.at("define") || lexer.at("require")) return false;
  return lexer.peek().kind == Token::word || lexer.at("{") || lexer.at("(");
}

int parse_port_number(Lexer& lexer) {
  int port = 0;
  if (!BoundedIntArg(0, limits::port).parse(String(lexer.peek().text), port))
    lexer.unexpected("a port number from 0 to " + String(limits::port));
  lexer.next();
  return port;
}

bool has_numeric_part(std::string_view name) {
  for (size_t start = 0, end = 0; start < name.size(); start = end + 1) {
    end = std::min(name.find('/', start), name.size());
    if (name.find_first_not_of("0123456789", start) >= end) return true;
  }
  return false;
}

GraphError too_many_connections(const Location& where) {
  return {where, "the graph has more than " + String(limits::connections) + " connections"};
}

}  // namespace

void Parser::parse_connection() {
  Vector<Endpoint> left = parse_endpoints(true);
  if (!at_arrow(*_lexer)) {
    // On its own, `a, b :: Class` declares both.
    for (int i = left.size() - 2; i >= 0; --i) {
      if (left[i].type || !left[i].name || !left[i + 1].name) continue;
      _bytes_left -= left[i + 1].configuration.length();
      if (_bytes_left < 0) throw too_much_text(left[i].where);
      left[i].type = left[i + 1].type;
      left[i].configuration = left[i + 1].configuration;
    }
  }
  for (Endpoint& endpoint : left) {
    if (!endpoint.ports[0].empty())
      throw GraphError{endpoint.where, "nothing is connected to this input port"};
    resolve(endpoint);
  }
  while (at_arrow(*_lexer)) {
    const Token arrow = _lexer->next();
    Vector<Endpoint> right = parse_endpoints(false);
    for (Endpoint& endpoint : right) resolve(endpoint);
    connect(left, right, arrow);
    left.swap(right);
  }
  for (const Endpoint& endpoint : left)
    if (!endpoint.ports[1].empty())
      throw GraphError{endpoint.where, "this output port is connected to nothing"};
}

Vector<Parser::Endpoint> Parser::parse_endpoints(bool first) {
  Vector<Endpoint> endpoints;
  do {
    if (endpoints.size() == limits::elements) throw too_many_connections(_lexer->peek().where);
    endpoints.push_back(parse_endpoint(first));
  } while (_lexer->accept(",") && (at_element(*_lexer) || _lexer->at("[")));
  return endpoints;
}

Parser::Endpoint Parser::parse_endpoint(bool first) {
  Endpoint endpoint{_lexer->peek().where};
  parse_ports(endpoint, 0);
  if (!at_element(*_lexer)) {
    // Inside a compound or group, a connection may leave out `input` at its start and `output` at its end.
    if (_frame->input < 0 || at_arrow(*_lexer) != first) _lexer->unexpected("an element");
    if (first) endpoint.ports[0].swap(endpoint.ports[1]);
    if (first) std::swap(endpoint.open_ended[0], endpoint.open_ended[1]);
    endpoint.name = first ? "input" : "output";
    return endpoint;
  }

  endpoint.where = _lexer->peek().where;
  if (_lexer->at("(")) {
    parse_group(endpoint);
  } else {
    if (_lexer->at("{")) {
      endpoint.type = parse_compound({});
    } else {
      const String word(_lexer->next().text);
      if (_lexer->at("(") && (!_frame->elements.contains(word) || find_class(word))) {
        endpoint.type = need_class(word, endpoint.where);
      } else {
        endpoint.name = word;
        if (_lexer->accept("::")) endpoint.type = parse_class();
      }
    }
    if (endpoint.type && _lexer->at("(")) endpoint.configuration = _lexer->configuration();
  }
  parse_ports(endpoint, 1);
  return endpoint;
}

void Parser::parse_ports(Endpoint& endpoint, int side) {
  if (!_lexer->accept("[")) return;
  Vector<int>& ports = endpoint.ports[side];
  do {
    endpoint.open_ended[side] = _lexer->at("]");
    if (endpoint.open_ended[side]) break;
    const Location where = _lexer->peek().where;
    const int low = parse_port_number(*_lexer);
    const int high = _lexer->accept("-") ? parse_port_number(*_lexer) : low;
    if (high < low) throw GraphError{where, "this range of ports runs backwards"};
    _nports += high - low + 1;
    if (_nports > 2 * limits::connections) throw too_many_connections(where);
    for (int port = low; port <= high; ++port) ports.push_back(port);
  } while (_lexer->accept(","));
  _lexer->expect("]");
}

void Parser::parse_group(Endpoint& endpoint) {
  descend();
  _lexer->next();
  const int first_connection = _frame->scope->connections.size();
  const int outer_input = std::exchange(_frame->input, endpoint.element[0] = add_tunnel("input"));
  const int outer_output = std::exchange(_frame->output, endpoint.element[1] = add_tunnel("output"));
  _frame->numbered += 3;
  parse_statements();
  _lexer->expect(")");
  for (const int side : {0, 1})
    endpoint.group_ports[side] =
        count_tunnel_ports(endpoint.element[side], side == 0, first_connection, endpoint.where);
  _frame->input = outer_input;
  _frame->output = outer_output;
  --_depth;
}

void Parser::resolve(Endpoint& endpoint) {
  if (endpoint.element[0] >= 0) return;
  int index = -1;
  if (endpoint.type) {
    index = declare(endpoint);
  } else if (_frame->input >= 0 && (endpoint.name == "input" || endpoint.name == "output")) {
    index = endpoint.name == "input" ? _frame->input : _frame->output;
  } else if (const auto known = _frame->elements.find(endpoint.name); known != _frame->elements.end()) {
    index = known->second;
  } else if (const ElementClass* type = find_class(endpoint.name)) {
    endpoint.type = type;
    endpoint.name = {};
    index = declare(endpoint);
  } else {
    report_unknown(endpoint.name, false, endpoint.where);
    index = declare(endpoint);
  }
  endpoint.element[0] = endpoint.element[1] = index;
}

int Parser::declare(const Endpoint& endpoint) {
  Declaration declaration{endpoint.name, endpoint.type, endpoint.configuration, endpoint.where};
  Vector<Declaration>& elements = _frame->scope->elements;
  String& name = declaration.name;
  ++_frame->numbered;
  if (!name) {
    int& number = _frame->last_numbers[endpoint.type->name];
    number = std::max(number, _frame->numbered - 1);
    do name = endpoint.type->name + "@" + String(++number);
    while (_frame->elements.contains(name));
  }
  if (has_numeric_part(name.view()))
    throw GraphError{endpoint.where, "no part of an element's name can be all digits, as in '" + name + "'"};
  if (_frame->input >= 0 && (name == "input" || name == "output"))
    throw GraphError{endpoint.where, "'" + name + "' cannot be declared inside a compound or group"};

  const auto [entry, fresh] = _frame->elements.emplace(name, elements.size());
  if (fresh) return add_element(std::move(declaration));
  const Declaration& earlier = elements[entry->second];
  if (!earlier.type) throw GraphError{endpoint.where, "'" + name + "' must be declared before its first use"};
  throw GraphError{endpoint.where, "'" + name + "' is already declared, at " + earlier.where.unparse()};
}

int Parser::add_element(Declaration declaration) {
  if (++_nelements > limits::elements)
    throw GraphError{declaration.where, "the graph has more than " + String(limits::elements) + " elements"};
  _frame->scope->elements.push_back(std::move(declaration));
  return _frame->scope->elements.size() - 1;
}

int Parser::add_tunnel(const char* name) { return add_element({name, nullptr, {}, _lexer->peek().where}); }

int Parser::count_tunnel_ports(int tunnel, bool is_input, int first_connection, const Location& where) {
  const Vector<Connection>& connections = _frame->scope->connections;
  std::set<int> used;
  for (int i = first_connection; i < connections.size(); ++i) {
    const Connection& connection = connections[i];
    if ((is_input ? connection.to : connection.from) == tunnel)
      throw GraphError{connection.where,
                       is_input ? "'input' has no input ports" : "'output' has no output ports"};
    if ((is_input ? connection.from : connection.to) == tunnel)
      used.insert(is_input ? connection.from_port : connection.to_port);
  }
  int count = 0;
  while (used.contains(count)) ++count;
  if (size_t(count) < used.size())
    throw GraphError{where,
                     (is_input ? "input " : "output ") + String(count) + " is unused, but a later one is"};
  return count;
}

struct Parser::PortList {
  Vector<ElementPort> ports;
  Vector<int> open_ends;  // the positions after which more ports may follow
  bool is_bare = false;   // one element that names no port

  /// Continues the run of ports at the open end until there are `wanted` in all.
  void stretch(int wanted) {
    if (open_ends.empty() && !is_bare) return;
    const int at = open_ends.empty() ? 0 : open_ends[0];
    Vector<ElementPort> more;
    for (int port = ports[at].port + 1; ports.size() + more.size() < wanted && port <= limits::port; ++port)
      more.push_back({ports[at].element, port});
    ports.insert(ports.begin() + at + 1, more.begin(), more.end());
  }
};

Parser::PortList Parser::list_ports(const Vector<Endpoint>& endpoints, int side) {
  PortList list;
  for (const Endpoint& endpoint : endpoints) {
    Vector<int> numbers = endpoint.ports[side];
    const int group_ports = endpoint.group_ports[side];
    list.is_bare = endpoints.size() == 1 && numbers.empty() && group_ports < 0;
    if (numbers.empty())
      for (int port = 0; port < std::max(group_ports, 1); ++port) numbers.push_back(port);
    for (const int port : numbers) {
      if (group_ports >= 0 && port >= group_ports)
        throw GraphError{endpoint.where,
                         "this group has no " + String(side ? "output " : "input ") + String(port)};
      list.ports.push_back({endpoint.element[side], port});
    }
    if (!endpoint.open_ended[side]) continue;
    if (group_ports < 0) list.open_ends.push_back(list.ports.size() - 1);
    for (int port = numbers.back() + 1; port < group_ports; ++port)
      list.ports.push_back({endpoint.element[side], port});
  }
  return list;
}

void Parser::connect(const Vector<Endpoint>& from, const Vector<Endpoint>& to, const Token& arrow) {
  PortList left = list_ports(from, 1), right = list_ports(to, 0);
  const Vector<ElementPort>&outputs = left.ports, &inputs = right.ports;
  if (left.open_ends.size() + right.open_ends.size() > 1)
    throw GraphError{arrow.where, "only one list of ports in a connection can be left open"};
  if (arrow.text == "=>") {
    left.stretch(inputs.size());
    right.stretch(outputs.size());
  }
  if (outputs.size() > 1 && inputs.size() > 1) {
    if (arrow.text == "->") throw GraphError{arrow.where, "'->' cannot connect many ports to many; use '=>'"};
    if (outputs.size() != inputs.size())
      throw GraphError{arrow.where,
                       ErrorHandler::xformat("'=>' has %d outputs on its left but %d inputs on its right",
                                             outputs.size(), inputs.size())};
  }

  const int count = std::max(outputs.size(), inputs.size());
  _nconnections += count;
  if (_nconnections > limits::connections) throw too_many_connections(arrow.where);
  for (int i = 0; i < count; ++i) {
    const ElementPort output = outputs[i % outputs.size()], input = inputs[i % inputs.size()];
    _frame->scope->connections.push_back(
        {output.element, output.port, input.element, input.port, arrow.where});
  }
}

}  // namespace flowkeel::driver
