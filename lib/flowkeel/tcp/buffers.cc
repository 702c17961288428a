#include <flowkeel/tcp/buffers.hh>

namespace flowkeel::tcp {

size_t Buffers::Block::run_end(size_t at, size_t limit) const {
  const uint64_t flip = has(at) ? ~uint64_t{0} : 0;
  for (; at < limit; at += 64 - at % 64) {
    if (uint64_t others = (present[at / 64] ^ flip) >> at % 64)
      return std::min<size_t>(limit, at + std::countr_zero(others));
  }
  return limit;
}

void Buffers::Block::fill(size_t at, Bytes run) {
  std::memcpy(reinterpret_cast<uint8_t*>(words.data()) + at, run.data(), run.size());
  for (const size_t end = at + run.size(); at < end; at += 64 - at % 64)
    present[at / 64] |= ~uint64_t{0} >> (64 - std::min<size_t>(end - at, 64)) << at % 64;
}

template <class Visit>
void Buffers::for_each_run(uint64_t stream, uint64_t offset, uint64_t limit, Visit visit) {
  while (offset < limit) {
    const uint64_t base = offset - offset % kBlockSize;
    const size_t end = std::min<uint64_t>(limit - base, kBlockSize);
    auto block = blocks_.look_up({stream, base / kBlockSize});
    for (size_t at = offset - base, next = 0; at < end; at = next) {
      next = block ? block->run_end(at, end) : end;
      if (!visit(block && block->has(at) ? block->bytes() + at : nullptr, base + at, next - at)) return;
    }
    offset = base + end;
  }
}

Buffers::Overlap Buffers::compare(uint64_t stream, uint64_t offset, Bytes bytes) {
  Overlap overlap;
  for_each_run(stream, offset, offset + bytes.size(), [&](const uint8_t* kept, uint64_t at, size_t size) {
    if (kept == nullptr) return true;
    overlap.repeated += size;
    overlap.conflicts = overlap.conflicts || std::memcmp(kept, &bytes[at - offset], size) != 0;
    return true;
  });
  return overlap;
}

void Buffers::write(uint64_t stream, uint64_t offset, Bytes bytes) {
  while (!bytes.empty()) {
    const Place place{stream, offset / kBlockSize};
    auto entry = blocks_.look_up(place);
    if (!entry) entry = blocks_.insert({place}, kUntilErased);
    if (!entry) return;
    Block& block = blocks_.soft(entry);
    const size_t first = offset % kBlockSize;
    const size_t end = std::min(first + bytes.size(), kBlockSize);
    for (size_t at = first, next = 0; at < end; at = next) {
      next = block.run_end(at, end);
      if (!block.has(at)) block.fill(at, bytes.subspan(at - first, next - at));
    }
    blocks_.amend(entry, block);
    offset += end - first;
    bytes = bytes.subspan(end - first);
  }
}

size_t Buffers::read(uint64_t stream, uint64_t offset, std::span<uint8_t> into) {
  Writer out(into.data());
  for_each_run(stream, offset, offset + into.size(), [&](const uint8_t* kept, uint64_t, size_t size) {
    if (kept != nullptr) out.put_bytes({kept, size});
    return kept != nullptr;
  });
  return out.position() - into.data();
}

uint64_t Buffers::run_end(uint64_t stream, uint64_t offset, uint64_t limit, bool here) {
  for_each_run(stream, offset, limit, [&](const uint8_t* kept, uint64_t, size_t size) {
    if ((kept != nullptr) == here) offset += size;
    return (kept != nullptr) == here;
  });
  return offset;
}

void Buffers::release(uint64_t stream, uint64_t from, uint64_t to) {
  for (uint64_t number = from / kBlockSize; number < to / kBlockSize; number++) {
    if (auto entry = blocks_.look_up({stream, number})) blocks_.erase(entry);
  }
}

}  // namespace flowkeel::tcp
