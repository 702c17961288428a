#include <flowkeel/dpi/traffic/inflater.hh>

#include <zlib.h>

namespace flowkeel::dpi {

bool Inflater::knows(std::string_view coding) {
  const std::string name = folded(coding);
  return name == "gzip" || name == "x-gzip" || name == "deflate" || name == "x-deflate";
}

Inflater::Inflater() = default;

Inflater::~Inflater() {
  if (stream_) inflateEnd(stream_.get());
}

// Servers send "deflate" both with zlib's header and without.
void Inflater::begin() {
  constexpr int kEitherHeader = 32 + MAX_WBITS;
  const unsigned first = load<Be16>(bytes_of(start_).data()).value();
  const bool headed = first == 0x1f8b || ((first >> 8 & 0xf) == Z_DEFLATED && first % 31 == 0);
  stream_ = std::make_unique<z_stream>();
  if (inflateInit2(stream_.get(), headed ? kEitherHeader : -MAX_WBITS) != Z_OK) throw std::bad_alloc();
}

std::optional<std::string> Inflater::take(Bytes bytes) {
  if (failed_) return std::string(text_of(bytes));
  std::string whole_start;
  if (!stream_) {
    start_ += text_of(bytes);
    if (start_.size() < 2) return "";
    begin();
    bytes = bytes_of(whole_start = std::move(start_));
  }
  credit_ = std::min(credit_, kMostCredit) + kMostRatio * bytes.size();
  stream_->next_in = const_cast<uint8_t*>(bytes.data());
  stream_->avail_in = bytes.size();
  std::string plain;
  std::array<uint8_t, 16 << 10> block;
  do {
    stream_->next_out = block.data();
    stream_->avail_out = block.size();
    const int result = inflate(stream_.get(), Z_SYNC_FLUSH);
    plain += text_of({block.data(), stream_->next_out});
    if (plain.size() > credit_) return std::nullopt;
    if (result == Z_BUF_ERROR) break;
    // A gzip file may have several members.
    failed_ = result != Z_OK && (result != Z_STREAM_END || inflateReset(stream_.get()) != Z_OK);
  } while (!failed_ && (stream_->avail_in != 0 || stream_->avail_out == 0));
  credit_ -= plain.size();
  return failed_ ? plain.append(text_of(bytes)) : plain;
}

}  // namespace flowkeel::dpi
