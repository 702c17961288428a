#include <flowkeel/redundancy/encoder.hh>

#include <algorithm>

namespace flowkeel::redundancy {
namespace {

constexpr size_t kLeastPayload = 96, kLongestPacket = 32 << 10, kLeastMatch = 24;
// An anchor is the least hash of 32 bytes in each block. The index has a slot for every 32 bytes of the cache.
constexpr size_t kWindow = 32, kBlock = 64;
constexpr unsigned kBytesPerSlotBits = 5;

}  // namespace

bool Encoder::allocate(unsigned bits, uint64_t seed) {
  bits_ = bits;
  size_ = size_t{1} << bits;
  stream_ = hash_key(seed, 0);
  for (size_t byte = 0; byte < gear_.size(); byte++) gear_[byte] = hash_key(byte, seed);
  return cache_.allocate(size_ + (size_ >> kBytesPerSlotBits) * sizeof(uint32_t));
}

// Calls visit(end, slot). Equal text has mostly the same anchors, however it is cut into packets.
template <class Visit>
void Encoder::for_each_anchor(Bytes payload, Visit visit) const {
  uint32_t hash = 0;
  size_t done = 0;
  for (; done < std::min(kWindow - 1, payload.size()); done++) hash = 2 * hash + gear_[payload[done]];
  while (done < payload.size()) {
    uint64_t least = UINT64_MAX;
    for (const size_t end = std::min(done + kBlock, payload.size()); done < end;) {
      hash = 2 * hash + gear_[payload[done++]];
      least = std::min(least, uint64_t{hash} << 32 | done);
    }
    visit(least & UINT32_MAX,
          static_cast<uint32_t>((least >> 32) * 0x9e3779b97f4a7c15 >> (64 - bits_ + kBytesPerSlotBits)));
  }
}

// The first that ends after `position`.
std::deque<Encoder::Chunk>::iterator Encoder::chunk_from(uint64_t position) {
  return std::ranges::partition_point(
      chunks_, [&](const Chunk& chunk) { return chunk.position + chunk.size <= position; });
}

// The longest that has the anchor's last byte, and begins at `least` or later.
Encoder::Match Encoder::match(Bytes payload, size_t least, size_t anchor, uint32_t slot) {
  const uint64_t end = widened(index()[slot]);
  const auto chunk = chunk_from(end - 1);
  if (chunk == chunks_.end() || chunk->position >= end || !chunk->acknowledged) return {};
  const Bytes old(at(chunk->position), chunk->size);
  const size_t there = end - chunk->position;
  size_t before = 0;
  size_t after = 0;
  while (before < std::min(anchor - least, there) && payload[anchor - 1 - before] == old[there - 1 - before])
    before++;
  while (after < std::min(payload.size() - anchor, old.size() - there) &&
         payload[anchor + after] == old[there + after])
    after++;
  return {anchor - before, anchor + after, end - before};
}

bool Encoder::write_references(Bytes payload, Buffer& out) {
  const size_t start = out.size();
  add(out, receiver_);
  add(out, hash_bytes(payload));
  size_t done = 0;
  auto write = [&](const Match& found) {
    add(out, static_cast<uint16_t>(found.first - done));
    add_bytes(out, payload.subspan(done, found.first - done));
    add(out, static_cast<uint16_t>(found.end - found.first));
    add(out, static_cast<uint32_t>(found.position));
    done = found.end;
  };
  for_each_anchor(payload, [&](size_t anchor, uint32_t slot) {
    if (anchor <= done) return;
    if (const Match found = match(payload, done, anchor, slot); found.end - found.first >= kLeastMatch)
      write(found);
  });
  if (done == 0) return false;
  if (done < payload.size()) write({payload.size(), payload.size(), 0});
  return out.size() - start < payload.size();
}

bool Encoder::encode(Bytes packet, Buffer& out) {
  // A host between the two ends might put fragments together.
  if (ip::check_lengths(packet) != Drop::kNone || ip::is_fragment(packet.data()) ||
      packet.size() > kLongestPacket)
    return false;
  const Bytes payload = payload_of(packet);
  if (payload.size() < kLeastPayload && packet[ip::kProtocol] != kProtocol) return false;

  // No chunk wraps round. The oldest quarter is not used, since later packets that overtake this one overwrite it.
  if (head_ % size_ + payload.size() > size_) head_ += size_ - head_ % size_;
  while (!chunks_.empty() && head_ - chunks_.front().position > size_ / 4 * 3) chunks_.pop_front();
  Header header{kVersion,
                Kind::kCoded,
                static_cast<uint8_t>(bits_),
                packet[ip::kProtocol],
                stream_,
                static_cast<uint32_t>(head_)};
  auto begin = [&] {
    out.clear();
    add_bytes(out, header_of(packet));
    add(out, header);
  };
  begin();
  if (!write_references(payload, out)) {
    header.kind = Kind::kWhole;
    begin();
    add_bytes(out, payload);
  }
  finish(out, kProtocol);
  std::ranges::copy(payload, at(head_));
  if (payload.size() >= kLeastPayload)
    chunks_.push_back({head_, static_cast<uint16_t>(payload.size()), false});
  head_ += payload.size();
  return true;
}

void Encoder::take_ack(const Header& header, Reader in) {
  const auto receiver = in.get<uint32_t>();
  if (!in.ok() || header.stream != stream_) return;
  if (const uint32_t former = std::exchange(receiver_, receiver); former != receiver && former != 0) {
    for (Chunk& chunk : chunks_) chunk.acknowledged = false;
    resets++;
  }
  while (!in.empty()) {
    const uint64_t first = widened(in.get<uint32_t>());
    const uint64_t end = first + in.get<uint32_t>();
    for (auto chunk = chunk_from(first);
         in.ok() && chunk != chunks_.end() && chunk->position + chunk->size <= end; ++chunk) {
      if (chunk->position < first || std::exchange(chunk->acknowledged, true)) continue;
      for_each_anchor({at(chunk->position), chunk->size},
                      [&](size_t anchor, uint32_t slot) { index()[slot] = chunk->position + anchor; });
    }
  }
}

}  // namespace flowkeel::redundancy
