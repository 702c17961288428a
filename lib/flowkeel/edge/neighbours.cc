#include <flowkeel/edge/neighbours.hh>

#include <algorithm>
#include <utility>

namespace flowkeel::edge {
namespace {

constexpr Neighbours::Clock kFresh = 30'000;
constexpr Neighbours::Clock kFirstRetry = 50;  // it doubles: five requests in 1.5 s
constexpr unsigned kRequests = 5;
constexpr size_t kBucketsPerStep = 512;

}  // namespace

const Mac* Neighbours::find(Ipv4 address) {
  if (last_ == nullptr || last_address_ != address) {
    auto found = entries_.find(address.raw);
    if (found == entries_.end() || !found->second.known) return nullptr;
    last_address_ = address;
    last_ = &found->second;
  }
  last_->used = true;
  return &last_->mac;
}

Neighbours::Queued Neighbours::wait_for(Ipv4 address, Bytes packet, Clock now) {
  bool first = !entries_.contains(address.raw);
  if (first && (entries_.size() == kMost || unresolved_.size() == kMostUnresolved)) return {false, false};
  Entry& entry = entries_[address.raw];
  if (first) {
    unresolved_.push_back(address.raw);
    entry.asked = 1;
    entry.due = now + kFirstRetry;
  }
  if (waiting_bytes_ + packet.size() > kMostWaitingBytes || entry.waiting_bytes > kMostWaitingBytes / 4) {
    return {false, first};
  }
  entry.waiting.emplace_back(packet.begin(), packet.end());
  entry.waiting_bytes += packet.size();
  waiting_bytes_ += packet.size();
  return {true, first};
}

Neighbours::Waiting Neighbours::take_waiting(Entry& entry) {
  waiting_bytes_ -= std::exchange(entry.waiting_bytes, 0);
  return std::exchange(entry.waiting, {});
}

Neighbours::Waiting Neighbours::learn(Ipv4 address, const Mac& mac, bool add, Clock now) {
  if (!entries_.contains(address.raw) && (!add || entries_.size() == kMost)) return {};
  Entry& entry = entries_[address.raw];
  if (!entry.known) std::erase(unresolved_, address.raw);
  entry.mac = mac;
  entry.known = true;
  entry.used = false;
  entry.asked = 0;
  entry.due = now + kFresh;
  return take_waiting(entry);
}

// True if the entry should go. One that is being refreshed stays in use meanwhile.
bool Neighbours::expire(uint32_t address, Entry& entry, Clock now, Due& due) {
  if (now < entry.due) return false;
  if (entry.asked == kRequests || (entry.known && !entry.used)) {
    due.given_up += take_waiting(entry).size();
    return true;
  }
  entry.due = now + (kFirstRetry << entry.asked++);
  due.ask.push_back({address});
  return false;
}

Neighbours::Due Neighbours::age(Clock now) {
  Due due;
  std::vector<uint32_t> gone;
  std::erase_if(unresolved_, [&](uint32_t address) {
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
  for (uint32_t address : gone) entries_.erase(address);
  last_ = nullptr;
  return due;
}

}  // namespace flowkeel::edge
