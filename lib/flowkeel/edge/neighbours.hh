// The ARP or Neighbor Discovery cache of one side, with the packets that wait for an answer. All of it is soft state.
#pragma once

#include <flowkeel/net/address6.hh>

#include <unordered_map>
#include <vector>

namespace flowkeel::edge {

// `Address` is Ipv4 or Ipv6.
template <class Address>
class Neighbours {
 public:
  using Clock = uint64_t;  // milliseconds
  using Waiting = std::vector<std::vector<uint8_t>>;

  static constexpr size_t kMost = 65536;
  static constexpr size_t kMostUnresolved = 1024;       // and as many again that have been heard from
  static constexpr size_t kMostWaitingBytes = 4 << 20;  // in all; a quarter of it for one address

  // Null while unknown.
  const Mac* find(const Address& address) {
    if ((last_ == nullptr || last_address_ != address) && !look_up(address)) return nullptr;
    last_->used = true;
    return &last_->mac;
  }
  bool knows(const Address& address) const;

  struct Queued {
    bool kept;
    bool ask;  // it is the first: send a request now
  };
  Queued wait_for(const Address& address, Bytes packet, Clock now);

  // Whether wait_for() may soon refuse a new address, as when the subnet is being scanned (RFC 6583).
  bool crowded() const { return unresolved_.size() >= kMostUnresolved / 2; }
  // Makes a place for an address that has sent a packet, and so is likely to answer. True: send a request now.
  bool expect(const Address& address, Clock now) { return start(address, now, 2 * kMostUnresolved); }

  // Returns the packets that waited. An address that nobody asked about is added only if `add`, and only to the
  // first half of the cache.
  Waiting learn(const Address& address, const Mac& mac, bool add, Clock now);

  struct Due {
    std::vector<Address> ask;
    size_t given_up = 0;  // packets
  };
  // A bounded step of retrying, refreshing what is in use, and forgetting the rest.
  Due age(Clock now);

  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    Mac mac{};
    bool known = false;
    bool used = false;
    uint8_t asked = 0;
    Clock due = 0;
    size_t waiting_bytes = 0;
    Waiting waiting;
  };

  struct Hash {
    size_t operator()(const Address& address) const noexcept;
  };

  bool look_up(const Address& address);
  bool start(const Address& address, Clock now, size_t most_unresolved);
  bool expire(const Address& address, Entry& entry, Clock now, Due& due);
  Waiting take_waiting(Entry& entry);

  std::unordered_map<Address, Entry, Hash> entries_;
  std::vector<Address> unresolved_;
  size_t next_bucket_ = 0;
  size_t waiting_bytes_ = 0;
  // Consecutive packets nearly always share a next hop.
  Address last_address_;
  Entry* last_ = nullptr;
};

}  // namespace flowkeel::edge
