#include "elements/functions/nat.hh"

#include <click/confparse.hh>

namespace flowkeel {

int NAT::configure(Vector<String>& conf, ErrorHandler* errh) {
  make_cores(true, [](nat::Nat&, unsigned) {});
  _arguments.behaviour.sharding = _state.sharding();
  if (_arguments.read(conf, this, errh) < 0) return -1;
  if (_arguments.shared && _cores.size() > 1) return errh->error("SHARED needs a chain with one shard");
  _capacity = _arguments.four.capacity;
  _rewrites = _sets_destination = _reassembles = true;
  try {
    for (unsigned shard = 0; shard < _cores.size(); shard++) {
      set_up(_cores[shard]->four, _arguments.four, shard);
      set_up(_cores[shard]->six, _arguments.six, shard);
      _cores[shard]->scope6 = _arguments.scope6;
      nat::EventLog::Limits limits{_capacity, _arguments.six.capacity, _arguments.behaviour.host_limit};
      _exporter.declare(_logs.emplace_back(*_cores[shard], limits, Exporter::wall_clock), shard);
    }
    if (_arguments.shared && _cores[0]->four) _state.declare("shared", _shared.emplace(*_cores[0]->four));
    if (_arguments.shared && _cores[0]->six) _state.declare("shared6", _shared6.emplace(*_cores[0]->six));
    return _exporter.apply(_arguments.exporter, errh);
  } catch (const std::exception& error) {
    return errh->error("%s", error.what());
  }
}

template <class Key>
void NAT::set_up(std::optional<nat::Translator<Key>>& translator, const NatArguments::Version<Key>& version,
                 unsigned shard) {
  if (version.pool.empty()) return;
  nat::Behaviour behaviour = _arguments.behaviour;
  if (behaviour.host_limit != nat::Behaviour::kNoLimit) behaviour.host_limit = share(behaviour.host_limit);
  if (behaviour.forward_limit == 0) behaviour.forward_limit = (version.capacity + 1) / 2;
  behaviour.forward_limit = share(behaviour.forward_limit);
  translator.emplace(behaviour, version.pool);
  translator->set_forwards(version.forwards);
  translator->declare([&](const std::string& name, Object& object) { _state.declare(name, object, shard); });
  offer_flows(shard, translator->mappings, [style = behaviour.style](const auto& mapping, flows::Row& row) {
    constexpr const char* kRoles[] = {"mapping", "permit", "forwarded"};
    row.set_key(mapping.keys[nat::kInside]);
    if (!mapping.has_one_peer(style)) row.outside.reset();
    row.translated = flows::End(mapping.outside().address, mapping.outside().port);
    row.state = kRoles[static_cast<size_t>(mapping.role)];
  });
}

int NAT::initialize(ErrorHandler* errh) {
  _exporter.initialize(this);
  return FunctionElement::initialize(errh);
}

void NAT::cleanup(CleanupStage stage) {
  if (stage >= CLEANUP_ROUTER_INITIALIZED) _exporter.flush();
  FunctionElement::cleanup(stage);
}

bool NAT::allocate(size_t part, uint32_t capacity) {
  nat::Nat& core = *_cores[part];
  return (!core.four || core.four->allocate(capacity)) &&
         (!core.six || core.six->allocate(share(_arguments.six.capacity))) &&
         (!_shared || _shared->allocate()) && (!_shared6 || _shared6->allocate());
}

std::optional<uint64_t> NAT::knowledge_of(int port, Bytes packet, Drop drop) const {
  if (is_ipv6(packet)) return _shared6 ? _shared6->knowledge_of(port, packet, drop) : std::nullopt;
  return _shared ? _shared->knowledge_of(port, packet, drop) : std::nullopt;
}

void NAT::process(size_t part, int port, std::span<Work> batch) {
  nat::Nat& core = *_cores[part];
  core.process(port, batch);
  if (_logs[part].is_open()) _logs[part].note_refusals(port, batch);
  if (!_arguments.reject || port != nat::kInside) return;
  for (Work& work : batch) {
    if (work.drop == Drop::kNone) continue;
    if (edge::Datagram error = core.rejection_of(work); !error.empty()) send_back(port, work, error);
  }
}

int NAT::reload(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto* self = static_cast<NAT*>(element);
  Vector<String> conf;
  cp_argvec(text, conf);
  NatArguments next;
  next.behaviour.sharding = self->_state.sharding();
  if (next.read(conf, self, errh) < 0) return -1;
  if (const char* keyword = self->_arguments.fixed_change(next)) {
    return errh->error("%s cannot change while the NAT runs", keyword);
  }
  if (self->_exporter.apply(next.exporter, errh) < 0) return -1;
  for (const auto& core : self->_cores) {
    if (core->four) core->four->set_forwards(next.four.forwards);
    if (core->six) core->six->set_forwards(next.six.forwards);
  }
  return 0;
}

std::string NAT::mappings() const {
  std::string text;
  auto add = [&](const auto& end) { text.append(" ").append(to_string(end.address, end.port)); };
  auto list = [&](const auto& mapping) {
    text += protocol_name(mapping.protocol());
    add(mapping.inside());
    add(mapping.outside());
    if (mapping.has_one_peer(_arguments.behaviour.style)) {
      add(nat::far_end(mapping.keys[nat::kInside], nat::kInside));
    }
    text += "\n";
  };
  for (const auto& core : _cores) core->for_each([&](const auto& each) { each.mappings.for_each(list); });
  return text;
}

void NAT::add_handlers() {
  FunctionElement::add_handlers();
  add_reader<NAT, &NAT::count>("count");
  add_reader<NAT, &NAT::memory>("memory");
  add_reader<NAT, &NAT::mappings>("mappings");
  add_reader<NAT, &NAT::exported>("export");
  add_write_handler("reload", reload, 0);
}

EXPORT_ELEMENT(NAT)

}  // namespace flowkeel
