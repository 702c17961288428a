#include "driver/runtime/wiring.hh"

#include "driver/runtime/port_codes.hh"

namespace flowkeel::driver {
namespace {

const char* side_name(bool is_output) { return is_output ? "output" : "input"; }
const char* processing_name(char processing) { return processing == 'l' ? "pull" : "push"; }

}  // namespace

bool Wiring::connect(const Vector<Element*>& elements, const Graph& graph, ErrorHandler* errh) {
  const int before = errh->nerrors();
  for (const auto step : {&Wiring::count_ports, &Wiring::list_peers, &Wiring::resolve_processing}) {
    (this->*step)(elements, graph, errh);
    if (errh->nerrors() > before) return false;
  }
  for (Element* element : elements)
    for (const bool is_output : {false, true}) activate(element, is_output, errh);
  return errh->nerrors() == before;
}

void Wiring::count_ports(const Vector<Element*>& elements, const Graph& graph, ErrorHandler* errh) {
  struct Use {
    int count = 0;
    const Graph::Edge* highest = nullptr;
  };
  Vector<Use> uses(2 * elements.size());
  for (const Graph::Edge& edge : graph.edges) {
    if (Use& use = uses[2 * edge.to]; edge.to_port >= use.count) use = {edge.to_port + 1, &edge};
    if (Use& use = uses[2 * edge.from + 1]; edge.from_port >= use.count) use = {edge.from_port + 1, &edge};
  }

  int64_t total = 0;
  for (Element* element : elements) {
    for (const bool is_output : {false, true}) {
      const Use& use = uses[2 * element->eindex() + is_output];
      PortRange range;
      if (!allowed_ports(*element, is_output, element->ninputs(), range))
        errh->lerror(element->landmark(), "%p{element}: bad port_count() '%s'", element,
                     element->port_count());
      else if (use.count > range.high)
        errh->lerror(use.highest->landmark, "%p{element} has no %s %d", element, side_name(is_output),
                     use.count - 1);
      const int count = std::max(use.count, range.low);
      _first_port.push_back(static_cast<int>(total));
      total += count;
      if (total > 2 * limits::connections) {
        errh->lerror(element->landmark(), "the graph has more than %d ports", 2 * limits::connections);
        return;
      }
      element->_ports[is_output].resize(count);
    }
  }
  _ports.resize(total);
}

void Wiring::list_peers(const Vector<Element*>& elements, const Graph& graph, ErrorHandler* errh) {
  for (const Graph::Edge& edge : graph.edges) {
    _ports[index(edge.from, true, edge.from_port)].peers.push_back({elements[edge.to], edge.to_port});
    _ports[index(edge.to, false, edge.to_port)].peers.push_back({elements[edge.from], edge.from_port});
  }
  for (const Element* element : elements) {
    for (const bool is_output : {false, true}) {
      int port = 0;
      while (port < element->nports(is_output) && !peers(element, is_output, port).empty()) ++port;
      if (port < element->nports(is_output))
        errh->lerror(element->landmark(), "%p{element}: %s %d is not connected", element,
                     side_name(is_output), port);
    }
  }
}

int Wiring::root(int port) {
  while (_ports[port].parent != port) port = _ports[port].parent = _ports[_ports[port].parent].parent;
  return port;
}

bool Wiring::unite(int a, int b) {
  PortState &first = _ports[root(a)], &second = _ports[root(b)];
  if (first.processing == 'a') first.processing = second.processing;
  if (second.processing != 'a' && second.processing != first.processing) return false;
  second.parent = first.parent;
  return true;
}

void Wiring::resolve_processing(const Vector<Element*>& elements, const Graph& graph, ErrorHandler* errh) {
  for (const Element* element : elements) {
    Vector<int> agnostic[2];
    for (const bool is_output : {false, true}) {
      for (int port = 0; port < element->nports(is_output); ++port) {
        const int at = index(element->eindex(), is_output, port);
        _ports[at].parent = at;
        _ports[at].processing = port_processing(*element, is_output, port);
        if (_ports[at].processing == 'a') agnostic[is_output].push_back(port);
      }
    }
    for (const int input : agnostic[0])
      for (const int output : agnostic[1])
        if (packets_flow(*element, input, output))
          unite(index(element->eindex(), false, input), index(element->eindex(), true, output));
  }

  for (const Graph::Edge& edge : graph.edges) {
    const int output = index(edge.from, true, edge.from_port), input = index(edge.to, false, edge.to_port);
    if (unite(output, input)) continue;
    const char from = _ports[root(output)].processing, to = _ports[root(input)].processing;
    errh->lerror(
        edge.landmark,
        "%s output %d of %p{element} is connected to %s input %d of %p{element}; put %s between them",
        processing_name(from), edge.from_port, elements[edge.from], processing_name(to), edge.to_port,
        elements[edge.to], from == 'l' ? "an Unqueue" : "a Queue");
  }
}

void Wiring::activate(Element* element, bool is_output, ErrorHandler* errh) {
  for (int port = 0; port < element->nports(is_output); ++port) {
    // What is still agnostic pushes.
    const char processing = _ports[root(index(element->eindex(), is_output, port))].processing;
    if ((processing == 'l') == is_output) continue;
    const Vector<Router::Endpoint>& others = peers(element, is_output, port);
    if (others.size() > 1)
      errh->lerror(element->landmark(), "%p{element}: %s %s %d is connected more than once, to %s and %s",
                   element, processing_name(processing), side_name(is_output), port,
                   others[0].element->name().c_str(), others[1].element->name().c_str());
    element->_ports[is_output][port]._element = others[0].element;
    element->_ports[is_output][port]._port = others[0].port;
  }
}

}  // namespace flowkeel::driver
