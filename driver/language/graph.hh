// Reads the Click language into a flat graph.
#pragma once
#include <click/error.hh>
#include <click/vector.hh>

#include <optional>

namespace flowkeel::driver {

/// Primitive elements and their connections: compounds are expanded and variables replaced.
struct Graph {
  struct Node {
    String name, class_name, configuration, landmark;
  };
  struct Edge {
    int from, from_port, to, to_port;
    String landmark;
  };

  String source;
  Vector<String> packages;
  Vector<Node> nodes;
  Vector<Edge> edges;

  /// As a file that reads back to the same graph; with `landmarks`, to the same files and lines too.
  String unparse(bool landmarks = false) const;
};

/// Past these, a graph is refused. All but the first two count what compounds and variables expand to.
namespace limits {
constexpr int source_bytes = 16 << 20;
constexpr int nesting = 64;
constexpr int elements = 100'000;
constexpr int connections = 1'000'000;
constexpr int expanded_bytes = 64 << 20;
constexpr int port = 4095;
}  // namespace limits

struct Source {
  String file_name, text;
};

struct Definition {
  String name, value;
};

/// All that the language needs from outside. A function that fails says why through `errh`.
class Catalog {
 public:
  virtual ~Catalog() = default;
  virtual bool has_class(const String& name) = 0;
  virtual Vector<String> class_names() = 0;
  /// `from` is the file with the `require`.
  virtual bool load_package(const String& name, const String& from, ErrorHandler* errh) = 0;
  /// One library always comes back under one file name.
  virtual std::optional<Source> read_library(const String& name, const String& from, ErrorHandler* errh) = 0;
  /// That name, for the graph's own file.
  virtual String library_name(const String& path) { return path; }
};

/// `overrides` take the place of the file's own `define`s. Every error carries its file and line.
std::optional<Graph> read_graph(const Source& source, const Vector<Definition>& overrides, Catalog& catalog,
                                ErrorHandler* errh);

}  // namespace flowkeel::driver
