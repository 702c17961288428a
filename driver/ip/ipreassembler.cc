/*
=c
IPReassembler([keywords])

=s ip
joins IP fragments

=d
Holds the fragments among packets whose IP header is marked, and emits each datagram when its last piece comes.
Other packets pass at once. A datagram has the link header, IP options and annotations of its fragment at offset
0, and the timestamp of the latest. Where fragments overlap, the later one's bytes count. A fragment that is cut
short, has an impossible length or contradicts the others about the end is counted and freed.

A datagram is given up when no fragment of it has come for 30 seconds, by the clock or by packets' timestamps, or
when memory is short. What there is of it then leaves by output 1, if there is one, with zeros in the gaps.

Any number of threads may share it. Its fragments are soft state: a failover loses them, as a link might.

Keywords:

  HIMEM         Bytes of memory. Above it, the datagrams that have waited longest are given up until a quarter
                is free. Default 262144.
  MAX_MTU_ANNO  A two-byte annotation that gets the length of a joined datagram's longest fragment.

=h count r
Datagrams that are incomplete.

=h memory r
Bytes that they take.

=h drops r
Bad fragments.

=h failures r
Datagrams given up.

=h dump r
A line for each incomplete datagram: its addresses, protocol and ID, and the byte ranges that have come.

=e
  Idle -> CheckIPHeader -> join :: IPReassembler -> Discard;
  join[1] -> ICMPError(198.18.1.254, timeexceeded, reassembly) -> Discard;
*/
#include <click/master.hh>
#include <click/straccum.hh>
#include <list>
#include <map>

#include "driver/ip/partial_datagram.hh"
#include "driver/runtime/optional_lock.hh"
#include "driver/standard/annotation.hh"
#include "driver/standard/batches.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class IPReassembler final : public Screen<IPReassembler> {
 public:
  const char* class_name() const override { return "IPReassembler"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    _lock.enable(master()->nthreads() > 1);
    return Args(conf, this, errh)
        .read("HIMEM", _most_memory)
        .read("MAX_MTU_ANNO", WritableAnnoArg{2}, _mtu_anno)
        .complete();
  }

  void add_handlers() override {
    add_getter<&IPReassembler::count>(this, "count");
    add_data_handlers("memory", Handler::f_read, &_memory);
    add_data_handlers("drops", Handler::f_read, &_drops);
    add_data_handlers("failures", Handler::f_read, &_failures);
    add_getter<&IPReassembler::dump>(this, "dump");
  }

  int initialize(ErrorHandler*) override {
    _timer.initialize(this);
    _timer.schedule_after_sec(1);
    return 0;
  }

  void run_timer(Timer*) override {
    Rejects failed;
    {
      const OptionalLock::Guard guard(_lock);
      expire(Timestamp(), failed);
    }
    if (PacketBatch* batch = failed.finish()) checked_output_push_batch(1, batch);
    _timer.reschedule_after_sec(1);
  }

  Packet* screen(Packet* packet, Rejects& failed) {
    const Datagram datagram(packet);
    if (likely(!datagram || !datagram.is_fragment())) return packet;
    Packet* joined = absorb(packet, failed);
    packet->kill();
    return joined;
  }

 private:
  static constexpr Timestamp patience = Timestamp::make_sec(30);

  struct Key {
    uint32_t source, destination;
    uint16_t id;
    uint8_t protocol;
    auto operator<=>(const Key&) const = default;
  };
  struct Waiting {
    Key key;
    PartialDatagram datagram;
    Timestamp arrived, stamped;  // the latest fragment, by the steady clock and by its annotation
    size_t memory = 0;
  };
  using Place = std::list<Waiting>::iterator;

  Packet* absorb(const Packet* packet, Rejects& failed) {
    const OptionalLock::Guard guard(_lock);
    const Datagram fragment(packet);
    if (!PartialDatagram::plausible(fragment)) return ++_drops, nullptr;
    expire(packet->timestamp_anno(), failed);

    const Key key{fragment.source(), fragment.destination(), fragment.id(), fragment.protocol()};
    const auto [entry, fresh] = _index.try_emplace(key);
    if (fresh) entry->second = _waiting.insert(_waiting.end(), {key, {}, {}, {}});
    const Place place = entry->second;
    if (!place->datagram.add(packet)) return ++_drops, nullptr;
    if (place->datagram.complete()) {
      Packet* joined = place->datagram.assemble();
      if (joined && _mtu_anno >= 0) joined->set_anno_u16(_mtu_anno, place->datagram.longest_fragment());
      forget(place);
      return joined;
    }

    _waiting.splice(_waiting.end(), _waiting, place);
    place->arrived = Timestamp::recent_steady();
    place->stamped = packet->timestamp_anno();
    constexpr size_t overhead = sizeof(Waiting) + 96;  // with the nodes of the list and the index
    _memory -= std::exchange(place->memory, overhead + place->datagram.memory());
    _memory += place->memory;
    if (_memory > _most_memory)
      while (_memory > _most_memory - _most_memory / 4) give_up_oldest(failed);
    return nullptr;
  }

  void expire(Timestamp stamp, Rejects& failed) {
    const auto stale = [&](const Waiting& waiting) {
      return Timestamp::recent_steady() - waiting.arrived >= patience ||
             (waiting.stamped && stamp - waiting.stamped >= patience);
    };
    while (!_waiting.empty() && stale(_waiting.front())) give_up_oldest(failed);
  }

  void give_up_oldest(Rejects& failed) {
    ++_failures;
    if (Packet* rest = noutputs() > 1 ? _waiting.front().datagram.assemble() : nullptr) failed.append(rest);
    forget(_waiting.begin());
  }

  void forget(Place place) {
    _memory -= place->memory;
    _index.erase(place->key);
    _waiting.erase(place);
  }

  size_t count() const { return _waiting.size(); }

  String dump() const {
    StringAccum text;
    for (const Waiting& waiting : _waiting) {
      const Key& key = waiting.key;
      text << IPAddress(key.source) << " > " << IPAddress(key.destination) << " proto " << int{key.protocol}
           << " id " << key.id << ": " << waiting.datagram.unparse() << '\n';
    }
    return text.take_string();
  }

  OptionalLock _lock;
  std::list<Waiting> _waiting;  // the longest dormant first
  std::map<Key, Place> _index;  // a tree, since senders choose the keys
  uint64_t _memory = 0, _drops = 0, _failures = 0;
  uint32_t _most_memory = 256 * 1024;
  int _mtu_anno = -1;
  Timer _timer{this};
};

EXPORT_ELEMENT(IPReassembler)

}  // namespace
}  // namespace flowkeel::driver
