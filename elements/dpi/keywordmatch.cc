#include "elements/dpi/keywordmatch.hh"

#include "elements/common/ippacket.hh"
#include "elements/dpi/files.hh"
#include "elements/privacy/gatewayrecipe.hh"

#include <click/confparse.hh>

namespace flowkeel {
namespace {

constexpr int kChannel = 2;

}  // namespace

int KeywordMatch::set_up(Args& args, ErrorHandler*) {
  _own.address = kGatewayAddress;
  _own.detector = kDetectorAddress;
  unsigned mtu = _own.mtu;
  args.read_mp("KEY", FilenameArg(), _key)
      .read_mp("PROFILE", FilenameArg(), _profile)
      .read("ADDRESS", Ipv6Arg(), _own.address)
      .read("DETECTOR", Ipv6Arg(), _own.detector)
      .read("MTU", BoundedIntArg(1280U, 65535U), mtu)
      .read("EVE", FilenameArg(), _eve)
      .read("FLOW_MEMORY", SizeArg(), _flow_memory)
      .read("CAPTURE", _own.capture);
  if (args.consume() < 0) return -1;
  _own.mtu = mtu;
  _own.memory = _flow_memory;
  _settings.enforce = !_own.capture;
  _settings.history = 0;
  _capacity = kDefaultCapacity;
  return 0;
}

int KeywordMatch::configure(Vector<String>& conf, ErrorHandler* errh) {
  if (FlowElement::configure(conf, errh) < 0) return -1;
  if (_settings.enforce == _own.capture) return errh->error("ENFORCE must be true, or with CAPTURE false");
  if (std::ranges::min(_settings.buffer) == 0) return errh->error("both sides need a buffer");
  _inspector.attach(*_trackers[0]);
  return load(_profile.c_str(), errh);
}

int KeywordMatch::load(const std::string& profile, ErrorHandler* errh) {
  std::string fault = fault_in([&] {
    _inspector.install(_own, privacy::Keys::read(_key.c_str()),
                       dpi::Profile::of(read_rule_document(profile, "gateway")));
    _profile = profile.c_str();
  });
  return fault.empty() ? 0 : errh->error("%s", fault.c_str());
}

int KeywordMatch::initialize(ErrorHandler* errh) {
  if (_state.claimed())
    return errh->error("it holds clear text that is not replicated, so it cannot run in a chain");
  std::string fault = _eve.empty() ? "" : fault_in([&] { _inspector.reporter.eve.open(_eve.c_str()); });
  return fault.empty() ? FlowElement::initialize(errh) : errh->error("%s", fault.c_str());
}

void KeywordMatch::set_time(const Packet* packet) {
  if (!_own.capture || packet != nullptr)
    _microseconds = (_own.capture ? packet->timestamp_anno() : Timestamp::recent()).usecval();
  _inspector.set_time(Timestamp::recent_steady().msecval(), _microseconds);
}

void KeywordMatch::process(size_t part, int port, std::span<Work> batch) {
  set_time(packet_of(batch[0]));
  for (Work& work : batch) {
    if (!_inspector.intercept(Direction(port), {work.ip, work.size})) {
      FlowElement::process(part, port, {&work, 1});
      continue;
    }
    work.drop = Drop::kNone;
    work.output = port;
    std::exchange(packet_of(work), nullptr)->kill();
  }
}

void KeywordMatch::receive(int port, Packet* first) {
  // In a capture, an answer does not wait for the verdict on its request, which may set a flow bit.
  while (port != kChannel && first != nullptr) {
    Packet* rest = _own.capture ? std::exchange(first->next(), nullptr) : nullptr;
    FlowElement::receive(port, std::exchange(first, rest));
    flush();
  }
  if (port != kChannel) return;
  {
    Turn turn(*this);
    keep_time();
    set_time(nullptr);
    while (first != nullptr) {
      if (Drop drop = _inspector.take_channel(ip_bytes(first)); drop != Drop::kNone) count_drop(drop);
      std::exchange(first, first->next())->kill();
    }
  }
  flush();
}

// A detector in the same graph answers within the call, so this loops and does not recurse.
void KeywordMatch::flush() {
  for (bool again = false;; again = true) {
    PacketList list;
    {
      Turn turn(*this);
      if (!again && std::exchange(_flushing, true)) return;
      _inspector.flush();
      for (const edge::Datagram& datagram : std::exchange(_inspector.datagrams, {})) {
        if (Packet* packet = make_ip_packet(datagram)) list.append(packet);
      }
      _flushing = list.count != 0;
    }
    send_made();
    if (list.count == 0) return;
    send(kChannel, list);
  }
}

void KeywordMatch::run_timer(Timer* timer) {
  {
    Turn turn(*this);
    set_time(nullptr);
  }
  FlowElement::run_timer(timer);
  flush();
}

int KeywordMatch::reload(const String& text, Element* element, void*, ErrorHandler* errh) {
  auto& self = *static_cast<KeywordMatch*>(element);
  Turn turn(self);
  Vector<String> conf;
  cp_argvec(text, conf);
  String profile = self._profile;
  if (Args(conf, element, errh).read_p("PROFILE", FilenameArg(), profile).complete() < 0) return -1;
  return self.load(profile.c_str(), errh);
}

std::string KeywordMatch::status() const {
  constexpr const char* kStates[] = {"connecting", "up", "refused"};
  const dpi::Inspector::Counters& counters = _inspector.counters;
  return nlohmann::ordered_json{{"channel", kStates[static_cast<size_t>(_inspector.channel())]},
                                {"channels", counters.channels},
                                {"flows", _inspector.flows()},
                                {"memory", _inspector.memory()},
                                {"held_bytes", _inspector.held()},
                                {"inspected_bytes", counters.inspected},
                                {"tokens", counters.tokens},
                                {"channel_bytes", counters.channel_bytes},
                                {"alerts", _inspector.reporter.eve.count},
                                {"alerts_unwritten", _inspector.reporter.eve.unwritten},
                                {"blocked", counters.blocked},
                                {"unparsed", counters.unparsed},
                                {"evictions", counters.evictions},
                                {"cache_hits", counters.cache_hits},
                                {"cache_stores", counters.cache_stores}}
      .dump();
}

void KeywordMatch::add_handlers() {
  FlowElement::add_handlers();
  add_reader<KeywordMatch, &KeywordMatch::status>("status");
  add_reader<KeywordMatch, &KeywordMatch::alerts>("alerts");
  add_write_handler("reload", reload, 0);
}

EXPORT_ELEMENT(KeywordMatch)

}  // namespace flowkeel
