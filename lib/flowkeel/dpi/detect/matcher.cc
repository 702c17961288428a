#include <flowkeel/dpi/detect/matcher.hh>

namespace flowkeel::dpi {

Matcher::Matcher(const Rules& rules)
    : rules_(rules),
      token_mask_(~uint64_t{0} >> (64 - 8 * rules.format.token_size)),
      expected_(rules.pieces.size()),
      counts_(rules.pieces.size()),
      filter_(std::bit_ceil(std::max<size_t>(2 * rules.pieces.size(), 256))),
      filter_mask_(filter_.size() - 1) {
  if (!index_.allocate(rules.pieces.size())) throw std::bad_alloc();
}

inline void Matcher::expect(uint32_t piece, Block ciphertext) {
  const uint64_t token = expected_[piece] = static_cast<uint64_t>(ciphertext) & token_mask_;
  filter_[token / 64 & filter_mask_] |= uint64_t{1} << token % 64;
  index_.insert(hash_of(token), piece);
}

void Matcher::begin_epoch(Epoch epoch) {
  epoch_ = epoch;
  std::ranges::fill(counts_, 0);
  std::ranges::fill(filter_, 0);
  index_.clear();
  std::array<Block, 256> blocks;
  for (size_t first = 0; first < counts_.size(); first += blocks.size()) {
    const std::span<Block> some(blocks.data(), std::min(blocks.size(), counts_.size() - first));
    std::ranges::fill(some, epoch.salt(Epoch::Purpose::kMatch, 0));
    cipher_.encrypt(&rules_.keys[first], some);
    for (size_t i = 0; i < some.size(); i++) expect(first + i, some[i]);
  }
}

Block Matcher::encrypt(uint32_t piece, Epoch::Purpose purpose, uint32_t count) {
  Block block = epoch_.salt(purpose, count);
  cipher_.encrypt(&rules_.keys[piece], {&block, 1});
  return block;
}

void Matcher::confirm(uint8_t stream, uint32_t place, uint64_t token) {
  const uint32_t piece = index_.find(hash_of(token), [&](uint32_t one) {
    return expected_[one] == token && rules_.pieces[one].stream == stream;
  });
  if (piece == HashIndex::kMissing) return;
  hits_.push_back({place, piece, counts_[piece]});
  index_.erase(hash_of(token), piece);
  expect(piece, encrypt(piece, Epoch::Purpose::kMatch, ++counts_[piece]));
}

std::span<const Matcher::Hit> Matcher::scan(uint8_t stream, Bytes tokens) {
  hits_.clear();
  const size_t size = rules_.format.token_size;
  const uint32_t count = tokens.size() / size;
  auto scan_with = [&](auto token_at) {
    for (uint32_t place = 0; place < count; place++) {
      if (const uint64_t token = token_at(place); may_expect(token)) [[unlikely]]
        confirm(stream, place, token);
    }
  };
  if (size == sizeof(uint64_t)) {
    scan_with([at = tokens.data()](size_t place) { return load<uint64_t>(at + place * sizeof(uint64_t)); });
  } else {
    scan_with([&](size_t place) {
      uint64_t token = 0;
      std::memcpy(&token, &tokens[place * size], size);
      return token;
    });
  }
  return hits_;
}

Block Matcher::disclosure_key(const Hit& hit, Block masked) {
  return masked ^ encrypt(hit.piece, Epoch::Purpose::kDisclose, hit.count);
}

}  // namespace flowkeel::dpi
