#include "elements/firewall/firewall.hh"

#include <click/confparse.hh>

#include <flowkeel/firewall/frames.hh>
#include <flowkeel/policy/reader.hh>

namespace flowkeel {
namespace {

const auto describe_connection = [](const auto& connection, flows::Row& row) {
  const firewall::Course& course = connection.course;
  row.set_key(connection.flow);
  row.vlans = {static_cast<uint16_t>(connection.vlans() & 0xfff),
               static_cast<uint16_t>(connection.vlans() >> 12)};
  bool closed = row.protocol == ip::kTcp && course.tcp.closed();
  row.state = course.alive(row.protocol) ? "established" : closed ? "closed" : "opening";
};

}  // namespace

int Firewall::configure(Vector<String>& conf, ErrorHandler* errh) {
  FirewallRecipe recipe;
  if (recipe.read(conf, this, errh) < 0) return -1;
  _capacity = recipe.capacity;
  _capacity6 = recipe.capacity6;
  _ethernet = recipe.ethernet;
  _reassembles = true;
  size_t shards = open_state(true);
  if (std::string fault = install(recipe, shards); !fault.empty()) return errh->error("%s", fault.c_str());
  for (size_t shard = 0; shard < shards; shard++) {
    auto clock = [] { return Timestamp::recent_steady().nsecval(); };
    auto& core = *_cores.emplace_back(std::make_unique<firewall::ConnectionFilter>(_current, shard, clock));
    _state.declare("connections", core.connections, shard);
    if (_capacity6 != 0) _state.declare("connections6", core.connections6, shard);
    offer_flows(shard, core.connections, describe_connection);
    offer_flows(shard, core.connections6, describe_connection);
  }
  if (!recipe.shared) return 0;
  if (shards > 1) return errh->error("SHARED needs a chain with one shard");
  _state.declare("shared", _shared.emplace(_cores[0]->connections, _current));
  if (_capacity6 != 0) _state.declare("shared6", _shared6.emplace(_cores[0]->connections6, _current));
  return 0;
}

bool Firewall::allocate(size_t part, uint32_t capacity) {
  uint32_t capacity6 = (_capacity6 + _cores.size() - 1) / _cores.size();
  return _cores[part]->connections.allocate(capacity) &&
         (capacity6 == 0 || _cores[part]->connections6.allocate(capacity6)) &&
         (!_shared || _shared->allocate()) && (!_shared6 || _shared6->allocate());
}

std::optional<uint64_t> Firewall::knowledge_of(int port, Bytes packet, Drop drop) const {
  if (is_ipv6(packet)) return _shared6 ? _shared6->knowledge_of(Direction(port), packet, drop) : std::nullopt;
  return _shared ? _shared->knowledge_of(Direction(port), packet, drop) : std::nullopt;
}

void Firewall::receive(int port, Packet* first) {
  if (!_ethernet) [[likely]]
    return FunctionElement::receive(port, first);
  PacketList datagrams, arp;
  while (first != nullptr) {
    Packet* packet = std::exchange(first, first->next());
    firewall::Frame frame({packet->data(), packet->length()});
    if (frame.drop != Drop::kNone) {
      Turn turn(*this);
      count_drop(frame.drop);
      packet->kill();
    } else if (frame.is_arp) {
      arp.append(packet);
    } else {
      packet->set_network_header(packet->data() + frame.size, frame.ip_header_size);
      datagrams.append(packet);
    }
  }
  send(port, arp);
  if (datagrams.count == 0) return;
  datagrams.last->set_next(nullptr);
  FunctionElement::receive(port, datagrams.first);
}

void Firewall::process(size_t part, int port, std::span<Work> batch) {
  firewall::ConnectionFilter& core = *_cores[part];
  std::array<firewall::Vlans, kBatch> vlans;
  for (size_t i = 0; _ethernet && i < batch.size(); i++) {
    const Packet* packet = packet_of(batch[i]);
    vlans[i] = firewall::Frame({packet->data(), packet->length()}).vlans;
  }
  core.process(Direction(port), batch, _ethernet ? vlans.data() : nullptr);
  for (const auto& [cause, datagram] : core.answers) {
    Work& work = batch[cause];
    std::vector<uint8_t> link;
    if (_ethernet) link = firewall::Frame::reply_to({packet_of(work)->data(), work.ip});
    send_back(port, work, datagram, link);
  }
}

std::string Firewall::install(const FirewallRecipe& recipe, size_t shards) {
  try {
    _current.install(recipe.make(shards, _current.regime().get()));
    return {};
  } catch (const policy::Error& error) {
    return error.what();
  } catch (const std::bad_alloc&) {
    return "not enough memory for the rules";
  }
}

int Firewall::reload(const String& text, ErrorHandler* errh) {
  constexpr uint32_t kFewSteps = 4096;  // whose counters are quickly carried over
  if (reload_status() == "pending") return errh->error("the last reload is still pending");
  Vector<String> conf;
  cp_argvec(text, conf);
  FirewallRecipe recipe;
  if (recipe.read(conf, this, errh) < 0) return -1;
  for (auto [keyword, same] : {std::pair{"CAPACITY", recipe.capacity == _capacity},
                               {"CAPACITY6", recipe.capacity6 == _capacity6},
                               {"SHARED", recipe.shared == _shared.has_value()},
                               {"ETHERNET", recipe.ethernet == _ethernet}}) {
    if (!same) return errh->error("%s cannot be changed by a reload", keyword);
  }
  if (recipe.is_small() && _current.regime()->program.steps() <= kFewSteps) {
    if (std::string fault = install(recipe, _cores.size()); !fault.empty())
      return errh->error("%s", fault.c_str());
    _reload = {};
    return 0;
  }
  try {
    _reload = in_background([this, recipe = std::move(recipe)] { return install(recipe, _cores.size()); });
  } catch (const std::system_error& error) {
    return errh->error("cannot start a thread to load the rules: %s", error.what());
  }
  return 0;
}

std::string Firewall::reload_status() const { return status_of(_reload); }

std::string Firewall::connections() const {
  std::string text;
  auto add = [&](const auto& connection) {
    text += to_string(connection.flow);
    if (firewall::Vlans vlans = connection.vlans()) {
      text +=
          " vlan " + std::to_string(vlans & 0xfff) + (vlans > 0xfff ? "." + std::to_string(vlans >> 12) : "");
    }
    text += "\n";
  };
  for (const auto& core : _cores) {
    core->connections.for_each(add);
    core->connections6.for_each(add);
  }
  return text;
}

int Firewall::read_counters(int, String& text, Element* element, const Handler*, ErrorHandler* errh) {
  uint32_t first = 1;
  if (Args(element, errh).push_back_words(text).read_p("FIRST", first).complete() < 0) return -1;
  std::string json = static_cast<Firewall*>(element)->_current.regime()->counters(first);
  text = String(json.data(), json.size());
  return 0;
}

void Firewall::add_handlers() {
  FunctionElement::add_handlers();
  add_reader<Firewall, &Firewall::count>("count");
  add_reader<Firewall, &Firewall::memory>("memory");
  add_reader<Firewall, &Firewall::evictions>("evictions");
  add_reader<Firewall, &Firewall::connections>("connections");
  add_reader<Firewall, &Firewall::policy>("policy");
  add_reader<Firewall, &Firewall::reload_status>("reload_status");
  set_handler("counters", Handler::f_read | Handler::f_read_param, read_counters);
  add_write_handler(
      "reload",
      [](const String& text, Element* element, void*, ErrorHandler* errh) {
        return static_cast<Firewall*>(element)->reload(text, errh);
      },
      0);
}

EXPORT_ELEMENT(Firewall)

}  // namespace flowkeel
