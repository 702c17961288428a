#include "elements/dpi/keyworddetect.hh"

#include "elements/common/ippacket.hh"
#include "elements/dpi/files.hh"
#include "elements/privacy/gatewayrecipe.hh"

#include <click/confparse.hh>
#include <click/error.hh>
#include <click/router.hh>

namespace flowkeel {

int KeywordDetect::load(Vector<String>& conf, ErrorHandler* errh) {
  dpi::Service::Settings settings{kDetectorAddress};
  String rules;
  String signer;
  String eve;
  unsigned mtu = settings.mtu;
  uint64_t memory = settings.memory;
  uint64_t cache = settings.cache;
  if (Args(conf, this, errh)
          .read_mp("RULES", FilenameArg(), rules)
          .read("SIGNER", FilenameArg(), signer)
          .read("ADDRESS", Ipv6Arg(), settings.address)
          .read("MTU", BoundedIntArg(1280U, 65535U), mtu)
          .read("MEMORY", SizeArg(), memory)
          .read("CACHE", SizeArg(), cache)
          .read("EVE", FilenameArg(), eve)
          .complete() < 0) {
    return -1;
  }
  if (memory < 16 << 20) return errh->error("MEMORY must be at least 16 MiB");
  if (_running && eve != _eve) return errh->error("EVE cannot change live");
  std::string fault = fault_in([&] {
    auto loaded = dpi::Rules::of(read_rule_document(rules.c_str(), "detector", signer.c_str()));
    Turn turn(*this);
    _service.install({settings.address, mtu, memory, cache}, std::move(loaded));
    _eve = eve;
  });
  return fault.empty() ? 0 : errh->error("%s", fault.c_str());
}

int KeywordDetect::configure(Vector<String>& conf, ErrorHandler* errh) {
  _state.open(router(), name().c_str());
  return load(conf, errh);
}

int KeywordDetect::initialize(ErrorHandler* errh) {
  for (int i = 0; _state.claimed() && i < router()->nelements(); i++) {
    if (router()->element(i)->cast("RollbackNode") != nullptr)
      return errh->error("no replay could repeat its answers, so it cannot run under rollback recovery");
  }
  _running = true;
  std::string fault = _eve.empty() ? "" : fault_in([&] { _service.eve.open(_eve.c_str()); });
  return fault.empty() ? 0 : errh->error("%s", fault.c_str());
}

void KeywordDetect::receive(int port, Packet* first) {
  PacketList others;
  PacketList answers;
  {
    Turn turn(*this);
    const Millis now = Timestamp::recent_steady().msecval();
    bool asked = false;
    while (first != nullptr) {
      Packet* packet = std::exchange(first, first->next());
      if (port != 0 || !_service.is_for_me(ip_bytes(packet))) {
        others.append(packet);
        continue;
      }
      if (Drop drop = _service.take(ip_bytes(packet), now, Timestamp::recent().usecval());
          drop != Drop::kNone)
        _drops.count(drop);
      packet->kill();
      asked = true;
    }
    std::vector<edge::Datagram> made;
    if (asked) _service.flush(now, made);
    for (const edge::Datagram& datagram : made) {
      Packet* packet = make_ip_packet(datagram);
      packet != nullptr ? answers.append(packet) : _drops.count(Drop::kNoMemory);
    }
  }
  send(port, others);
  send(1, answers);
}

int KeywordDetect::reload(const String& text, Element* element, void*, ErrorHandler* errh) {
  Vector<String> conf;
  cp_argvec(text, conf);
  return static_cast<KeywordDetect*>(element)->load(conf, errh);
}

std::string KeywordDetect::status() const {
  const dpi::DetectorCounters& counters = _service.counters;
  const dpi::ObjectStore& objects = _service.objects;
  return nlohmann::ordered_json{{"gateways", _service.channels()},
                                {"flows", _service.flows()},
                                {"tokens", counters.tokens},
                                {"hits", counters.hits},
                                {"verdicts", counters.verdicts},
                                {"alerts", _service.eve.count},
                                {"alerts_unwritten", _service.eve.unwritten},
                                {"opened", counters.opened},
                                {"abandoned", counters.abandoned},
                                {"evictions", counters.evictions},
                                {"cache_objects", objects.size()},
                                {"cache_bytes", objects.bytes()},
                                {"cache_hits", objects.hits},
                                {"cache_misses", objects.misses}}
      .dump();
}

void KeywordDetect::add_handlers() {
  add_reader<KeywordDetect, &KeywordDetect::status>("status");
  add_reader<KeywordDetect, &KeywordDetect::alerts>("alerts");
  add_reader<KeywordDetect, &KeywordDetect::drops>("drops");
  add_write_handler("reload", reload, 0, Handler::f_raw);
}

EXPORT_ELEMENT(KeywordDetect)

}  // namespace flowkeel
