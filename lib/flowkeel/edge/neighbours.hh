// The ARP cache of one side, with the packets that wait for an answer. All of it is soft state.
#pragma once

#include <flowkeel/net/address.hh>

#include <unordered_map>
#include <vector>

namespace flowkeel::edge {

class Neighbours {
 public:
  using Clock = uint64_t;  // milliseconds
  using Waiting = std::vector<std::vector<uint8_t>>;

  static constexpr size_t kMost = 65536;
  static constexpr size_t kMostUnresolved = 1024;
  static constexpr size_t kMostWaitingBytes = 4 << 20;  // in all; a quarter of it for one address

  // Null while unknown.
  const Mac* find(Ipv4 address);

  struct Queued {
    bool kept;
    bool ask;  // it is the first: send a request now
  };
  Queued wait_for(Ipv4 address, Bytes packet, Clock now);

  // Returns the packets that waited. An address that nobody asked about is added only if `add`.
  Waiting learn(Ipv4 address, const Mac& mac, bool add, Clock now);

  struct Due {
    std::vector<Ipv4> ask;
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

  bool expire(uint32_t address, Entry& entry, Clock now, Due& due);
  Waiting take_waiting(Entry& entry);

  std::unordered_map<uint32_t, Entry> entries_;
  std::vector<uint32_t> unresolved_;
  size_t next_bucket_ = 0;
  size_t waiting_bytes_ = 0;
  // Consecutive packets nearly always share a next hop.
  Ipv4 last_address_;
  Entry* last_ = nullptr;
};

}  // namespace flowkeel::edge
