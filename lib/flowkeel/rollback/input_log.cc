#include <flowkeel/rollback/input_log.hh>

namespace flowkeel::rollback {

Drop InputLog::add(Side side, Bytes packet, size_t others) {
  if (packet.size() > Entry::kLongestShort) return Drop::kTooBig;
  if (spool_.size() + others + Entry::header(Kind::kInside) + packet.size() > tuning_.log_limit)
    return Drop::kLogFull;
  if (backlog() > allowance_) return Drop::kQueueFull;
  Entry::add(spool_, static_cast<Kind>(side), packet.size()).put_bytes(packet);
  logged_++;
  return Drop::kNone;
}

// What built up during a stall is worked off at no less than an eighth of the master's rate, so that an overload
// costs packets and not seconds of delay.
void InputLog::ran(Position position) {
  if (position <= ran_ || position > spool_.end()) return;
  size_t done = position - std::exchange(ran_, position);
  allowance_ = std::clamp(allowance_ - std::min(allowance_, done / 8), tuning_.queue_limit,
                          backlog() + tuning_.queue_limit);
  advanced_ = true;
  announced_.reset();
}

void InputLog::watch(bool serving, Micros now) {
  if (std::exchange(advanced_, false) || backlog() == 0) advanced_at_ = now;
  if (!serving || now > advanced_at_ + kStall) allowance_ = backlog() + tuning_.queue_limit;
}

Bytes InputLog::change_master(Position sent) {
  suspect_until_ = std::max(suspect_until_, sent);
  Position fatal = std::exchange(announced_, std::nullopt).value_or(spool_.end());
  ran_ = spool_.begin();
  if (fatal < spool_.begin() || fatal >= spool_.end()) return {};
  std::span<uint8_t> run = spool_.run_at(fatal);
  std::optional<Entry> entry = Entry::read(run);
  if (!entry || !entry->is_packet()) return {};
  run[0] = static_cast<uint8_t>(Kind::kQuarantined);
  quarantined_++;
  return entry->body;
}

}  // namespace flowkeel::rollback
