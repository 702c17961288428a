#include "elements/provider/redirector.hh"

#include "elements/common/ippacket.hh"

#include <click/confparse.hh>

#include <nlohmann/json.hpp>

namespace flowkeel {
namespace {

constexpr unsigned kPingsForDetection = 6;

redirect::Micros micros_now() { return Timestamp::now_steady().usecval(); }

// If `among` is given, it must have each.
bool read_order(String text, const redirect::Order* among, redirect::Order& order) {
  for (String word = cp_shift_spacevec(text); !word.empty(); word = cp_shift_spacevec(text)) {
    const std::optional<uint64_t> pop = parse_number(view(word), UINT16_MAX);
    if (!pop || std::ranges::count(order, *pop) != 0 ||
        (among != nullptr && std::ranges::count(*among, *pop) == 0))
      return false;
    order.push_back(*pop);
  }
  return true;
}

}  // namespace

int Redirector::read_map(Vector<String>& conf, ErrorHandler* errh) {
  redirect::Map map;
  IPAddress own;
  IPAddress probed;
  String pops;
  String nearest;
  String fail = "closed";
  std::map<std::string, Vector<String>> lists;
  Args args(conf, this, errh);
  args.read_mp("ADDRESS", own)
      .read_mp("PROBE", probed)
      .read("POPS", AnyArg(), pops)
      .read("NEAREST", AnyArg(), nearest);
  read_capacity(args, "CAPACITY").read("FAIL", WordArg(), fail).read("DETECT", TimeoutArg(), map.detect);
  for (const char* keyword : {"LOCAL", "BOUNCE", "SITE", "FROM", "TO"})
    args.read_all(keyword, AnyArg(), lists[keyword]);
  if (args.complete() < 0) return -1;
  map.address = to_ipv4(own);
  map.probed = to_ipv4(probed);
  if (!choose_word(fail, {"closed", "open"}, map.fail_open))
    return errh->error("FAIL: expected 'closed' or 'open', not '%s'", fail.c_str());
  if (map.detect < kPingsForDetection)
    return errh->error("DETECT must be at least %u ms", kPingsForDetection);
  if (!read_order(pops, nullptr, map.pops) ||
      std::ssize(map.pops) != noutputs() - redirect::Steering::kFirstTunnel)
    return errh->error("POPS: expected a different number for each port from 2 on");
  if (!read_order(nearest.empty() ? pops : nearest, &map.pops, map.nearest))
    return errh->error("NEAREST: expected some of the POPS, not '%s'", nearest.c_str());
  for (const auto& [keyword, values] : lists) {
    for (const String& value : values) {
      String rest = value;
      const std::optional<Prefix> prefix = parse_prefix(view(cp_shift_spacevec(rest)));
      const bool local = keyword == "LOCAL" || keyword == "BOUNCE";
      redirect::Order order;
      if (!prefix || !read_order(rest, &map.pops, order) || (local && !order.empty()))
        return errh->error("%s: expected a prefix%s, not '%s'", keyword.c_str(),
                           local ? "" : " and some of the POPS", value.c_str());
      auto& orders = keyword == "SITE" ? map.sites : keyword == "FROM" ? map.from : map.to;
      if (!(local ? map.local.add(*prefix, keyword == "BOUNCE") : orders.add(*prefix, order)))
        return errh->error("%s: the prefix of '%s' appears twice", keyword.c_str(), value.c_str());
    }
  }
  const Turn turn(*this);
  _steering.set_map(std::move(map));
  return 0;
}

int Redirector::configure(Vector<String>& conf, ErrorHandler* errh) {
  _reassembles = true;
  if (read_map(conf, errh) < 0) return -1;
  open_state(false);
  _state.declare("pins", _steering.pins);
  return 0;
}

int Redirector::initialize(ErrorHandler* errh) {
  if (_state.claimed())
    return errh->error("it reads the clock and sends pings, so it cannot be part of a chain's function");
  _pinger.initialize(this);
  _pinger.schedule_after_msec(0);
  return FunctionElement::initialize(errh);
}

void Redirector::take_state(Element* old, ErrorHandler*) {
  auto* former = static_cast<Redirector*>(old->cast(class_name()));
  if (former == nullptr) return;
  _steering.watches = former->_steering.watches;
  _steering.set_map(_steering.map());
}

void Redirector::process(size_t, int port, std::span<Work> batch) {
  _steering.set_time(micros_now());
  _steering.process(port, batch);
  for (const Work& work : batch) {
    if (work.drop == Drop::kNone && work.output == redirect::Steering::kTaken)
      std::exchange(packet_of(work), nullptr)->kill();
  }
}

void Redirector::ping(Timer* timer, void* element) {
  auto& self = *static_cast<Redirector*>(element);
  redirect::TunnelWatch::Probe probe{};
  {
    const Turn turn(self);
    const redirect::Map& map = self._steering.map();
    self._steering.set_time(micros_now());
    probe = redirect::TunnelWatch::probe(map.address, map.probed, micros_now());
    timer->schedule_after_msec(map.detect / kPingsForDetection);
  }
  for (int port = redirect::Steering::kFirstTunnel; port < self.noutputs(); port++) {
    PacketList one;
    if (Packet* packet = make_ip_packet(probe)) one.append(packet);
    self.send(port, one);
  }
}

int Redirector::reload(const String& text, Element* element, void*, ErrorHandler* errh) {
  Vector<String> conf;
  cp_argvec(text, conf);
  return static_cast<Redirector*>(element)->read_map(conf, errh);
}

std::string Redirector::status() const {
  nlohmann::json tunnels = nlohmann::json::array();
  for (const redirect::Pop pop : _steering.map().pops) {
    tunnels.push_back({{"pop", pop}, {"up", _steering.is_up(pop)}});
    if (_steering.is_up(pop))
      tunnels.back()["round_trip_ms"] = static_cast<double>(_steering.watches.at(pop).round_trip()) / 1000;
  }
  const auto& pins = _steering.pins;
  return nlohmann::json{{"tunnels", tunnels},
                        {"flows", pins.size()},
                        {"unpinned", pins.refusals()},
                        {"bypassed", _steering.bypassed}}
      .dump();
}

void Redirector::add_handlers() {
  FunctionElement::add_handlers();
  add_reader<Redirector, &Redirector::status>("status");
  add_write_handler("reload", reload, 0, Handler::f_raw);
}

EXPORT_ELEMENT(Redirector)

}  // namespace flowkeel
