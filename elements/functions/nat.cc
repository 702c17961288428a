#include "elements/functions/nat.hh"

namespace flowkeel {

int NAT::configure(Vector<String>& conf, ErrorHandler* errh) {
  if (!conf.empty() && parse_ipv4(view(conf[0]))) conf[0] = "ADDRESS " + conf[0];
  Vector<IPAddress> addresses;
  String ports = "1024-65535";
  String mapping = "endpoint";
  Timeouts timeouts;
  Args args(conf, this, errh);
  args.read_all("ADDRESS", addresses).read("PORTS", AnyArg(), ports).read("MAPPING", WordArg(), mapping);
  if (read_timeouts(read_capacity(args, "CAPACITY"), timeouts).complete() < 0) return -1;
  timeouts.tcp_closing = timeouts.tcp_opening;

  Pattern outbound;
  outbound.action = Pattern::Action::kMap;
  outbound.reply_output = 1;
  if (addresses.empty()) return errh->error("ADDRESS: a NAT needs at least one public address");
  for (IPAddress address : addresses) {
    if (!to_ipv4(address).routable())
      return errh->error("ADDRESS: %s is not routable", address.unparse().c_str());
    outbound.sources.push_back(to_ipv4(address));
  }
  outbound.source_ports = parse_ports(view(ports));
  if (!outbound.source_ports || outbound.source_ports->low == 0) {
    return errh->error("PORTS: expected a range within 1-65535, not '%s'", ports.c_str());
  }
  if (mapping != "endpoint" && mapping != "flow") {
    return errh->error("MAPPING: expected 'endpoint' or 'flow', not '%s'", mapping.c_str());
  }
  _rewrites = _sets_destination = _reassembles = true;
  make_cores(true, [&](Translator& core, unsigned shard) {
    core.style = mapping == "flow" ? Translator::Style::kFlow : Translator::Style::kEndpoint;
    core.inputs = {outbound, Pattern{}};
    core.timeouts = timeouts;
    core.sharding = _state.sharding();
    _state.declare("mappings", core.mappings, shard);
  });
  return 0;
}

std::string NAT::mappings() const {
  std::string text;
  auto list = [&](const Translator::Mapping& mapping) {
    const auto& [inside, reply] = mapping.keys;
    text += protocol_name(inside.protocol()) + " " + to_string(inside.source(), inside.source_port()) + " " +
            to_string(reply.destination(), reply.destination_port());
    if (_cores[0]->style == Translator::Style::kFlow) {
      text.append(" ").append(to_string(reply.source(), reply.source_port()));
    }
    text += "\n";
  };
  for (const auto& core : _cores) core->mappings.for_each(list);
  return text;
}

void NAT::add_handlers() {
  FunctionElement::add_handlers();
  add_reader<NAT, &NAT::count>("count");
  add_reader<NAT, &NAT::memory>("memory");
  add_reader<NAT, &NAT::mappings>("mappings");
}

EXPORT_ELEMENT(NAT)

}  // namespace flowkeel
