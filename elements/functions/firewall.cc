#include "elements/functions/firewall.hh"

namespace flowkeel {

int Firewall::configure(Vector<String>& conf, ErrorHandler* errh) {
  Rules rules;
  Timeouts timeouts;
  String path;
  Vector<String> lines;
  Args args(conf, this, errh);
  args.read_p("RULES", FilenameArg(), path).read_all("RULE", AnyArg(), lines);
  if (read_timeouts(read_capacity(args, "CAPACITY"), timeouts).complete() < 0) return -1;
  timeouts.tcp_closing = timeouts.tcp_opening;
  if (path.empty() && lines.empty())
    return errh->error("give RULES or RULE: with no rules, nothing would pass");

  for (const String& line : lines) {
    if (auto error = rules.parse(view(cp_unquote(line))))
      return errh->error("RULE '%s': %s", cp_unquote(line).c_str(), error->cause.c_str());
  }
  if (!path.empty()) {
    std::string text;
    if (std::string fault = read_file(path, Rules::kLargestFile, text); !fault.empty()) {
      return errh->error("cannot read the rule file %s: %s", path.c_str(), fault.c_str());
    }
    if (auto error = rules.parse(text)) {
      return errh->error("%s:%d: %s", path.c_str(), static_cast<int>(error->line), error->cause.c_str());
    }
  }
  _reassembles = true;
  make_cores(true, [&](ConnectionFilter& core, unsigned shard) {
    core.rules = rules;
    core.timeouts = timeouts;
    _state.declare("connections", core.connections, shard);
  });
  return 0;
}

std::string Firewall::connections() const {
  std::string text;
  for (const auto& core : _cores) {
    core->connections.for_each([&](const auto& connection) { text += to_string(connection.flow) + "\n"; });
  }
  return text;
}

void Firewall::add_handlers() {
  FunctionElement::add_handlers();
  add_reader<Firewall, &Firewall::count>("count");
  add_reader<Firewall, &Firewall::memory>("memory");
  add_reader<Firewall, &Firewall::connections>("connections");
}

EXPORT_ELEMENT(Firewall)

}  // namespace flowkeel
