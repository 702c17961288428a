// The part of NodeElement that reads its arguments and sets up.
#include "elements/chain/habits.hh"
#include "elements/chain/nodeelement.hh"
#include "elements/common/arguments.hh"

#include <click/confparse.hh>
#include <click/error.hh>
#include <click/router.hh>

#include <flowkeel/net/sharding.hh>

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

}  // namespace

std::vector<Element*> NodeElement::elements_of(const Claim& claim) const {
  std::vector<Element*> found;
  for (int i = 0; i < router()->nelements(); i++) {
    if (claim.covers(view(router()->element(i)->name()))) found.push_back(router()->element(i));
  }
  return found;
}

int NodeElement::claim_functions(const String& names, ErrorHandler* errh) {
  Vector<String> words;
  cp_spacevec(names, words);
  if (static_cast<size_t>(words.size()) > chain::kMostFunctions)
    return errh->error("FUNCTIONS: at most 16 are allowed");
  if (check_wiring(words.size(), errh) < 0) return -1;
  auto pause = [this](const std::function<void()>& action) {
    AllShards paused(*this);
    action();
  };
  for (const String& word : words) {
    std::string function = word.c_str();
    const Claim& claim = _claims.emplace_back(router(), function, _sharding, pause);
    if (claim.contested())
      return errh->error("FUNCTIONS: '%s' is listed twice, or is part of another function", word.c_str());
    // A misspelt name would leave that function's state unprotected.
    if (elements_of(claim).empty()) {
      return errh->error("FUNCTIONS: no element or compound is called '%s'", word.c_str());
    }
    _settings.functions.push_back(function);
  }
  return 0;
}

int NodeElement::configure_node(Args& args, bool needs_functions, ErrorHandler* errh) {
  String chain_name;
  String node_name;
  String functions;
  String key_path;
  String services;
  EtherAddress ether;
  IPAddress address;
  unsigned detect_ms = _settings.tuning.detect / 1000;
  args.read_m("CHAIN", StringArg(), chain_name).read_m("NODE", StringArg(), node_name);
  needs_functions ? args.read_m("FUNCTIONS", AnyArg(), functions)
                  : args.read("FUNCTIONS", AnyArg(), functions);
  if (args.read_m("ETHER", ether)
          .read_m("IP", address)
          .read("INSIDE", ElementCastArg("VirtualGateway"), _gateways[0])
          .read("OUTSIDE", ElementCastArg("VirtualGateway"), _gateways[1])
          .read("PORT", BoundedIntArg(1, 65535), _settings.fabric.port)
          .read("MTU", BoundedIntArg(576, 65535), _settings.fabric.mtu)
          .read("DETECT", BoundedIntArg(2, 60'000), detect_ms)
          .read("SHARDS", BoundedIntArg(1U, kMostShards), _settings.shards)
          .read("SERVICE_PORTS", AnyArg(), services)
          .read("EVENTS", FilenameArg(), _events_path)
          .read("KEY_FILE", FilenameArg(), key_path)
          .complete() < 0) {
    return -1;
  }
  if (view(_events_path).size() > EventSocket::kLongestPath) {
    return errh->error("EVENTS: a Unix socket's path may have at most 107 bytes");
  }
  _sharding = Sharding(_settings.shards);
  if (std::string word = _sharding.add_services(view(services)); !word.empty()) {
    return errh->error("SERVICE_PORTS: expected a port or a range within 1-65535, not '%s'", word.c_str());
  }
  if (claim_functions(functions, errh) < 0) return -1;
  if (!key_path.empty() && read_key(key_path, _settings.fabric, errh) < 0) return -1;
  _settings.name = view(node_name);
  _settings.fabric.chain = view(chain_name);
  _settings.fabric.address = {to_mac(ether), to_ipv4(address)};
  _settings.tuning.detect = detect_ms * chain::Micros{1000};
  try {
    _settings.fabric.incarnation = random_seed();
    std::vector<chain::Host*> hosts(_settings.shards);
    for (size_t i = 0; i < hosts.size(); i++) hosts[i] = &_runners.emplace_back(*this, i);
    make_node(_settings, hosts);
    return 0;
  } catch (const std::exception& error) {
    return errh->error("%s", error.what());
  }
}

int NodeElement::join_gateways(ErrorHandler* errh) {
  if (_gateways[0] != nullptr && _gateways[0] == _gateways[1])
    return errh->error("INSIDE and OUTSIDE must differ");
  for (size_t side = 0; side < _gateways.size(); side++) {
    if (_gateways[side] == nullptr) continue;
    _gateways[side]->may_speak = [this, side] { return lease_clock() < _speaks_until[side]; };
    _gateways[side]->join(chain::Side(side) == chain::Side::kOutside, _gateways[1 - side]);
  }
  return 0;
}

int NodeElement::initialize(ErrorHandler* errh) {
  if (!_events_path.empty() && !_events.open(view(_events_path)))
    return errh->error("EVENTS: %s", strerror(errno));
  for (ShardRunner& runner : _runners) runner.start();
  if (take_up_state(errh) < 0) return -1;
  for (const Claim& claim : _claims) {
    for (const Element* element : elements_of(claim)) {
      if (claim.is_declared(view(element->name())) || keeps_only_soft_state(element)) continue;
      _undeclared.push_back({std::string(view(element->name())), element->class_name()});
    }
  }
  _threads = threaded();
  _timer.initialize(this);
  _task.initialize(this, false);
  return join_gateways(errh);
}

void NodeElement::cleanup(CleanupStage) {
  for (ShardRunner& runner : _runners) runner.drop_queue();
  _claims.clear();
}

}  // namespace flowkeel
