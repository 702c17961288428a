// One graph's elements and the connections between them.
#pragma once
#include <click/element.hh>
#include <click/task.hh>
#include <click/timer.hh>

#include <memory>

namespace flowkeel::driver {
struct DefinedNames;
struct Graph;
}  // namespace flowkeel::driver

class Router {
 public:
  Router(const Router&) = delete;
  ~Router();

  Master* master() const { return _master; }
  int nelements() const { return _elements.size(); }
  Element* element(int index) const { return index >= 0 && index < nelements() ? _elements[index] : nullptr; }
  const Vector<Element*>& elements() const { return _elements; }
  /// Holds the global handlers.
  Element* root_element() const { return _root; }
  /// Tries the name in `context`'s compound, then in each compound around that.
  Element* find(const String& name, const Element* context = nullptr, ErrorHandler* errh = nullptr) const;
  static const Handler* handler(const Element* element, const String& name);
  bool initialized() const { return _initialized; }
  /// The running router that this one is to replace. Null once it has, or if there is none.
  Router* hotswap_router() const { return _hotswap_router; }

  /// Named pointers that elements share. The router does not own what they point to.
  void* attachment(const String& name) const;
  void*& force_attachment(const String& name);
  /// Returns the former value.
  void* set_attachment(const String& name, void* value);

  int home_thread_id(const Element* element) const { return element->_home_thread; }
  void set_home_thread_id(Element* element, int thread) { element->_home_thread = thread; }

  /// Stops the driver after this round of tasks, unless a DriverManager takes the request.
  void please_stop_driver();

  // Only in this driver.

  struct Endpoint {
    Element* element;
    int port;
  };
  /// Takes a stop request, or returns false to pass it on.
  using StopHook = bool (*)(Element* element);

  Router(Master* master, flowkeel::driver::Graph graph, Router* hotswap_router = nullptr);
  /// Checks ports, configures the elements and adds their handlers. Opens nothing.
  int configure(ErrorHandler* errh);
  int initialize(ErrorHandler* errh);
  /// Has each element take the state of its counterpart in hotswap_router(), which may then be deleted.
  void take_state(ErrorHandler* errh);
  const flowkeel::driver::Graph& graph() const;
  /// The ports connected to this one.
  const Vector<Endpoint>& peers(const Element* element, bool is_output, int port) const;
  static const Vector<Handler*>& handlers(const Element* element) { return element->_handlers; }
  void add_stop_hook(Element* element, StopHook hook);

 private:
  friend class NameInfo;
  struct Private;
  void serve_stop_requests();

  Master* _master;
  Router* _hotswap_router;
  Vector<Element*> _elements;
  Element* _root;
  Private* _private;
  std::shared_ptr<flowkeel::driver::DefinedNames> _defined_names;
  bool _initialized = false;
};
