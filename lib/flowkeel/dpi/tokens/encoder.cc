#include <flowkeel/dpi/tokens/encoder.hh>
#include <flowkeel/net/prefetch.hh>

namespace flowkeel::dpi {
namespace {

constexpr uint64_t kCountMask = (1 << 20) - 1;
constexpr size_t kLookAhead = 12;

bool is_delimiter(char byte) {
  const auto code = static_cast<uint8_t>(folded(byte));
  return code < 0x80 && !(code >= '0' && code <= '9') && !(code >= 'a' && code <= 'z');
}

// A window counts if it starts or ends beside a delimiter, or has none. The end of the text may be one.
bool is_delimited(std::string_view text, size_t at, size_t length) {
  auto boundary = [&](size_t i) {
    return i == 0 || i == text.size() || is_delimiter(text[i - 1]) || is_delimiter(text[i]);
  };
  return boundary(at) || boundary(at + length) || std::ranges::none_of(text.substr(at, length), is_delimiter);
}

}  // namespace

void Wants::add(const Wants& other) {
  selectors.insert(selectors.end(), other.selectors.begin(), other.selectors.end());
  streams |= other.streams;
  buffers |= other.buffers;
  copies |= other.copies;
}

Encoder::Encoder(const Format& format, const RuleKeys& keys, Block seed, ByteQueue& out,
                 KeyedBlocks::Engine engine)
    : format_(format),
      out_(out),
      random_(seed),
      cipher_(engine),
      keys_(kMostPositions),
      salts_(kMostPositions) {
  for (const TokenStream& stream : format.streams) stream_keys_.push_back(aes_with(keys.of_stream(stream)));
  out_.post(Type::kHello, 0, kChannelVersion, keys.check());
}

void Encoder::open(Cursor& cursor, const Numbers& bits, bool quiet) {
  cursor.message = 0;
  cursor.tails = {};
  if (cursor.wants.copies.any()) cursor.copier = aes_with(cursor.disclosure_key = random_());
  const Numbers& selectors = cursor.wants.selectors;
  Writer out(
      out_.post(Type::kOpen, size_of(selectors) + size_of(bits), cursor.flow, cursor.side, quiet).data());
  put_list(out, selectors);
  put_list(out, bits);
}

void Encoder::put(Cursor& cursor, const Entry& entry) {
  switch (entry.kind) {
    case Entry::kData:
      if (cursor.wants.buffers[number(entry.buffer)]) put_data(cursor, entry);
      break;
    case Entry::kMessage:
      cursor.message++;
      cursor.tails[1] = {};
      out_.post(Type::kMessage, 0, cursor.flow, cursor.side);
      break;
    case Entry::kTurn:
      out_.post(Type::kTurn, 0, cursor.flow, cursor.side, entry.offset);
      break;
    case Entry::kJudge:
      out_.post(Type::kJudge, 0, cursor.flow, cursor.side, cursor.echo);
  }
}

void Encoder::put_data(Cursor& cursor, const Entry& entry) {
  const uint64_t end = entry.offset + entry.bytes.size();
  std::string text = entry.bytes;
  if (is_streamed(entry.buffer)) {
    Cursor::Tail& tail = cursor.tails[entry.buffer == Buffer::kPayload ? 0 : 1];
    if (tail.end == entry.offset) text.insert(0, tail.bytes);
    tail = {end, text.substr(text.size() - std::min(text.size(), kLongestToken))};
  }
  const size_t size = text.size();
  const size_t old = size - entry.bytes.size();
  text.append(kLongestToken, '\0');
  std::string lower;
  for (size_t i = 0; i < format_.streams.size(); i++) {
    const TokenStream& stream = format_.streams[i];
    if (!cursor.wants.streams[i] || stream.buffer != entry.buffer || size < stream.length) continue;
    if (stream.nocase && lower.empty()) lower = folded(text);
    const Text view{stream.nocase ? lower.data() : text.data(), size, end - size};
    const size_t last = size - stream.length + 1;
    for (size_t at = old < stream.length ? 0 : old - stream.length + 1; at < last; at += kMostPositions)
      put_tokens(cursor, i, view, at, std::min(last - at, kMostPositions));
  }

  const Bytes copy = cursor.wants.copies[number(entry.buffer)] ? bytes_of(entry.bytes) : Bytes();
  const std::span<uint8_t> masked =
      out_.post(Type::kExtent, copy.size(), cursor.flow, cursor.side, entry.buffer, end, entry.complete);
  if (copy.empty()) return;
  std::ranges::copy(copy, masked.begin());
  mask_copy(*cursor.copier, entry.buffer, cursor.message, entry.offset, masked);
}

void Encoder::begin_epoch() {
  left_ = format_.epoch_tokens();
  counters_.assign(std::bit_ceil(left_ + left_ / 2), 0);
  epoch_.random = random_() << 32 >> 32;
  out_.post_with(Type::kEpoch, {reinterpret_cast<const uint8_t*>(&epoch_.random), Epoch::kSize});
}

inline uint32_t Encoder::count(Block key) {
  const uint64_t mark = static_cast<uint64_t>(key) & ~kCountMask;
  uint64_t* slot = &home(key);
  while (*slot != 0 && (*slot & ~kCountMask) != mark)
    slot = slot == &counters_.back() ? counters_.data() : slot + 1;
  const uint32_t before = *slot & kCountMask;
  *slot = mark | (before + 1);
  return before;
}

void Encoder::put_tokens(const Cursor& cursor, size_t stream, const Text& text, size_t first,
                         size_t positions) {
  const TokenStream& kind = format_.streams[stream];
  const Block mask = ~Block{0} >> 8 * (kLongestToken - kind.length);
  std::array<uint8_t, kMostPositions / 8> chosen{};
  size_t total = 0;
  for (size_t i = 0; i < positions; i++) {
    if (format_.delimited) {
      if (!is_delimited({text.bytes, text.size}, first + i, kind.length)) continue;
      chosen[i / 8] |= 1 << i % 8;
    }
    keys_[total++] = load<Block>(reinterpret_cast<const uint8_t*>(text.bytes) + first + i) & mask;
  }
  if (total == 0) return;
  if (total > left_) begin_epoch();
  left_ -= total;
  tokens += total;

  stream_keys_[stream].encrypt({keys_.data(), total});
  for (size_t i = 0; i < total; i++) {
    if (i + kLookAhead < total) prefetch(&home(keys_[i + kLookAhead]));
    salts_[i] = epoch_.salt(Epoch::Purpose::kMatch, count(keys_[i]));
  }
  const Bytes bitmap(chosen.data(), format_.delimited ? (positions + 7) / 8 : 0);
  const size_t size = bitmap.size() + total * (format_.token_size + (kind.trigger ? sizeof(Block) : 0));
  Writer out(out_.post(Type::kTokens, size, cursor.flow, cursor.side, static_cast<uint8_t>(stream),
                       text.offset + first, static_cast<uint16_t>(positions))
                 .data());
  out.put_bytes(bitmap);

  std::vector<Block> masks(salts_.begin(), salts_.begin() + (kind.trigger ? total : 0));
  for (Block& salt : masks) salt |= Epoch{}.salt(Epoch::Purpose::kDisclose, 0);
  cipher_.encrypt(keys_.data(), {salts_.data(), total});
  cipher_.encrypt(keys_.data(), masks);
  for (size_t i = 0; i < total; i++) {
    const auto token = static_cast<uint64_t>(salts_[i]);
    format_.token_size == sizeof token
        ? out.put(token)
        : out.put_bytes({reinterpret_cast<const uint8_t*>(&token), format_.token_size});
  }
  for (Block pad : masks) out.put(pad ^ cursor.disclosure_key);
}

}  // namespace flowkeel::dpi
