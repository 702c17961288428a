#include "driver/runtime/options.hh"

#include <getopt.h>

#include <algorithm>
#include <click/args.hh>

#include "driver/api/characters.hh"

namespace flowkeel::driver {

const char usage[] = R"(Usage: flowkeel-click [OPTION]... [NAME=value]... [FILE]
Runs the Click graph in FILE, or on standard input.

  -f, --file FILE          Read the graph from FILE.
  -e, --expression GRAPH   Take the graph from the command line.
      NAME=value           Set $NAME, overriding a `define`.
  -j, --threads N          Run N threads.
  -p, --port PORT          Serve handlers on this TCP port of 127.0.0.1.
  -u, --unix-socket FILE   Serve handlers on a Unix socket.
  -h, --handler ELEMENT.H  Print a read handler after the run. ELEMENT may be a pattern or a class.
  -q, --quit               Initialize the graph but do not run it.
      --check              Parse and configure the graph. Opens no device or socket.
      --flatten            Print the graph with its libraries, compounds and variables expanded.
  -R, --allow-reconfigure  Let a write to the `hotconfig` handler replace the running graph.
      --simtime            Simulate time: skip to the next timer when idle.
  -C, --clickpath FOLDERS  Look here for packages and libraries, before $CLICKPATH.
      --dpdk EAL... --     Start DPDK with these arguments, and run a thread on each of its cores.
      --help               Print this text.
  -v, --version            Print the version.
)";

namespace {

constexpr int most_threads = 256;
enum LongOnly { check_option = 256, flatten_option, simtime_option, help_option };

constexpr option long_options[] = {
    {"file", required_argument, nullptr, 'f'},
    {"expression", required_argument, nullptr, 'e'},
    {"threads", required_argument, nullptr, 'j'},
    {"port", required_argument, nullptr, 'p'},
    {"unix-socket", required_argument, nullptr, 'u'},
    {"handler", required_argument, nullptr, 'h'},
    {"quit", no_argument, nullptr, 'q'},
    {"check", no_argument, nullptr, check_option},
    {"flatten", no_argument, nullptr, flatten_option},
    {"simtime", no_argument, nullptr, simtime_option},
    {"clickpath", required_argument, nullptr, 'C'},
    {"allow-reconfigure", no_argument, nullptr, 'R'},
    {"help", no_argument, nullptr, help_option},
    {"version", no_argument, nullptr, 'v'},
    {},
};

/// DPDK's arguments follow DPDK's rules, so they must be out of the way before getopt looks.
void take_eal_arguments(Vector<char*>& words, Options& options) {
  const auto is = [](const char* text) {
    return [text](const char* word) { return strcmp(word, text) == 0; };
  };
  const auto first = std::find_if(words.begin(), words.end(), is("--dpdk"));
  if (first == words.end()) return;
  const auto last = std::find_if(first, words.end(), is("--"));
  options.eal_arguments.emplace(first + 1, last);
  words.erase(first, last == words.end() ? last : last + 1);
}

void set_graph(Options& options, std::optional<String>& which, const String& value, ErrorHandler* errh) {
  if (options.file || options.expression) errh->error("more than one graph is given: '%.80s'", value.c_str());
  which = value;
}

void take_operand(Options& options, const String& word, ErrorHandler* errh) {
  const char* equals = std::find_if_not(word.begin(), word.end(), is_word_character);
  if (equals == word.begin() || *equals != '=') return set_graph(options, options.file, word, errh);
  const String name(word.begin(), equals);
  std::erase_if(options.definitions, [&](const Definition& earlier) { return earlier.name == name; });
  options.definitions.push_back({name, equals + 1});
}

void take_option(Options& options, int option, ErrorHandler* errh) {
  switch (option) {
    case 'f':
      return set_graph(options, options.file, optarg, errh);
    case 'e':
      return set_graph(options, options.expression, optarg, errh);
    case 'j':
      if (!BoundedIntArg(1, most_threads).parse(optarg, options.threads))
        errh->error("-j takes a number from 1 to %d, not '%s'", most_threads, optarg);
      return;
    case 'p':
      return options.tcp_ports.push_back(optarg);
    case 'u':
      return options.unix_sockets.push_back(optarg);
    case 'h':
      return options.handlers.push_back(optarg);
    case 'C':
      return options.search_paths.push_back(optarg);
    case 'R':
      options.allow_hotswap = true;
      return;
    case flatten_option:
      options.action = Options::flatten;
      return;
    case simtime_option:
      options.simulate_time = true;
      return;
    case 'q':
      if (options.action == Options::run) options.action = Options::initialize_only;
      return;
    case check_option:
      options.action = Options::check;
      return;
    default:
      options.action = option == 'v' ? Options::show_version : Options::show_help;
  }
}

}  // namespace

std::optional<Options> parse_options(int argc, char** argv, ErrorHandler* errh) {
  Options options;
  Vector<char*> words(argv, argv + argc);
  take_eal_arguments(words, options);
  for (int option; (option = getopt_long(words.size(), words.data(), "f:e:j:p:u:h:qC:Rv", long_options,
                                         nullptr)) != -1;) {
    if (option == '?') {
      errh->error("try --help");
      return std::nullopt;
    }  // getopt has named the fault
    take_option(options, option, errh);
  }
  for (int i = optind; i < words.size(); ++i) take_operand(options, words[i], errh);
  if (options.simulate_time && (options.threads > 1 || options.eal_arguments))
    errh->error("--simtime needs a single thread and no --dpdk");
  return errh->nerrors() ? std::nullopt : std::optional(options);
}

}  // namespace flowkeel::driver
