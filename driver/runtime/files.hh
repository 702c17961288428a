// Opens a graph's files without harm to a graph that is running.
#pragma once
#include <click/element.hh>

#include "driver/runtime/file_descriptor.hh"

namespace flowkeel::driver {

/// Set while this thread prepares a graph beside the running one.
inline thread_local bool preparing_swap = false;

/// Like open(2), except that a pipe with no peer fails with ENXIO while `preparing_swap`.
FileDescriptor open_file(const String& path, int flags);
/// Why open_file() has just failed.
const char* open_failure();

/// A base of the elements that write a file. They reserve it in initialize(), and in a hot-swap leave its
/// contents alone until take_state(), because the new graph may yet fail.
class FileWriter {
 public:
  virtual ~FileWriter() = default;

 protected:
  /// False, with errno set, if `path` cannot be written.
  bool reserve_file(const String& path);
  /// Whether `path` leads to the reserved file, however it is spelt.
  bool writes(const String& path) const;
  /// Empties the file, once the running graph has closed it. The caller owns the descriptor, which is -1 on
  /// failure.
  int start_file(const Element* self);
  void inherit_file(FileWriter& old) { std::swap(_reserved, old._reserved); }
  void release_file() { _reserved = FileDescriptor(); }
  /// For hotswap_element(), so that take_state() is called even with no predecessor.
  static Element* or_running_root(Element* predecessor, const Element* self);

 private:
  FileDescriptor _reserved;
};

}  // namespace flowkeel::driver
