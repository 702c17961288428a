#include "elements/geo/sharing.hh"

#include <click/master.hh>
#include <click/router.hh>

#include <flowkeel/geo/json.hh>

namespace flowkeel {
namespace {

constexpr unsigned kBusyTickMs = 1, kDormantTickMs = 10;

}  // namespace

int Sharing::configure(Vector<String>& conf, ErrorHandler* errh) {
  geo::Settings settings;
  String own;
  String group;
  uint64_t log_limit = settings.log_limit;
  if (Args(conf, this, errh)
          .read_mp("ADDRESS", AnyArg(), own)
          .read("MULTICAST", AnyArg(), group)
          .read("LOG_LIMIT", SizeArg(), log_limit)
          .read("LEAST_DELAY", TimeoutArg(), settings.least_delay)
          .read("MOST_DELAY", TimeoutArg(), settings.most_delay)
          .complete() < 0) {
    return -1;
  }
  const std::optional<geo::Address> address = geo::parse_address(view(own));
  const std::optional<geo::Address> multicast = geo::parse_address(view(group));
  if (!address || address->ip == 0)
    return errh->error("ADDRESS: expected A.B.C.D:PORT, not '%s'", own.c_str());
  if (!group.empty() && (!multicast || Ipv4{multicast->ip}.value() >> 28 != 0xe))
    return errh->error("MULTICAST: expected a group in 224.0.0.0/4 and a port, not '%s'", group.c_str());
  if (log_limit < 256 << 10 || log_limit > 1 << 30) return errh->error("LOG_LIMIT is from 256 KiB to 1 GiB");
  settings.address = *address;
  settings.multicast = multicast.has_value();
  settings.log_limit = log_limit;
  _sockets.emplace(*address, multicast);
  _instance.emplace(settings, *_sockets);
  _state.open(router(), name().c_str());
  _instance->declare([&](const std::string& field, Object& object) { _state.declare(field, object, 0); });
  return 0;
}

int Sharing::initialize(ErrorHandler* errh) {
  const std::string whole = name().c_str();
  const std::string function = whole.substr(0, whole.rfind('/'));
  if (function == whole)
    return errh->error("name it FUNCTION/Sharing, after the function whose state it shares");
  if (master()->nthreads() > 1 || _state.shards() > 1)
    return errh->error("an instance has one thread and one shard");
  if (_state.is_sequenced()) return errh->error("no replay could repeat what other instances send");
  for (int i = 0; i < router()->nelements(); i++) {
    Element* element = router()->element(i);
    const std::string other = std::string(element->name().c_str()) + "/";
    if (void* found = element->cast("FlowkeelFunction");
        found != nullptr && other.starts_with(function + "/"))
      _functions.push_back(static_cast<FunctionElement*>(found));
  }
  // Packets may come before the first tick, and what they change must be noted.
  State::for_each_convergent(
      router(), function, [&](const std::string&, Convergent& object) { object.seat = &_instance->seat(); });
  _timer.initialize(this);
  _timer.schedule_after_msec(0);
  return 0;
}

// Objects have their sizes only once their elements are initialized.
void Sharing::keep_time() {
  if (_instance->objects().empty()) {
    const std::string whole = name().c_str();
    State::for_each_convergent(
        router(), whole.substr(0, whole.rfind('/')),
        [&](const std::string& field, Convergent& object) { _instance->add(field, object); });
  }
  if (_state.claimed()) return;
  _state.set_time(Timestamp::recent_steady().msecval());
  for (FunctionElement* function : _functions) function->keep_time();
}

void Sharing::work() {
  const uint64_t merged = _instance->counters.merged;
  _sockets->poll(Timestamp::recent_steady().msecval(), [&](Bytes message) { _instance->receive(message); });
  _instance->tick();
  for (FunctionElement* function : _functions)
    function->retry_waiting(_instance->patience(), merged != _instance->counters.merged);
}

void Sharing::run_timer(Timer*) {
  keep_time();
  if (_state.active() && !_sockets->is_open()) _fault = _sockets->open();
  if (!_state.active()) {
    _sockets->close();
    for (FunctionElement* function : _functions) function->retry_waiting(0, false);
  } else if (_sockets->is_open()) {
    _state.transact([&] { work(); });
    _instance->release();
  }
  _timer.schedule_after_msec(_sockets->is_open() ? kBusyTickMs : kDormantTickMs);
}

int Sharing::write_roster(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto& self = *static_cast<Sharing*>(element);
  geo::Roster roster;
  geo::Secret secret;
  if (std::string fault = geo::parse_roster(view(text), roster, secret); !fault.empty())
    return errh->error("%s", fault.c_str());
  try {
    self._instance->set_secret(secret);
  } catch (const std::runtime_error& error) {
    return errh->error("%s", error.what());
  }
  self.keep_time();
  if (self._state.active()) self._state.transact([&] { self._instance->set_roster(roster); });
  return 0;
}

String Sharing::read_status(Element* element, void*) {
  const auto& self = *static_cast<Sharing*>(element);
  const std::string json =
      geo::status_json(*self._instance, self._state.active() && self._instance->awake(), self._fault);
  return {json.data(), static_cast<int>(json.size())};
}

void Sharing::add_handlers() {
  add_write_handler("roster", write_roster, 0, Handler::f_raw);
  add_read_handler("status", read_status, 0);
}

EXPORT_ELEMENT(Sharing)

}  // namespace flowkeel
