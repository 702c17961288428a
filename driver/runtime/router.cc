#include <click/confparse.hh>
#include <click/router.hh>

#include <algorithm>
#include <map>

#include "driver/runtime/builtin_handlers.hh"
#include "driver/runtime/registry.hh"
#include "driver/runtime/router_thread.hh"
#include "driver/runtime/wiring.hh"

using namespace flowkeel::driver;

namespace {

class RootElement final : public Element {
  const char* class_name() const override { return "Router"; }
};

/// Runs one of an element's steps, with its name and line on every message.
template <typename Step>
bool run_step(const Element* element, const char* name, ErrorHandler* errh, Step step) {
  PrefixErrorHandler own(errh, element->declaration() + ": ", element->landmark());
  if (step(&own) >= 0) return true;
  if (!own.nerrors()) own.error("%s() failed and gave no reason", name);
  return false;
}

}  // namespace

struct Router::Private {
  Private(Router* router, Graph graph)
      : graph(std::move(graph)),
        stop_task(
            [](Task*, void* owner) {
              static_cast<Router*>(owner)->serve_stop_requests();
              return true;
            },
            router) {}

  Graph graph;
  Wiring wiring;
  std::map<String, Element*> by_name;
  std::map<String, void*> attachments;
  Vector<Element*> configure_order;
  Vector<Element::CleanupStage> stages;  // by element index

  Task stop_task;
  std::atomic<int> stop_requests = 0;
  Vector<std::pair<Element*, StopHook>> stop_hooks;
};

Router::Router(Master* master, Graph graph, Router* hotswap_router)
    : _master(master),
      _hotswap_router(hotswap_router),
      _root(new RootElement),
      _private(new Private(this, std::move(graph))) {
  _root->_router = this;
  add_global_handlers(_root);
  _private->stop_task.initialize(_root, false);
  for (const Graph::Node& node : _private->graph.nodes) {
    Element* element = Registry::instance().create(node.class_name);
    element->_router = this;
    element->_eindex = _elements.size();
    element->_name = node.name;
    element->_landmark = node.landmark;
    element->_configuration = node.configuration;
    _elements.push_back(element);
    _private->by_name[node.name] = element;
  }
  _private->stages.assign(nelements(), Element::CLEANUP_BEFORE_CONFIGURE);
  _private->configure_order = _elements;
  std::stable_sort(
      _private->configure_order.begin(), _private->configure_order.end(),
      [](const Element* a, const Element* b) { return a->configure_phase() < b->configure_phase(); });
}

Router::~Router() {
  const Vector<Element*>& order = _private->configure_order;
  for (auto element = order.rbegin(); element != order.rend(); ++element)
    (*element)->cleanup(_initialized ? Element::CLEANUP_ROUTER_INITIALIZED
                                     : _private->stages[(*element)->eindex()]);
  for (int id = 0; id < _master->nthreads(); ++id) _master->thread(id)->selector().extract(this);
  for (auto element = order.rbegin(); element != order.rend(); ++element) delete *element;
  delete _private;
  delete _root;
}

int Router::configure(ErrorHandler* errh) {
  if (!_private->wiring.connect(_elements, _private->graph, errh)) return ErrorHandler::error_result;
  bool all_configured = true;
  for (Element* element : _private->configure_order) {
    Vector<String> conf;
    cp_argvec(element->configuration(), conf);
    const bool configured = run_step(element, "configure", errh,
                                     [&](ErrorHandler* own) { return element->configure(conf, own); });
    _private->stages[element->eindex()] =
        configured ? Element::CLEANUP_CONFIGURED : Element::CLEANUP_CONFIGURE_FAILED;
    all_configured &= configured;
  }
  if (!all_configured) return ErrorHandler::error_result;
  for (Element* element : _elements) {
    add_element_handlers(element);
    element->add_handlers();
  }
  return 0;
}

int Router::initialize(ErrorHandler* errh) {
  for (Element* element : _private->configure_order) {
    const bool initialized =
        run_step(element, "initialize", errh, [&](ErrorHandler* own) { return element->initialize(own); });
    _private->stages[element->eindex()] =
        initialized ? Element::CLEANUP_INITIALIZED : Element::CLEANUP_INITIALIZE_FAILED;
    if (!initialized) return ErrorHandler::error_result;
  }
  _initialized = true;
  return 0;
}

void Router::take_state(ErrorHandler* errh) {
  for (Element* element : _private->configure_order)
    if (Element* old = element->hotswap_element())
      run_step(element, "take_state", errh, [&](ErrorHandler* own) {
        element->take_state(old, own);
        return 0;
      });
  _hotswap_router = nullptr;
}

const Graph& Router::graph() const { return _private->graph; }

const Vector<Router::Endpoint>& Router::peers(const Element* element, bool is_output, int port) const {
  return _private->wiring.peers(element, is_output, port);
}

Element* Router::find(const String& name, const Element* context, ErrorHandler* errh) const {
  String prefix = context ? context->name() : String();
  do {
    prefix = prefix.substring(0, prefix.substring(0, -1).find_right('/') + 1);
    if (const auto found = _private->by_name.find(prefix + name); found != _private->by_name.end())
      return found->second;
  } while (prefix);
  if (errh) errh->error("no element named '%s'", name.c_str());
  return nullptr;
}

const Handler* Router::handler(const Element* element, const String& name) {
  const auto find = [element](const String& wanted) -> const Handler* {
    for (const Handler* handler : element->_handlers)
      if (handler->name() == wanted) return handler;
    return nullptr;
  };
  if (const Handler* handler = find(name)) return handler;
  // An element's `*` handler is given the name of one that it lacks, and may add it.
  const Handler* maker = find("*");
  return maker && maker->call_write(name, const_cast<Element*>(element), nullptr) >= 0 ? find(name) : nullptr;
}

void* Router::attachment(const String& name) const {
  const auto found = _private->attachments.find(name);
  return found == _private->attachments.end() ? nullptr : found->second;
}

void*& Router::force_attachment(const String& name) { return _private->attachments[name]; }
void* Router::set_attachment(const String& name, void* value) {
  return std::exchange(force_attachment(name), value);
}

void Router::add_stop_hook(Element* element, StopHook hook) {
  _private->stop_hooks.emplace_back(element, hook);
}

void Router::please_stop_driver() {
  ++_private->stop_requests;
  _private->stop_task.reschedule();
}

void Router::serve_stop_requests() {
  const Master::Exclusive exclusive(_master);
  for (int requests = _private->stop_requests.exchange(0); requests > 0; --requests) {
    const auto& hooks = _private->stop_hooks;
    if (std::none_of(hooks.begin(), hooks.end(), [](const auto& hook) { return hook.second(hook.first); }))
      _master->stop();
  }
}
