// Neighbours' Ethernet addresses, and the packets that wait for one. The time is passed in.
#pragma once
#include <click/etheraddress.hh>
#include <click/packetbatch.hh>
#include <list>
#include <map>

namespace flowkeel::driver {

class ArpCache {
 public:
  /// What a limit of 0, which is none in Click, means here.
  static constexpr uint32_t default_bound = 65536;

  struct Limits {
    uint32_t packets = 2048, entries = 0, packets_per_entry = 0;
    uint32_t slim_factor = 2;  // a full cache drops this fraction of its packets, inverted
    Timestamp timeout = Timestamp::make_sec(300);  // 0 for none
  };

  struct Neighbour {
    IPAddress address;
    EtherAddress ether = EtherAddress::make_broadcast();
    bool known = false;
    Timestamp updated;  // when it answered, or else when it was first wanted
    Timestamp quiet_until;
    PacketBatch* waiting = nullptr;
    std::list<Neighbour*>::iterator turn;  // in _waiting, while packets wait

    /// True at most ten times a second.
    bool may_ask(Timestamp now) {
      return now >= quiet_until && (quiet_until = now + Timestamp::make_msec(100));
    }
  };

  ArpCache() = default;
  ArpCache(const ArpCache&) = delete;
  ~ArpCache() { clear(); }

  void set_limits(const Limits& limits);
  /// Makes an entry if there is none that is current, in place of the oldest if the cache is full. The reference
  /// holds until the next call of anything but hold().
  Neighbour& entry(IPAddress address, Timestamp now);
  void hold(Neighbour& neighbour, Packet* packet);
  /// Returns the packets that waited, or null.
  PacketBatch* learn(IPAddress address, const EtherAddress& ether, Timestamp now);
  void forget(IPAddress address);
  void expire(Timestamp now);
  void clear();
  /// Exchanges the entries and the drop count, and keeps the limits.
  void take_over(ArpCache& other);

  size_t count() const { return _by_age.size(); }
  uint32_t length() const { return _length; }
  uint64_t drops() const { return _drops; }
  String unparse(Timestamp now) const;

 private:
  bool expired(const Neighbour& neighbour, Timestamp now) const {
    return _limits.timeout && now - neighbour.updated > _limits.timeout;
  }
  PacketBatch* release(Neighbour& neighbour);
  void drop_oldest_until(uint32_t length);
  void enforce_limits();

  Limits _limits;
  std::list<Neighbour> _by_age;
  std::map<uint32_t, std::list<Neighbour>::iterator> _by_address;  // a tree, since senders choose the keys
  std::list<Neighbour*> _waiting;                                  // by their first packet's arrival
  uint32_t _length = 0;
  uint64_t _drops = 0;
};

}  // namespace flowkeel::driver
