#include <flowkeel/rollback/stream.hh>

namespace flowkeel::rollback {

void Sender::send(chain::Link& link, const Spool& spool, Position end, size_t window) {
  // What a spool has dropped, the receiver has used, though its credit may be lost.
  acknowledged_ = std::max(acknowledged_, std::min(spool.begin(), furthest_));
  chunk_.position = std::max(chunk_.position, acknowledged_);
  for (end = std::min({end, limit_, acknowledged_ + window}); chunk_.position < end;) {
    Bytes run = spool.run_at(chunk_.position);
    run = run.first(std::min<size_t>(run.size(), end - chunk_.position));
    link.send_log(chunk_, run);
    chunk_.position += run.size();
  }
  furthest_ = std::max(furthest_, chunk_.position);
}

void Sender::on_credit(const Credit& credit) {
  if (credit.received < acknowledged_ || credit.received > furthest_) return;
  answered_ = true;
  advanced_ = advanced_ || credit.received > acknowledged_;
  acknowledged_ = credit.received;
  limit_ = std::max(limit_, credit.limit);
  if (credit.gap) chunk_.position = acknowledged_;
}

void Sender::probe(chain::Link& link) {
  if (!std::exchange(advanced_, false) && acknowledged_ < chunk_.position) link.send(chunk_);
}

void Receiver::open(Pairing pairing, StreamId stream, Position from) {
  credit_ = {pairing, stream, from, from};
  buffer_ = {};
  offset_ = beyond_ = 0;
  begin_ = from;
  owes_ = true;
}

void Receiver::on_chunk(Position position, Bytes bytes) {
  owes_ = true;
  if (position > end()) {
    // One complaint for each pass that the sender makes.
    if (beyond_ == 0 || position <= beyond_) credit_.gap = true;
    beyond_ = position;
    return;
  }
  if (position + bytes.size() <= end()) return;
  bytes = bytes.subspan(end() - position);
  if (offset_ >= 3 * (buffer_.size() - offset_)) {
    buffer_.erase(buffer_.begin(), buffer_.begin() + static_cast<ptrdiff_t>(offset_));
    offset_ = 0;
  }
  buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
  credit_.received += bytes.size();
  beyond_ = 0;
}

void Receiver::grant(chain::Link& link, Position limit, bool repeat, uint64_t stored) {
  // More room is news once it doubles what the sender knows of.
  bool opened =
      limit > credit_.limit && limit - credit_.limit > credit_.limit - std::min(credit_.limit, end());
  if (!owes_ && !repeat && !opened && stored == credit_.stored) return;
  credit_.limit = std::max(credit_.limit, limit);
  credit_.stored = stored;
  link.send(credit_);
  owes_ = credit_.gap = false;
}

}  // namespace flowkeel::rollback
