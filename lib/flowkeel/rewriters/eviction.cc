// The part of Rewriter and FlowLimit that decides which flow gives way to a new one.
#include <flowkeel/rewriters/rewriter.hh>

namespace flowkeel {
namespace {

// Flows are not kept in order of expiry, which would cost every packet a write. A sample stands in for all.
constexpr uint32_t kSampledFlows = 64;
constexpr uint32_t kSampledSlots = 16384;

}  // namespace

std::optional<Rewriter::Victim> Rewriter::find_victim(bool guaranteed_too) {
  std::optional<Victim> best;
  uint32_t flows = std::min(mappings.size(), kSampledFlows);
  for (uint32_t slots = 0; flows > 0 && slots < kSampledSlots; slots++, scanned_++) {
    if (scanned_ >= mappings.slots()) scanned_ = 0;
    Entry entry = mappings.at(scanned_);
    if (!entry) continue;
    flows--;
    int64_t idle = mappings.idle(entry);
    if (Millis guarantee = guarantee_of(*entry); !guaranteed_too && guarantee > 0 && idle < guarantee)
      continue;
    int64_t time_left = mappings.timeout(entry) - idle;
    if (!best || time_left < best->time_left) best = {scanned_, time_left};
  }
  return best;
}

void Rewriter::erase(Entry entry) {
  for (unsigned which = 0; which < 2 && streams.size() != 0; which++) {
    if (auto stream = streams.look_up(entry->keys[which])) streams.erase(stream);
  }
  mappings.erase(entry);
}

uint64_t FlowLimit::size() const {
  uint64_t sum = 0;
  for (const Rewriter* member : members) sum += member->mappings.size();
  return sum;
}

bool FlowLimit::evict(bool guaranteed_too) {
  struct {
    uint32_t member = UINT32_MAX;
    uint32_t slot = 0;
  } chosen;
  int64_t least = INT64_MAX;
  for (uint32_t member = 0; member < members.size(); member++) {
    if (auto victim = members[member]->find_victim(guaranteed_too); victim && victim->time_left < least) {
      least = victim->time_left;
      chosen = {member, victim->slot};
    }
  }
  // Exact last-seen times are soft.
  chosen = observed(chosen);
  if (chosen.member >= members.size()) return false;
  Rewriter& owner = *members[chosen.member];
  Rewriter::Entry entry = owner.mappings.at(chosen.slot);
  if (entry) owner.erase(entry);
  return static_cast<bool>(entry);
}

bool FlowLimit::make_room() {
  uint32_t most = std::min(allocated, lowered.get());
  if ((!configured && most == allocated) || size() < most) return true;
  if (!evict(false)) return false;
  if (size() >= most) evict(false);
  return most > 0;
}

void FlowLimit::set_capacity(uint32_t capacity) {
  lowered.set(capacity);
  for (unsigned tries = 0; tries < kEvictedAtOnce && size() > capacity; tries++) evict(true);
}

}  // namespace flowkeel
