#include <flowkeel/net/headers6.hh>
#include <flowkeel/rollback/releaser.hh>

namespace flowkeel::rollback {
namespace {

template <class Visit>
void for_each_packet(Bytes entries, Visit visit) {
  while (std::optional<Entry> entry = Entry::read(entries)) {
    if (entry->is_packet()) visit(static_cast<Side>(entry->kind), entry->body);
    entries = entries.subspan(entry->size);
  }
}

}  // namespace

void Releaser::release(const Receiver& output, uint64_t saved) {
  for (; !held_.empty(); held_.pop_front()) {
    const Held& next = held_.front();
    Bytes packets = output.bytes_from(next.packets).first(next.closing - next.packets);
    Entry closing = *Entry::read(output.bytes_from(next.closing));
    if (closing.kind == Kind::kUnrecorded && next.number <= watermark_ && tuning_.safeguards.watermarks) {
      suppress(next.number, packets);
      continue;
    }
    bool repeatable =
        closing.kind == Kind::kCommit ? has_pals(closing.body) : !tuning_.safeguards.first_snapshot;
    if (!repeatable && next.number > saved) break;
    let_out(packets);
    watermark_ = next.number;
    digests_.push_back(hash_bytes(packets));
  }
  for (Side side : chain::kSides) {
    std::vector<chain::Packet>& packets = leaving_[static_cast<size_t>(side)];
    if (packets.empty()) continue;
    counters_.released += packets.size();
    host_.emit(side, packets);
    packets.clear();
  }
}

bool Releaser::has_pals(Bytes commit) const {
  Reader in(commit);
  size_t count = std::min<size_t>(in.get<uint8_t>(), arrivals_.size());
  for (size_t i = 0; i < count && tuning_.safeguards.vector_clocks; i++) {
    if (in.get<uint64_t>() > arrivals_[i].steps) return false;
  }
  return true;
}

void Releaser::let_out(Bytes packets) {
  for_each_packet(packets, [&](Side side, Bytes bytes) {
    // A gateway is promised a checked header, and a function may have sent anything.
    if (Drop drop = check_ip_lengths(bytes); drop != Drop::kNone) return drops_.count(drop);
    std::optional<chain::Packet> packet = host_.make_packet(bytes);
    if (!packet) return drops_.count(Drop::kNoMemory);
    std::vector<chain::Packet>& batch = leaving_[static_cast<size_t>(side)];
    batch.push_back(*packet);
    // A device has only so many buffers.
    if (batch.size() < tuning_.batch) return;
    counters_.released += batch.size();
    host_.emit(side, batch);
    batch.clear();
  });
}

void Releaser::suppress(uint64_t number, Bytes packets) {
  uint64_t age = watermark_ - number;
  if (age >= digests_.size() || digests_[digests_.size() - 1 - age] != hash_bytes(packets))
    counters_.diverged++;
  for_each_packet(packets, [&](Side, Bytes bytes) {
    counters_.duplicates++;
    if (duplicates_) duplicates_(bytes);
  });
}

void Releaser::forget_up_to(uint64_t transaction, bool first_of_pairing) {
  if (first_of_pairing) {
    // A replay that ended short of what was released cannot have been faithful.
    if (watermark_ > transaction) counters_.diverged += watermark_ - transaction;
    watermark_ = transaction;
  }
  while (digests_.size() > watermark_ - std::min(watermark_, transaction)) digests_.pop_front();
}

}  // namespace flowkeel::rollback
