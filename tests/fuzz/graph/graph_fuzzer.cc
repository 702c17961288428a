// Feeds the parser arbitrary text: `make fuzz-graph`. It must give a graph or an error, and nothing else.
#include <click/confparse.hh>

#include "driver/language/graph.hh"

using namespace flowkeel::driver;

namespace {

/// Has the classes A, B and Idle. The text after a form feed is the library `x`.
class FuzzCatalog final : public Catalog {
 public:
  explicit FuzzCatalog(String library) : _library(std::move(library)) {}
  bool has_class(const String& name) override { return name == "A" || name == "B" || name == "Idle"; }
  Vector<String> class_names() override { return {"A", "B", "Idle"}; }
  bool load_package(const String&, const String&, ErrorHandler*) override { return true; }
  std::optional<Source> read_library(const String& name, const String&, ErrorHandler* errh) override {
    if (name == "x") return Source{name, _library};
    errh->error("no such library");
    return std::nullopt;
  }

 private:
  String _library;
};

void require(bool holds, const char* property) {
  if (holds) return;
  printf("broken: %s\n", property);
  fflush(stdout);
  abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const String text(data, static_cast<int>(size));
  require(cp_unquote(cp_quote(text)) == text, "quoting can be undone");

  const int split = text.find_left('\f');
  FuzzCatalog catalog(split < 0 ? String() : text.substring(split));
  SilentErrorHandler errh;
  const auto graph =
      read_graph({"fuzz", split < 0 ? text : text.substring(0, split)}, {{"v", "1 2"}}, catalog, &errh);
  require(graph.has_value() == (errh.nerrors() == 0), "a graph or else an error");
  if (!graph) return 0;

  for (const Graph::Edge& edge : graph->edges)
    require(std::min(edge.from, edge.to) >= 0 && std::max(edge.from, edge.to) < graph->nodes.size(),
            "connections join elements");
  // A variable can put any text into a configuration, such as half a pair of brackets.
  const String flat = graph->unparse();
  if (text.find_left('$') >= 0 || flat.length() > 1 << 16) return 0;
  const auto again = read_graph({"flat", flat}, {}, catalog, &errh);
  require(again && again->nodes.size() == graph->nodes.size() && again->edges.size() == graph->edges.size(),
          "the flat form reads back");
  return 0;
}
