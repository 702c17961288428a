// A file to read that may be compressed with gzip or bzip2. Its first bytes tell, not its name.
#pragma once
#include <click/error.hh>
#include <memory>

#include "driver/runtime/file_descriptor.hh"

namespace flowkeel::driver {

class InputFile {
 public:
  class Decoder;

  InputFile();
  InputFile(const InputFile&) = delete;
  ~InputFile();

  /// Opens `path`, or standard input for "-". The stream gives the uncompressed bytes, and its positions count
  /// those. The caller closes it before this object goes. Null, with errno set, on failure.
  FILE* open(const String& path);
  /// In bytes, or "-" for a pipe or a compressed file.
  String size() const;
  /// True if all that has arrived has been read from `stream`, and the other end is still open.
  bool would_block(FILE* stream) const;
  int descriptor() const { return _file.get(); }
  /// Why the stream ended early, if it did.
  const String& damage() const { return _damage; }

 private:
  ssize_t fill();
  ssize_t read(char* bytes, size_t most);
  bool seek(off_t position);

  FileDescriptor _file;
  std::unique_ptr<Decoder> _decoder;
  std::string _buffer;
  std::string_view _unread;  // of _buffer
  off_t _position = 0;
  String _damage;
  bool _is_pipe = false;  // or anything else but a regular file
  bool _decoder_may_hold_output = false;
};

}  // namespace flowkeel::driver
