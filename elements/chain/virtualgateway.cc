#include "elements/chain/virtualgateway.hh"

#include "elements/common/arguments.hh"

#include <click/confparse.hh>
#include <click/error.hh>

namespace flowkeel {
namespace {

std::optional<edge::Gateway::Route> parse_route(const String& text) {
  Vector<String> words;
  cp_spacevec(text, words);
  if (words.size() != 2) return std::nullopt;
  auto prefix = parse_prefix(view(words[0]));
  auto next_hop = parse_ipv4(view(words[1]));
  if (!prefix || !next_hop) return std::nullopt;
  return edge::Gateway::Route{*prefix, *next_hop};
}

}  // namespace

int VirtualGateway::configure(Vector<String>& conf, ErrorHandler* errh) {
  edge::Gateway::Settings settings;
  Vector<String> addresses;
  Vector<String> routes;
  EtherAddress ether;
  EtherAddress physical;
  IPAddress gateway;
  if (Args(conf, this, errh)
          .read_all("ADDRESS", AnyArg(), addresses)
          .read_m("ETHER", ether)
          .read_m("PHYSICAL", physical)
          .read("GATEWAY", gateway)
          .read_all("ROUTE", AnyArg(), routes)
          .read("MTU", BoundedIntArg(576, 65535), settings.mtu)
          .read("VLAN", BoundedIntArg(1, 4094), settings.vlan)
          .complete() < 0) {
    return -1;
  }
  settings.ether = to_mac(ether);
  settings.physical = to_mac(physical);
  if ((settings.ether[0] & 1) != 0) return errh->error("ETHER: a multicast address cannot be used");
  if ((settings.physical[0] & 1) != 0) return errh->error("PHYSICAL: a multicast address cannot be used");
  if (addresses.empty()) return errh->error("ADDRESS: at least one is needed");
  for (const String& text : addresses) {
    auto address = parse_prefix(view(text));
    if (!address || !address->address.routable() || view(text).find('/') == std::string_view::npos) {
      return errh->error("ADDRESS: expected an address such as 198.18.1.254/24, not '%s'", text.c_str());
    }
    settings.addresses.push_back(*address);
  }
  for (const String& text : routes) {
    auto route = parse_route(text);
    if (!route) return errh->error("ROUTE: expected a prefix and a next hop, not '%s'", text.c_str());
    settings.routes.push_back(*route);
  }
  if (gateway.addr() != 0) settings.routes.push_back({{}, to_ipv4(gateway)});
  for (const auto& route : settings.routes) {
    if (std::ranges::none_of(settings.addresses,
                             [&](const Prefix& own) { return own.contains(route.next_hop); })) {
      return errh->error("the next hop %s is in no ADDRESS's subnet", to_string(route.next_hop).c_str());
    }
  }
  if (threaded()) _mutex = &_own_mutex;
  _gateway.emplace(std::move(settings), static_cast<edge::Gateway::Host&>(*this));
  return 0;
}

int VirtualGateway::initialize(ErrorHandler*) {
  _timer.initialize(this);
  _timer.schedule_now();
  return 0;
}

void VirtualGateway::run_timer(Timer*) {
  Turn turn(*this);
  _gateway->tick();
  _timer.schedule_after_msec(edge::Gateway::kTick);
}

inline Packet* VirtualGateway::from_wire(Packet* packet) {
  WritablePacket* frame = packet->uniqueify();
  if (frame == nullptr) return nullptr;
  size_t length = _gateway->receive({frame->data(), frame->length()});
  if (length == 0) {
    frame->kill();
    return nullptr;
  }
  frame->pull(_gateway->header_size());
  frame->take(frame->length() - length);
  frame->set_network_header(frame->data(), ip::header_size(frame->data()));
  frame->set_dst_ip_anno(IPAddress(load<uint32_t>(frame->data() + ip::kDestination)));
  return frame;
}

inline Packet* VirtualGateway::to_wire(Packet* packet) {
  size_t header = _gateway->header_size();
  WritablePacket* frame = packet->push(header);
  if (frame == nullptr) return nullptr;
  if (_gateway->prepare({frame->data() + header, frame->length() - header}, frame->data())) return frame;
  frame->kill();
  return nullptr;
}

void VirtualGateway::receive(int port, Packet* first) {
  std::optional<Turn> turn(std::in_place, *this);
  PacketList list;
  while (first != nullptr) {
    Packet* packet = std::exchange(first, first->next());
    packet->set_next(nullptr);
    // Fragments are sent from within to_wire(), and must not pass the packets before them.
    if (port == 1 && packet->length() > _gateway->settings().mtu) [[unlikely]]
      send(port, std::exchange(list, {}));
    if (Packet* kept = port == 0 ? from_wire(packet) : to_wire(packet)) list.append(kept);
  }
  // A shard holds its own lock when it sends through here, so this one must be free on the way to a shard.
  if (port == 0) turn.reset();
  send(port, list);
}

void VirtualGateway::take_over() {
  Turn turn(*this);
  _gateway->take_over();
}

void VirtualGateway::add_handlers() {
  add_reader<VirtualGateway, &VirtualGateway::drops>("drops");
  add_reader<VirtualGateway, &VirtualGateway::neighbours>("neighbours");
}

EXPORT_ELEMENT(VirtualGateway)

}  // namespace flowkeel
