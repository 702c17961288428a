// The element classes that are linked in or loaded from packages, and the files that a graph requires.
#pragma once
#include <click/element.hh>

#include "driver/language/graph.hh"

namespace flowkeel::driver {

class Registry final : public Catalog {
 public:
  static Registry& instance();

  /// The class must exist.
  Element* create(const String& class_name);
  bool has_class(const String& name) override;
  Vector<String> class_names() override;

  /// Looked in before $CLICKPATH. Colons separate the folders.
  void add_search_path(const String& folders);
  bool load_package(const String& name, const String& from, ErrorHandler* errh) override;
  std::optional<Source> read_library(const String& name, const String& from, ErrorHandler* errh) override;
  String library_name(const String& path) override;
  const Vector<String>& packages() const { return _package_names; }
  /// Calls each package's cleanup_module(). None of their elements may be left.
  void clean_up_packages();

 private:
  String find_file(const String& name, const String& from, const char* subfolder, ErrorHandler* errh) const;

  String _search_path;
  Vector<String> _package_names;
  Vector<void*> _package_handles;
};

/// Reads a graph file, or standard input for "-".
std::optional<Source> read_source(const String& path, ErrorHandler* errh);

}  // namespace flowkeel::driver
