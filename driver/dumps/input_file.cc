#include "driver/dumps/input_file.hh"

#include <bzlib.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <zlib.h>

#include <span>

#include "driver/runtime/files.hh"

namespace flowkeel::driver {

class InputFile::Decoder {
 public:
  enum Status { more, ended, damaged };
  virtual ~Decoder() = default;
  /// Shortens `in` and `out` by what it read and wrote.
  virtual Status decode(std::string_view& in, std::span<char>& out) = 0;
  /// Makes ready for another stream: `cat a.gz b.gz` is a valid file.
  virtual void restart() = 0;

  bool within_stream = false;
};

namespace {

constexpr size_t input_chunk = 1 << 16;

/// zlib's and libbz2's streams have members of the same names.
template <typename Stream, typename Step>
int run_decoder(Stream& stream, std::string_view& in, std::span<char>& out, Step step) {
  stream.next_in = reinterpret_cast<decltype(stream.next_in)>(const_cast<char*>(in.data()));
  stream.avail_in = in.size();
  stream.next_out = reinterpret_cast<decltype(stream.next_out)>(out.data());
  stream.avail_out = out.size();
  const int status = step();
  in.remove_prefix(in.size() - stream.avail_in);
  out = out.last(stream.avail_out);
  return status;
}

class GzipDecoder final : public InputFile::Decoder {
 public:
  GzipDecoder() { inflateInit2(&_stream, MAX_WBITS + 16); }
  ~GzipDecoder() override { inflateEnd(&_stream); }
  void restart() override { inflateReset(&_stream); }
  Status decode(std::string_view& in, std::span<char>& out) override {
    const int status = run_decoder(_stream, in, out, [this] { return inflate(&_stream, Z_NO_FLUSH); });
    return status == Z_STREAM_END ? ended : status == Z_OK || status == Z_BUF_ERROR ? more : damaged;
  }

 private:
  z_stream _stream{};
};

class Bzip2Decoder final : public InputFile::Decoder {
 public:
  Bzip2Decoder() { BZ2_bzDecompressInit(&_stream, 0, 0); }
  ~Bzip2Decoder() override { BZ2_bzDecompressEnd(&_stream); }
  void restart() override {
    BZ2_bzDecompressEnd(&_stream);
    BZ2_bzDecompressInit(&_stream, 0, 0);
  }
  Status decode(std::string_view& in, std::span<char>& out) override {
    const int status = run_decoder(_stream, in, out, [this] { return BZ2_bzDecompress(&_stream); });
    return status == BZ_STREAM_END ? ended : status == BZ_OK ? more : damaged;
  }

 private:
  bz_stream _stream{};
};

}  // namespace

InputFile::InputFile() = default;
InputFile::~InputFile() = default;

FILE* InputFile::open(const String& path) {
  _file = path == "-" ? FileDescriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) : open_file(path, O_RDONLY);
  struct stat status;
  if (!_file || fstat(_file.get(), &status) < 0) return nullptr;
  _is_pipe = !S_ISREG(status.st_mode);
  // A pipe may give the signature a byte at a time.
  for (ssize_t count = 1; count > 0 && _unread.size() < 3;)
    if ((count = fill()) < 0) return nullptr;  // NOLINT(bugprone-assignment-in-if-condition)
  if (_unread.starts_with("\x1F\x8B")) _decoder = std::make_unique<GzipDecoder>();
  if (_unread.starts_with("BZh")) _decoder = std::make_unique<Bzip2Decoder>();

  cookie_io_functions_t functions{};
  functions.read = [](void* self, char* bytes, size_t most) {
    return static_cast<InputFile*>(self)->read(bytes, most);
  };
  functions.seek = [](void* cookie, off64_t* offset, int whence) {
    auto* self = static_cast<InputFile*>(cookie);
    if (whence == SEEK_CUR) *offset += self->_position;
    return whence != SEEK_END && self->seek(*offset) ? 0 : -1;
  };
  return fopencookie(this, "r", functions);
}

String InputFile::size() const {
  struct stat status;
  const bool known = !_decoder && fstat(_file.get(), &status) == 0 && S_ISREG(status.st_mode);
  return known ? String(status.st_size) : String("-");
}

bool InputFile::would_block(FILE* stream) const {
  if (!_is_pipe || !_unread.empty() || _decoder_may_hold_output || _damage) return false;
  pollfd input{_file.get(), POLLIN, 0};
  return ftello(stream) == _position && poll(&input, 1, 0) <= 0;
}

ssize_t InputFile::fill() {
  const size_t kept = _unread.size();
  _buffer.resize(input_chunk);
  if (kept) memmove(_buffer.data(), _unread.data(), kept);
  // A signal ends the wait on a pipe, so that the driver can stop.
  const ssize_t count = ::read(_file.get(), _buffer.data() + kept, _buffer.size() - kept);
  _unread = {_buffer.data(), kept + std::max<ssize_t>(count, 0)};
  return count;
}

ssize_t InputFile::read(char* bytes, size_t most) {
  std::span<char> out(bytes, std::min(most, input_chunk));
  const size_t room = out.size();
  bool starved = !_decoder || !_decoder->within_stream;
  while (out.size() == room && !_damage) {
    if (_unread.empty() && starved) {
      const ssize_t count = fill();
      if (count < 0) _damage = strerror(errno);
      if (count == 0 && _decoder && _decoder->within_stream) _damage = "truncated compressed data";
      if (count <= 0) break;
    }
    if (_decoder) {
      // Even with no input, a decoder may still hold output.
      const Decoder::Status status = _decoder->decode(_unread, out);
      _decoder->within_stream = status == Decoder::more;
      if (status == Decoder::ended) _decoder->restart();
      if (status == Decoder::damaged) _damage = "damaged compressed data";
      starved = true;
    } else {
      const size_t count = _unread.copy(out.data(), out.size());
      _unread.remove_prefix(count);
      out = out.subspan(count);
    }
  }
  _decoder_may_hold_output = _decoder && _decoder->within_stream && out.empty();
  _position += static_cast<off_t>(room - out.size());
  return static_cast<ssize_t>(room - out.size());
}

bool InputFile::seek(off_t position) {
  if (position == _position) return true;
  const off_t start = _decoder ? 0 : position;
  if (!_decoder || position < _position) {
    if (lseek(_file.get(), start, SEEK_SET) == start) {
      _position = start;
      _unread = {};
      _damage = {};
      if (_decoder) _decoder->restart();
      if (_decoder) _decoder->within_stream = false;
    }
  }
  // A pipe or a compressed file can only be read up to there.
  for (char skipped[4096]; _position < position;)
    if (read(skipped, std::min<size_t>(sizeof skipped, position - _position)) == 0) break;
  return _position == position;
}

}  // namespace flowkeel::driver
