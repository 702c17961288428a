#include "driver/runtime/registry.hh"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <climits>
#include <map>

#include "driver/runtime/file_descriptor.hh"
#include "driver/runtime/files.hh"

namespace flowkeel::driver {
namespace {

struct Exported {
  ElementFactory factory;
  void (*prepare)();
};

Vector<Exported>& unnamed_classes() {
  static Vector<Exported> classes;
  return classes;
}

/// Only an instance can tell its class's name, and making one during static initialisation is unsafe.
/// So classes are named here, on first use. A package's class replaces an earlier one of that name.
std::map<String, ElementFactory>& named_classes() {
  static std::map<String, ElementFactory> classes;
  for (const Exported& exported : std::exchange(unnamed_classes(), {})) {
    exported.prepare();
    const Element* sample = exported.factory();
    classes[sample->class_name()] = exported.factory;
    delete sample;
  }
  return classes;
}

bool is_file(const String& path) {
  struct stat status;
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

}  // namespace

bool export_element(ElementFactory factory, void (*prepare)()) {
  unnamed_classes().push_back({factory, prepare});
  return true;
}

Registry& Registry::instance() {
  static Registry registry;
  return registry;
}

Element* Registry::create(const String& class_name) { return named_classes().at(class_name)(); }
bool Registry::has_class(const String& name) { return named_classes().contains(name); }

Vector<String> Registry::class_names() {
  Vector<String> names;
  for (const auto& entry : named_classes()) names.push_back(entry.first);
  return names;
}

void Registry::add_search_path(const String& folders) { _search_path += folders + ":"; }

String Registry::find_file(const String& name, const String& from, const char* subfolder,
                           ErrorHandler* errh) const {
  Vector<String> candidates{name};
  if (!name.starts_with("/")) {
    candidates = {from.substring(0, from.find_right('/') + 1) + name};
    for (String rest = _search_path + String(getenv("CLICKPATH")) + ":"; rest;) {
      const String folder = rest.substring(0, rest.find_left(':'));
      rest = rest.substring(folder.length() + 1);
      if (folder)
        candidates.insert(candidates.end(), {folder + "/" + name, folder + "/" + subfolder + "/" + name});
    }
  }
  for (const String& candidate : candidates)
    if (char path[PATH_MAX]; is_file(candidate) && realpath(candidate.c_str(), path)) return path;
  errh->error("cannot find '%s'%s", name.c_str(),
              name.starts_with("/") ? "" : " beside the graph or in CLICKPATH");
  return {};
}

bool Registry::load_package(const String& name, const String& from, ErrorHandler* errh) {
  // Graphs require this package so that they run on Click too. Here its elements are linked in.
  if (name == "flowkeel") return true;
  const bool has_suffix = name.view().ends_with(".uo") || name.view().ends_with(".so");
  const String path = find_file(has_suffix ? name : name + ".uo", from, "lib", errh);
  if (!path) return false;

  named_classes();
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!handle) {
    errh->error("cannot load package '%s', which must be compiled against this driver's headers: %s",
                name.c_str(), dlerror());
    return false;
  }
  for (const void* loaded : _package_handles)
    if (loaded == handle) return true;
  const auto init_module = reinterpret_cast<int (*)()>(dlsym(handle, "init_module"));
  // Without a definition in the package, the look-up finds the C library's system call of the same name.
  if (init_module && dlsym(RTLD_DEFAULT, "init_module") != reinterpret_cast<void*>(init_module) &&
      init_module() != 0) {
    errh->error("package '%s': init_module() failed", name.c_str());
    return false;
  }
  _package_names.push_back(name);
  _package_handles.push_back(handle);
  return true;
}

void Registry::clean_up_packages() {
  for (; !_package_handles.empty(); _package_handles.pop_back())
    if (void* cleanup = dlsym(_package_handles.back(), "cleanup_module"))
      reinterpret_cast<void (*)()>(cleanup)();
}

std::optional<Source> Registry::read_library(const String& name, const String& from, ErrorHandler* errh) {
  const String path = find_file(name, from, "conf", errh);
  return path ? read_source(path, errh) : std::nullopt;
}

String Registry::library_name(const String& path) {
  char resolved[PATH_MAX];
  return realpath(path.c_str(), resolved) ? String(resolved) : path;
}

std::optional<Source> read_source(const String& path, ErrorHandler* errh) {
  Source source{path == "-" ? "<stdin>" : path, {}};
  const FileDescriptor file = path == "-" ? FileDescriptor(dup(STDIN_FILENO)) : open_file(path, O_RDONLY);
  ssize_t count = file ? 1 : -1;
  // One chunk past the limit is enough for the lexer to refuse it.
  while (count > 0 && source.text.length() <= limits::source_bytes) {
    char chunk[1 << 16];
    count = read(file.get(), chunk, sizeof chunk);
    if (count > 0) source.text.append(chunk, static_cast<int>(count));
  }
  if (count >= 0) return source;
  errh->error("%s: %s", source.file_name.c_str(), open_failure());
  return std::nullopt;
}

}  // namespace flowkeel::driver
