#include "driver/language/graph.hh"

#include <click/confparse.hh>
#include <click/straccum.hh>

#include "driver/language/syntax.hh"

namespace flowkeel::driver {

String Graph::unparse(bool landmarks) const {
  StringAccum text;
  const auto mark = [&](const String& landmark) {
    if (const int colon = landmark.find_right(':'); landmarks && colon >= 0)
      text << "# " << landmark.substring(colon + 1) << ' ' << cp_quote(landmark.substring(0, colon)) << '\n';
  };
  for (const String& package : packages) text << "require(package " << cp_quote(package) << ");\n";
  for (const Node& node : nodes) {
    mark(node.landmark);
    text << node.name << " :: " << node.class_name;
    if (const String configuration = cp_uncomment(node.configuration)) text << '(' << configuration << ')';
    text << ";\n";
  }
  for (const Edge& edge : edges) {
    mark(edge.landmark);
    text << nodes[edge.from].name << " [" << edge.from_port << "] -> [" << edge.to_port << "] "
         << nodes[edge.to].name << ";\n";
  }
  return text.take_string();
}

std::optional<Graph> read_graph(const Source& source, const Vector<Definition>& overrides, Catalog& catalog,
                                ErrorHandler* errh) {
  try {
    const std::unique_ptr<Program> program = parse(source, overrides, catalog, errh);
    Graph graph = flatten(*program);
    graph.source = std::move(program->text);
    return graph;
  } catch (const GraphError& error) {
    if (error.cause) errh->report(ErrorHandler::el_error, error.where.unparse(), error.cause);
    return std::nullopt;
  }
}

}  // namespace flowkeel::driver
