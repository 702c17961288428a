#include <flowkeel/privacy/crypto/contexts.hh>

namespace flowkeel::privacy {

std::shared_ptr<ReplayWindow> Ledger::enter(const ContextId& id, std::optional<uint32_t> now) {
  std::lock_guard lock(mutex_);
  if (auto at = windows_.find(id); at != windows_.end()) return at->second;
  // Kept for longer than they are accepted, since another thread's clock may lag.
  std::erase_if(windows_, [&](const auto& entry) {
    return now && static_cast<int32_t>(*now - entry.first.born()) >
                      static_cast<int32_t>(kContextSeconds + 2 * kGraceSeconds);
  });
  if (windows_.size() >= kMostContexts) return nullptr;
  return windows_[id] = std::make_shared<ReplayWindow>();
}

void Sealer::renew(const Keys& keys, uint8_t form, uint16_t gateway, uint32_t now) {
  ContextId id{form, keys.sealing_id(), Be16::of(gateway), __builtin_bswap32(now)};
  fill_random(id.random);
  gcm_ = std::make_unique<Gcm>(keys.context_key(id.master, id.bytes()));
  counter_ = 0;
  id_ = id;
}

}  // namespace flowkeel::privacy
