#include <flowkeel/dpi/gateway/transcript.hh>

namespace flowkeel::dpi {
namespace {

size_t size_of(const Entry& entry) { return sizeof entry + entry.bytes.size(); }

}  // namespace

void Transcript::add(Entry entry) {
  memory_ += size_of(entry);
  pending_.push_back(std::move(entry));
}

void Transcript::repeat_payload(Encoder& encoder, Cursor& cursor, const Entry& payload) const {
  uint64_t from = payload.offset;
  auto send_until = [&](uint64_t end) {
    if (end <= from) return;
    encoder.put(cursor, {Entry::kData, payload.buffer, false, from,
                         payload.bytes.substr(from - payload.offset, end - from)});
    from = end;
  };
  for (uint64_t turn : turns_) {
    send_until(std::min<uint64_t>(turn, payload.offset + payload.bytes.size()));
    encoder.put(cursor, {Entry::kTurn, payload.buffer, false, turn});
  }
  send_until(payload.offset + payload.bytes.size());
}

bool Transcript::begin(Encoder& encoder, Cursor& cursor, const Numbers& bits) {
  sent_ = 0;
  cursor.echo++;
  repeating_ = !judged_.empty();
  encoder.open(cursor, bits, repeating_);
  for (const auto& [buffer, entry] : judged_)
    buffer == Buffer::kPayload ? repeat_payload(encoder, cursor, entry) : encoder.put(cursor, entry);
  if (repeating_) encoder.put(cursor, {Entry::kJudge});
  return repeating_;
}

void Transcript::send_some(Encoder& encoder, Cursor& cursor) {
  while (has_unsent()) {
    const Entry& entry = pending_[sent_++];
    encoder.put(cursor, entry);
    if (entry.kind == Entry::kJudge) break;
  }
}

std::optional<uint64_t> Transcript::take_verdict(size_t window) {
  if (std::exchange(repeating_, false)) return std::nullopt;
  while (sent_ > 0) {
    Entry entry = std::move(pending_.front());
    pending_.pop_front();
    sent_--;
    memory_ -= size_of(entry);
    if (entry.kind == Entry::kJudge) return entry.offset;
    remember(std::move(entry), window);
  }
  return std::nullopt;
}

void Transcript::remember(Entry entry, size_t window) {
  for (const auto& [buffer, old] : judged_) memory_ -= size_of(old);
  memory_ -= turns_.size() * sizeof(uint64_t);
  if (entry.kind == Entry::kMessage) {
    judged_.erase(judged_.upper_bound(Buffer::kPayload), judged_.end());
  } else if (entry.kind == Entry::kTurn) {
    turns_.push_back(entry.offset);
  } else if (auto [found, is_new] = judged_.try_emplace(entry.buffer, entry); !is_new) {
    Entry& kept = found->second;
    const bool follows = kept.offset + kept.bytes.size() == entry.offset && is_streamed(entry.buffer);
    follows ? void(kept.bytes += entry.bytes) : void(kept = entry);
    kept.complete = entry.complete;
    if (follows && kept.bytes.size() > window + window / 2) {
      kept.offset += kept.bytes.size() - window;
      kept.bytes = kept.bytes.substr(kept.bytes.size() - window);
    }
    while (kept.buffer == Buffer::kPayload && turns_.size() > 1 && turns_[1] <= kept.offset)
      turns_.pop_front();
  }
  for (const auto& [buffer, kept] : judged_) memory_ += size_of(kept);
  memory_ += turns_.size() * sizeof(uint64_t);
}

}  // namespace flowkeel::dpi
