// Gives elements their ports, decides which connections push and which pull, and checks both.
#pragma once
#include <click/router.hh>

#include "driver/language/graph.hh"

namespace flowkeel::driver {

class Wiring {
 public:
  /// False after reporting every fault found at the first step that has any.
  bool connect(const Vector<Element*>& elements, const Graph& graph, ErrorHandler* errh);

  const Vector<Router::Endpoint>& peers(const Element* element, bool is_output, int port) const {
    return _ports[index(element->eindex(), is_output, port)].peers;
  }

 private:
  /// Ports that must agree on push or pull form a set, by union-find. Its root holds the decision.
  struct PortState {
    Vector<Router::Endpoint> peers;
    int parent = 0;
    char processing = 'a';
  };

  int index(int element, bool is_output, int port) const {
    return _first_port[2 * element + is_output] + port;
  }
  int root(int port);
  bool unite(int a, int b);

  void count_ports(const Vector<Element*>& elements, const Graph& graph, ErrorHandler* errh);
  void list_peers(const Vector<Element*>& elements, const Graph& graph, ErrorHandler* errh);
  void resolve_processing(const Vector<Element*>& elements, const Graph& graph, ErrorHandler* errh);
  void activate(Element* element, bool is_output, ErrorHandler* errh);

  Vector<int> _first_port;
  Vector<PortState> _ports;
};

}  // namespace flowkeel::driver
