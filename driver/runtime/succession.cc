#include "driver/runtime/succession.hh"

#include <click/confparse.hh>

#include "driver/runtime/files.hh"
#include "driver/runtime/registry.hh"

namespace flowkeel::driver {
namespace {

/// Keeps a copy of what goes to standard error.
class Transcript final : public ErrorHandler {
 public:
  String text;

 private:
  void deliver(Level level, const String& landmark, const String& message) override {
    default_handler()->report(level, landmark, message);
    text += landmark + ": warning: " + message + "\n";
  }
};

/// The `flatconfig` of a running router has these elements already, and may be swapped in again.
void add_driver_element(Graph& graph, const String& name, const char* class_name, const String& configuration,
                        const char* flag) {
  const String full_name = "click_driver@@" + name;
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(),
                   [&](const auto& node) { return node.name == full_name; }))
    graph.nodes.push_back({full_name, class_name, configuration, flag});
}

}  // namespace

Succession::Succession(Master& master, const Options& options, Graph first)
    : _master(master), _options(options) {
  _current = make_router(std::move(first));
}

std::unique_ptr<Router> Succession::make_router(Graph graph) {
  int count = 0;
  const auto add_socket = [&](const char* flag, const String& configuration) {
    add_driver_element(graph, "ControlSocket" + String(count++), "ControlSocket", configuration, flag);
  };
  for (const String& port : _options.tcp_ports)
    add_socket("-p", "TCP, " + cp_quote(port) + ", LOCALHOST true");
  for (const String& path : _options.unix_sockets) add_socket("-u", "UNIX, " + cp_quote(path));
  if (_current) add_driver_element(graph, "HotSwap", "HotSwap", "", "hotconfig");

  auto router = std::make_unique<Router>(&_master, std::move(graph), _current.get());
  if (_options.allow_hotswap) add_handlers(router->root_element());
  return router;
}

void Succession::add_handlers(Element* root) {
  const auto hotconfig = [](const String& text, Element*, void* self, ErrorHandler* errh) {
    return static_cast<Succession*>(self)->begin_swap(text, errh);
  };
  const auto hotcheck = [](const String& text, Element*, void* self, ErrorHandler* errh) {
    return static_cast<Succession*>(self)->prepare(text, errh) ? 0 : ErrorHandler::error_result;
  };
  root->add_write_handler("hotconfig", hotconfig, this, Handler::f_raw);
  root->add_write_handler("hotcheck", hotcheck, this, Handler::f_raw);
  root->add_data_handlers("hotswap_warnings", Handler::f_read, &_warnings);
}

std::unique_ptr<Router> Succession::prepare(const String& text, ErrorHandler* errh) {
  if (_next || _preparing || !_current->initialized()) {
    errh->error("cannot hot-swap while another graph is being installed");
    return nullptr;
  }
  std::unique_ptr<Router> router;
  _preparing = preparing_swap = true;
  try {
    if (auto graph = read_graph({"config", text}, _options.definitions, Registry::instance(), errh))
      router = make_router(std::move(*graph));
    if (router && (router->configure(errh) < 0 || router->initialize(errh) < 0)) router.reset();
  } catch (const std::exception& error) {
    errh->error("the new graph failed: %s", error.what());
    router.reset();
  }
  _preparing = preparing_swap = false;
  return router;
}

int Succession::begin_swap(const String& text, ErrorHandler* errh) {
  std::unique_ptr<Router> router = prepare(text, errh);
  if (!router) return ErrorHandler::error_result;
  _next = std::move(router);
  // The threads finish their round first, and it must not include the new graph.
  for (int id = 0; id < _master.nthreads(); ++id)
    _next_work.push_back(_master.thread(id)->suspend(_next.get()));
  _master.recall();
  return 0;
}

void Succession::swap() {
  for (int id = 0; id < _master.nthreads(); ++id) {
    _master.thread(id)->suspend(_current.get());
    _master.thread(id)->resume(_next_work[id]);
  }
  _next_work.clear();
  Transcript transcript;
  _next->take_state(&transcript);
  _warnings = transcript.text;
  _current = std::move(_next);
}

}  // namespace flowkeel::driver
