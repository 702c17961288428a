// The part of ChainNode that reads its arguments.
#include "elements/chain/chainnode.hh"
#include "elements/common/arguments.hh"

#include <click/confparse.hh>
#include <click/error.hh>
#include <click/router.hh>

#include <flowkeel/state/declaration.hh>

namespace flowkeel {
namespace {

int read_key(const String& path, chain::Framing::Settings& fabric, ErrorHandler* errh) {
  std::string text;
  if (std::string fault = read_file(path, 256, text); !fault.empty()) {
    return errh->error("KEY_FILE: cannot read %s: %s", path.c_str(), fault.c_str());
  }
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  chain::FrameKey& key = fabric.key.emplace();
  for (size_t i = 0; i < key.size(); i++) {
    auto byte = text.size() == 2 * key.size() ? parse_number(text.substr(2 * i, 2), 255, 16) : std::nullopt;
    if (!byte) return errh->error("KEY_FILE: %s must hold 32 hexadecimal digits", path.c_str());
    key[i] = *byte;
  }
  return 0;
}

bool names_something(const Router& router, const std::string& function) {
  for (int i = 0; i < router.nelements(); i++) {
    std::string name = router.element(i)->name().c_str();
    if (name == function || name.starts_with(function + "/")) return true;
  }
  return false;
}

}  // namespace

int ChainNode::read_functions(const String& names, chain::Node::Settings& settings, ErrorHandler* errh) {
  Vector<String> words;
  cp_spacevec(names, words);
  if (static_cast<size_t>(words.size()) > chain::kMostFunctions)
    return errh->error("FUNCTIONS: at most 16 are allowed");
  if (int needed = kFirstFunctionPort + 2 * words.size(); ninputs() != needed) {
    return errh->error("FUNCTIONS: %d need %d inputs and outputs, but %d are wired", words.size(), needed,
                       ninputs());
  }
  for (const String& word : words) {
    std::string function = word.c_str();
    if (std::ranges::count(settings.functions, function) > 0) {
      return errh->error("FUNCTIONS: '%s' is listed twice", word.c_str());
    }
    // A misspelt name would leave that function's state unprotected.
    if (!names_something(*router(), function)) {
      return errh->error("FUNCTIONS: no element or compound is called '%s'", word.c_str());
    }
    settings.functions.push_back(function);
  }
  return 0;
}

int ChainNode::configure(Vector<String>& conf, ErrorHandler* errh) {
  chain::Node::Settings settings;
  String chain_name;
  String node_name;
  String functions;
  String key_path;
  EtherAddress ether;
  IPAddress address;
  unsigned detect_ms = settings.tuning.detect / 1000;
  if (Args(conf, this, errh)
          .read_m("CHAIN", StringArg(), chain_name)
          .read_m("NODE", StringArg(), node_name)
          .read_m("FUNCTIONS", AnyArg(), functions)
          .read_m("ETHER", ether)
          .read_m("IP", address)
          .read("INSIDE", ElementCastArg("VirtualGateway"), _gateways[0])
          .read("OUTSIDE", ElementCastArg("VirtualGateway"), _gateways[1])
          .read("PORT", BoundedIntArg(1, 65535), settings.fabric.port)
          .read("MTU", BoundedIntArg(576, 65535), settings.fabric.mtu)
          .read("DETECT", BoundedIntArg(2, 60'000), detect_ms)
          .read("EVENTS", FilenameArg(), _events_path)
          .read("KEY_FILE", FilenameArg(), key_path)
          .complete() < 0) {
    return -1;
  }
  if (view(_events_path).size() > EventSocket::kLongestPath) {
    return errh->error("EVENTS: a Unix socket's path may have at most 107 bytes");
  }
  if (read_functions(functions, settings, errh) < 0) return -1;
  if (!key_path.empty() && read_key(key_path, settings.fabric, errh) < 0) return -1;
  settings.name = view(node_name);
  settings.fabric.chain = view(chain_name);
  settings.fabric.address = {to_mac(ether), to_ipv4(address)};
  settings.tuning.detect = detect_ms * chain::Micros{1000};
  try {
    settings.fabric.incarnation = random_seed();
    _transaction = random_seed();
    _node.emplace(settings, static_cast<chain::Host&>(*this));
  } catch (const std::exception& error) {
    return errh->error("%s", error.what());
  }

  for (size_t i = 0; i < settings.functions.size(); i++) {
    if (!State::claim(router(), settings.functions[i], _node->state(i))) {
      return errh->error("FUNCTIONS: the state of '%s' already belongs to another function",
                         settings.functions[i].c_str());
    }
  }
  note_threads();
  return 0;
}

}  // namespace flowkeel
