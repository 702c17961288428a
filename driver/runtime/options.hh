// The command line of flowkeel-click.
#pragma once
#include "driver/language/graph.hh"

namespace flowkeel::driver {

struct Options {
  enum Action { run, flatten, check, initialize_only, show_help, show_version };

  Action action = run;
  std::optional<String> file, expression;
  Vector<Definition> definitions;
  int threads = 0;  // 0 if not given
  Vector<String> tcp_ports, unix_sockets, handlers, search_paths;
  bool simulate_time = false, allow_hotswap = false;
  std::optional<Vector<String>> eal_arguments;
};

extern const char usage[];
std::optional<Options> parse_options(int argc, char** argv, ErrorHandler* errh);

}  // namespace flowkeel::driver
