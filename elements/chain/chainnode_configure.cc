// The part of ChainNode that reads its arguments and sets up.
#include "elements/chain/chainnode.hh"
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

std::vector<Element*> elements_of(const Router& router, const Claim& claim) {
  std::vector<Element*> found;
  for (int i = 0; i < router.nelements(); i++) {
    if (claim.covers(view(router.element(i)->name()))) found.push_back(router.element(i));
  }
  return found;
}

// Whether `element` can send packets outside a transaction, when nothing says which shard they are of.
bool sends_by_itself(const Element* element) {
  for (int port = 0; port < element->ninputs(); port++) {
    if (element->input_is_pull(port)) return true;
  }
  return element->ninputs() == 0 && element->noutputs() > 0;
}

}  // namespace

int ChainNode::read_functions(const String& names, chain::Settings& settings, ErrorHandler* errh) {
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
    const Claim& claim = _claims.emplace_back(router(), function, settings.shards);
    if (claim.contested())
      return errh->error("FUNCTIONS: '%s' is listed twice, or is part of another function", word.c_str());
    // A misspelt name would leave that function's state unprotected.
    if (elements_of(*router(), claim).empty()) {
      return errh->error("FUNCTIONS: no element or compound is called '%s'", word.c_str());
    }
    settings.functions.push_back(function);
  }
  return 0;
}

int ChainNode::configure(Vector<String>& conf, ErrorHandler* errh) {
  chain::Settings settings;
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
          .read("SHARDS", BoundedIntArg(1U, kMostShards), settings.shards)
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
    std::vector<chain::Host*> hosts(settings.shards);
    for (size_t i = 0; i < hosts.size(); i++) hosts[i] = &_runners.emplace_back(*this, i);
    _node.emplace(settings, hosts);
  } catch (const std::exception& error) {
    return errh->error("%s", error.what());
  }
  return 0;
}

int ChainNode::take_up_state(size_t function, ErrorHandler* errh) {
  const Claim& claim = _claims[function];
  std::vector<Element*> elements = elements_of(*router(), claim);
  auto sharded = std::ranges::find_if(
      elements, [](Element* one) { return one->cast("FlowkeelShardedFunction") != nullptr; });
  if (auto sender = std::ranges::find_if(elements, sends_by_itself);
      sharded != elements.end() && sender != elements.end()) {
    return errh->error(
        "with several shards, %s cannot be in one function with %s, which sends from a task or timer",
        (*sharded)->name().c_str(), (*sender)->name().c_str());
  }
  // Other people's elements may keep anything, and need not expect two threads at once.
  auto is_ours = [](Element* element) { return element->cast("FlowkeelFunction") != nullptr; };
  bool takes_turns = claim.has_shared_objects() || !std::ranges::all_of(elements, is_ours);
  Partition* shared = takes_turns ? &_node->shared_state(function) : nullptr;
  std::vector<Partition*> shards(_runners.size());
  for (size_t i = 0; i < shards.size(); i++) shards[i] = &_node->state(function, i);
  claim.take_up(shards, shared, _node->shared_mutex(function));
  return 0;
}

int ChainNode::join_gateways(ErrorHandler* errh) {
  if (_gateways[0] != nullptr && _gateways[0] == _gateways[1])
    return errh->error("INSIDE and OUTSIDE must differ");
  for (size_t side = 0; side < _gateways.size(); side++) {
    if (_gateways[side] == nullptr) continue;
    _gateways[side]->may_speak = [this, side] { return lease_clock() < _speaks_until[side]; };
    edge::Gateway& gateway = *_gateways[side]->gateway();
    gateway.passes_own = chain::Side(side) == chain::Side::kOutside;
    if (VirtualGateway* other = _gateways[1 - side]) gateway.onward_mtu = other->gateway()->settings().mtu;
  }
  return 0;
}

int ChainNode::initialize(ErrorHandler* errh) {
  if (!_events_path.empty() && !_events.open(view(_events_path)))
    return errh->error("EVENTS: %s", strerror(errno));
  for (size_t i = 0; i < _claims.size(); i++) {
    if (take_up_state(i, errh) < 0) return -1;
  }
  _threads = threaded();
  _timer.initialize(this);
  _task.initialize(this, false);
  for (ShardRunner& runner : _runners) runner.start();
  return join_gateways(errh);
}

// Held packets go back while their devices still exist.
void ChainNode::cleanup(CleanupStage) {
  if (_node) _node->drop_packets();
  for (ShardRunner& runner : _runners) runner.drop_queue();
  _claims.clear();
}

}  // namespace flowkeel
