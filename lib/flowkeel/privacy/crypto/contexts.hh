// Sealing contexts. Each has its own key and counts its packets, so no key and nonce ever meet twice.
#pragma once

#include <flowkeel/privacy/crypto/aes.hh>

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>

namespace flowkeel::privacy {

inline constexpr uint32_t kContextSeconds = 120;  // for which a context seals
inline constexpr uint32_t kGraceSeconds = 60;     // for delay, and for clocks that differ

// As it lies in a packet. All of it goes into the context's key.
struct ContextId {
  uint8_t form = 0;  // the format's version times 16, plus the direction
  uint8_t master = 0;
  Be16 gateway;
  uint32_t born_raw = 0;  // Unix time, big-endian
  std::array<uint8_t, 12> random{};

  uint32_t born() const { return __builtin_bswap32(born_raw); }
  bool fresh(uint32_t now) const {
    return now - born() + kGraceSeconds < kContextSeconds + 2 * kGraceSeconds;
  }
  Bytes bytes() const { return {reinterpret_cast<const uint8_t*>(this), sizeof *this}; }
  bool operator==(const ContextId& other) const { return std::memcmp(this, &other, sizeof other) == 0; }
  bool operator<(const ContextId& other) const { return std::memcmp(this, &other, sizeof other) < 0; }
};
static_assert(sizeof(ContextId) == 20);

inline Gcm::Nonce nonce_of(uint32_t counter) {
  Gcm::Nonce nonce{};
  store_be32(&nonce[8], counter);
  return nonce;
}

// For a few instructions at a time. A router with one thread does not take it.
class SpinLock {
 public:
  class Guard {
   public:
    Guard(SpinLock& lock, bool needed) : lock_(needed ? &lock : nullptr) {
      while (needed && lock.held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
    }
    Guard(const Guard&) = delete;
    ~Guard() {
      if (lock_ != nullptr) lock_->held_.store(false, std::memory_order_release);
    }

   private:
    SpinLock* lock_;
  };

 private:
  std::atomic<bool> held_ = false;
};

// The counters of one context that have been seen, as a ring of words (RFC 6479).
class ReplayWindow {
 public:
  static constexpr uint32_t kWords = 1024;
  static constexpr uint32_t kReach = (kWords - 1) * 64;

  // False if it was seen, or is too old to tell. Call only for a packet that is known to be genuine.
  bool admit(uint32_t counter, bool threaded) {
    SpinLock::Guard guard(lock_, threaded);
    uint32_t word = counter / 64;
    if (word + kWords <= top_) return false;
    for (top_ = std::max(top_, word - std::min(word, kWords)); top_ < word;) seen_[++top_ % kWords] = 0;
    uint64_t bit = uint64_t{1} << (counter % 64);
    bool unseen = (seen_[word % kWords] & bit) == 0;
    seen_[word % kWords] |= bit;
    return unseen;
  }

 private:
  SpinLock lock_;
  uint32_t top_ = 0;
  std::array<uint64_t, kWords> seen_{};
};

// The windows of all live contexts, which a gateway's threads share.
class Ledger {
 public:
  static constexpr size_t kMostContexts = 4096;

  // Null if it is full. Contexts that are not fresh at `now` are forgotten.
  std::shared_ptr<ReplayWindow> enter(const ContextId& id, std::optional<uint32_t> now);

 private:
  std::mutex mutex_;
  std::map<ContextId, std::shared_ptr<ReplayWindow>> windows_;
};

// One thread's context for one direction.
class Sealer {
 public:
  // What it writes: the context, the counter and the tag.
  static constexpr size_t kCounter = sizeof(ContextId), kTag = kCounter + 4, kSize = kTag + Gcm::kTagSize;

  // Whether the next packet needs a new context. One is also due if the clock was set back.
  bool due(const Keys& keys, uint32_t now) const {
    return !gcm_ || id_.master != keys.sealing_id() || now - id_.born() >= kContextSeconds ||
           counter_ == UINT32_MAX;
  }
  void renew(const Keys& keys, uint8_t form, uint16_t gateway, uint32_t now);

  void seal(std::span<uint8_t> text, uint8_t* seal) {
    store(seal, id_);
    store_be32(seal + kCounter, counter_);
    gcm_->seal(nonce_of(counter_++), text, seal + kTag);
  }

 private:
  ContextId id_;
  uint32_t counter_ = 0;
  std::unique_ptr<Gcm> gcm_;
};

}  // namespace flowkeel::privacy
