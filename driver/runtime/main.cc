// flowkeel-click: reads a graph, runs it, and prints the handlers that were asked for.
#include <fnmatch.h>

#include <click/master.hh>
#include <csignal>

#include "driver/api/clock.hh"
#include "driver/dpdk/eal.hh"
#include "driver/runtime/options.hh"
#include "driver/runtime/registry.hh"
#include "driver/runtime/succession.hh"
#include "driver/runtime/threads.hh"

using namespace flowkeel::driver;

namespace {

/// While one exists, SIGINT and SIGTERM stop the router. A second Ctrl-C kills a router that is stuck.
class StopOnSignal {
 public:
  explicit StopOnSignal(Master& master) {
    _master = &master;
    handle([](int) { _master->stop(); });
  }
  StopOnSignal(const StopOnSignal&) = delete;
  ~StopOnSignal() { handle(SIG_IGN); }

 private:
  static void handle(sighandler_t handler) {
    struct sigaction action {};
    action.sa_handler = handler;
    // SIGTERM often comes twice, to the process and to its group.
    sigaction(SIGTERM, &action, nullptr);
    action.sa_flags = SA_RESETHAND;
    sigaction(SIGINT, &action, nullptr);
  }
  static inline Master* _master = nullptr;
};

std::optional<Graph> load_graph(const Options& options, ErrorHandler* errh) {
  for (const String& folders : options.search_paths) Registry::instance().add_search_path(folders);
  const auto source = options.expression ? Source{"config", *options.expression}
                                         : read_source(options.file.value_or("-"), errh);
  return source ? read_graph(*source, options.definitions, Registry::instance(), errh) : std::nullopt;
}

struct Reading {
  String label;
  Element* element;
  const Handler* handler;
};

/// What the -h flags name. They are looked for before the run too, so that a misspelling does not waste it.
std::optional<Vector<Reading>> find_readings(const Router& router, const Vector<String>& requests,
                                             ErrorHandler* errh) {
  Vector<Reading> readings;
  for (const String& request : requests) {
    const int dot = request.find_left('.');
    const String pattern = request.substring(0, std::max(dot, 0)), name = request.substring(dot + 1);
    Vector<Element*> elements;
    if (Element* exact = pattern ? router.find(pattern) : router.root_element()) {
      elements = {exact};
    } else {
      for (Element* element : router.elements())
        if (pattern == element->class_name() || fnmatch(pattern.c_str(), element->name().c_str(), 0) == 0)
          elements.push_back(element);
    }
    const int before = readings.size();
    for (Element* element : elements)
      if (const Handler* handler = Router::handler(element, name); handler && handler->readable())
        readings.push_back({pattern ? element->name() + "." + name : name, element, handler});
    if (readings.size() > before) continue;
    errh->error("-h %s: no such %s", request.c_str(), elements.empty() ? "element" : "read handler");
    return std::nullopt;
  }
  return readings;
}

bool print_readings(const Vector<Reading>& readings, ErrorHandler* errh) {
  const int before = errh->nerrors();
  for (const auto& [label, element, handler] : readings) {
    String text = handler->call_read(element, errh);
    if (text && text.back() != '\n' && !handler->raw()) text += '\n';
    if (readings.size() > 1) text = label + ":\n" + text + "\n";
    fwrite(text.data(), 1, text.length(), stdout);
  }
  return errh->nerrors() == before;
}

bool run_graph(const Options& options, Graph graph, int nthreads, ErrorHandler* errh) {
  Master master(nthreads);
  const StopOnSignal signals(master);
  Succession routers(master, options, std::move(graph));
  if (routers.current().configure(errh) < 0) return false;
  if (options.action == Options::check) return true;
  if (routers.current().initialize(errh) < 0) return false;
  if (!find_readings(routers.current(), options.handlers, errh)) return false;
  const bool has_work = routers.current().nelements() || options.allow_hotswap;
  if (options.action == Options::run && has_work &&
      !run_threads(
          master, [&] { routers.swap(); }, errh))
    return false;
  const auto readings = find_readings(routers.current(), options.handlers, errh);
  return readings && print_readings(*readings, errh);
}

bool run_driver(const Options& options, ErrorHandler* errh) {
  if (options.simulate_time) clock::simulate();
  std::optional<Graph> graph = load_graph(options, errh);
  if (!graph) return false;
  if (options.action == Options::flatten) return fputs(graph->unparse(true).c_str(), stdout) >= 0;

  int nthreads = std::max(options.threads, 1);
  if (options.eal_arguments && options.action != Options::check) {
    const int cores = start_dpdk(*options.eal_arguments, errh);
    if (cores < 0) return false;
    if (options.threads > cores) {
      errh->error("-j %d needs as many DPDK cores, but --dpdk gives %d; see its -l", options.threads, cores);
      return false;
    }
    if (!options.threads) nthreads = cores;
  }
  return run_graph(options, std::move(*graph), nthreads, errh);
}

}  // namespace

int main(int argc, char** argv) try {
  PrefixErrorHandler usage_errors(ErrorHandler::default_handler(), "flowkeel-click: ");
  const std::optional<Options> options = parse_options(argc, argv, &usage_errors);
  if (!options) return EXIT_FAILURE;
  if (options->action == Options::show_help) return fputs(usage, stdout) < 0;
  if (options->action == Options::show_version) return puts("flowkeel-click " FLOWKEEL_VERSION) < 0;

  signal(SIGPIPE, SIG_IGN);
  const bool succeeded = run_driver(*options, ErrorHandler::default_handler());
  Registry::instance().clean_up_packages();
  stop_dpdk();
  return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  fprintf(stderr, "flowkeel-click: %s\n", error.what());
  return EXIT_FAILURE;
}
