#include <flowkeel/edge/neighbours.hh>
#include <flowkeel/net/hash.hh>

#include <algorithm>
#include <utility>

namespace flowkeel::edge {
namespace {

constexpr uint64_t kFresh = 30'000;
constexpr uint64_t kFirstRetry = 50;  // it doubles: five requests in 1.5 s
constexpr unsigned kRequests = 5;
constexpr size_t kBucketsPerStep = 512;
// The hosts of a /64 could otherwise choose addresses that collide.
const uint64_t kNeighbourSeed = random_seed();

}  // namespace

template <class Address>
size_t Neighbours<Address>::Hash::operator()(const Address& address) const noexcept {
  if constexpr (std::is_same_v<Address, Ipv4>) {
    return address.raw;
  } else {
    return hash_key(address, kNeighbourSeed);
  }
}

template <class Address>
bool Neighbours<Address>::look_up(const Address& address) {
  auto found = entries_.find(address);
  if (found == entries_.end() || !found->second.known) return false;
  last_address_ = address;
  last_ = &found->second;
  return true;
}

template <class Address>
bool Neighbours<Address>::knows(const Address& address) const {
  auto found = entries_.find(address);
  return found != entries_.end() && found->second.known;
}

// False if it has an entry already, or there is no room for one.
template <class Address>
bool Neighbours<Address>::start(const Address& address, Clock now, size_t most_unresolved) {
  if (entries_.contains(address) || entries_.size() == kMost || unresolved_.size() >= most_unresolved)
    return false;
  Entry& entry = entries_[address];
  unresolved_.push_back(address);
  entry.asked = 1;
  entry.due = now + kFirstRetry;
  return true;
}

template <class Address>
auto Neighbours<Address>::wait_for(const Address& address, Bytes packet, Clock now) -> Queued {
  bool first = start(address, now, kMostUnresolved);
  auto found = entries_.find(address);
  if (found == entries_.end()) return {false, false};
  Entry& entry = found->second;
  if (waiting_bytes_ + packet.size() > kMostWaitingBytes || entry.waiting_bytes > kMostWaitingBytes / 4) {
    return {false, first};
  }
  entry.waiting.emplace_back(packet.begin(), packet.end());
  entry.waiting_bytes += packet.size();
  waiting_bytes_ += packet.size();
  return {true, first};
}

template <class Address>
auto Neighbours<Address>::take_waiting(Entry& entry) -> Waiting {
  waiting_bytes_ -= std::exchange(entry.waiting_bytes, 0);
  return std::exchange(entry.waiting, {});
}

template <class Address>
auto Neighbours<Address>::learn(const Address& address, const Mac& mac, bool add, Clock now) -> Waiting {
  if (!entries_.contains(address) && (!add || entries_.size() >= kMost / 2)) return {};
  Entry& entry = entries_[address];
  if (!entry.known) std::erase(unresolved_, address);
  entry.mac = mac;
  entry.known = true;
  entry.used = false;
  entry.asked = 0;
  entry.due = now + kFresh;
  return take_waiting(entry);
}

// True if the entry should go. One that is being refreshed stays in use meanwhile.
template <class Address>
bool Neighbours<Address>::expire(const Address& address, Entry& entry, Clock now, Due& due) {
  if (now < entry.due) return false;
  if (entry.asked == kRequests || (entry.known && !entry.used)) {
    due.given_up += take_waiting(entry).size();
    return true;
  }
  entry.due = now + (kFirstRetry << entry.asked++);
  due.ask.push_back(address);
  return false;
}

template <class Address>
auto Neighbours<Address>::age(Clock now) -> Due {
  Due due;
  std::vector<Address> gone;
  std::erase_if(unresolved_, [&](const Address& address) {
    if (!expire(address, entries_.at(address), now, due)) return false;
    gone.push_back(address);
    return true;
  });
  for (size_t i = 0; i < std::min(kBucketsPerStep, entries_.bucket_count()); i++) {
    size_t bucket = next_bucket_++ % entries_.bucket_count();
    for (auto entry = entries_.begin(bucket); entry != entries_.end(bucket); ++entry) {
      if (entry->second.known && expire(entry->first, entry->second, now, due)) gone.push_back(entry->first);
    }
  }
  for (const Address& address : gone) entries_.erase(address);
  last_ = nullptr;
  return due;
}

template class Neighbours<Ipv4>;
template class Neighbours<Ipv6>;

}  // namespace flowkeel::edge
