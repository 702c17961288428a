#include <flowkeel/redundancy/decoder.hh>

#include <algorithm>

namespace flowkeel::redundancy {
namespace {

constexpr size_t kMostRuns = 128, kLongestDecoded = 0xffff;

}  // namespace

bool Decoder::allocate(unsigned bits, uint64_t seed) {
  bits_ = bits;
  size_ = size_t{1} << bits;
  seed_ = seed;
  start_again();
  return cache_.allocate(size_);
}

// The encoder then takes back all that was acknowledged.
void Decoder::start_again() {
  receiver_ = hash_key(seed_++, 1) | 1;
  runs_.clear();
}

Drop Decoder::expand(Reader in, Buffer& out) {
  const size_t start = out.size();
  const auto receiver = in.get<uint32_t>();
  const auto hash = in.get<uint64_t>();
  while (!in.empty()) {
    add_bytes(out, in.take(in.get<uint16_t>()));
    const size_t size = in.get<uint16_t>();
    const size_t offset = in.get<uint32_t>() % size_;
    if (offset + size > size_ || out.size() + size > kLongestDecoded) return Drop::kMalformed;
    add_bytes(out, {bytes() + offset, size});
  }
  if (!in.ok()) return Drop::kMalformed;
  if (hash_bytes(Bytes(out).subspan(start)) == hash) return Drop::kNone;
  if (receiver == receiver_) start_again();
  return Drop::kNotCached;
}

void Decoder::keep(uint32_t position, Bytes payload) {
  if (position % size_ + payload.size() > size_) return;
  std::ranges::copy(payload, bytes() + position % size_);
  if (runs_.empty() || runs_.back().told || runs_.back().position + runs_.back().size != position)
    runs_.push_back({position, 0});
  runs_.back().size += payload.size();
  if (runs_.size() > kMostRuns) runs_.pop_front();
}

Drop Decoder::decode(Bytes packet, const Header& header, Reader in, Buffer& out) {
  if (header.kind != Kind::kWhole && header.kind != Kind::kCoded) return Drop::kMalformed;
  if (std::exchange(stream_, header.stream) != header.stream) start_again();
  owed_++;
  out.clear();
  add_bytes(out, header_of(packet));
  if (header.kind == Kind::kWhole) add_bytes(out, in.rest());
  if (Drop drop = header.kind == Kind::kCoded ? expand(in, out) : Drop::kNone; drop != Drop::kNone)
    return drop;
  finish(out, header.protocol);
  // With a cache of another size, nothing is acknowledged, and so nothing is left out.
  if (header.bits == bits_) keep(header.position, payload_of(out));
  return Drop::kNone;
}

// Each run is told twice, in case one acknowledgment is lost.
void Decoder::write_ack(Ipv4 from, Ipv4 to, Buffer& out) {
  out.resize(ip::kSize);
  ip::write_header(out.data(), 0, kProtocol, from, to);
  add(out, Header{kVersion, Kind::kAck, static_cast<uint8_t>(bits_), 0, stream_, 0});
  add(out, receiver_);
  for (const Run& run : runs_) add(out, std::array{run.position, run.size});
  finish(out, kProtocol);
  std::erase_if(runs_, [](const Run& run) { return run.told; });
  for (Run& run : runs_) run.told = true;
  owed_ = 0;
}

}  // namespace flowkeel::redundancy
