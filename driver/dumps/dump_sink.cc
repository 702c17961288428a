#include "driver/dumps/dump_sink.hh"

#include <bzlib.h>
#include <zlib.h>

#include <click/master.hh>

#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

FILE* create_gzip(int fd) {
  gzFile file = gzdopen(fd, "wb");
  if (!file) return nullptr;
  cookie_io_functions_t functions{};
  functions.write = [](void* gzip, const char* bytes, size_t count) -> ssize_t {
    return gzwrite(static_cast<gzFile>(gzip), bytes, count);
  };
  functions.close = [](void* gzip) { return gzclose(static_cast<gzFile>(gzip)) == Z_OK ? 0 : EOF; };
  return fopencookie(file, "w", functions);
}

FILE* create_bzip2(int fd) {
  struct Output {
    FILE* file;
    BZFILE* compressor;
  };
  FILE* file = fdopen(fd, "w");
  if (!file) return nullptr;
  cookie_io_functions_t functions{};
  functions.write = [](void* output, const char* bytes, size_t count) -> ssize_t {
    int status = BZ_OK;
    BZ2_bzWrite(&status, static_cast<Output*>(output)->compressor, const_cast<char*>(bytes), count);
    return status == BZ_OK ? count : 0;
  };
  functions.close = [](void* cookie) {
    const std::unique_ptr<Output> output(static_cast<Output*>(cookie));
    int status = BZ_OK;
    BZ2_bzWriteClose(&status, output->compressor, 0, nullptr, nullptr);
    return fclose(output->file) == 0 && status == BZ_OK ? 0 : EOF;
  };
  return fopencookie(new Output{file, BZ2_bzWriteOpen(nullptr, file, 9, 0, 0)}, "w", functions);
}

FILE* create_dump_file(const String& path, int fd) {
  if (fd < 0) return nullptr;
  if (path.view().ends_with(".gz")) return create_gzip(fd);
  if (path.view().ends_with(".bz2")) return create_bzip2(fd);
  return fdopen(fd, "w");
}

}  // namespace

void DumpSink::add_handlers() {
  Drain::add_handlers();
  add_data_handlers("count", Handler::f_read, &_count);
  add_data_handlers("filename", Handler::f_read, &_filename);
  add_button<&DumpSink::reset_counts>(this, "reset_counts");
  add_button<&DumpSink::flush>(this, "flush");
}

int DumpSink::initialize(ErrorHandler* errh) {
  _lock.enable(master()->nthreads() > 1);
  const bool to_file = _filename != "-";
  const auto same_file = [&](const DumpSink& old) {
    return to_file ? old.writes(_filename) : old._filename == "-";
  };
  if (!_predecessor.find(this, same_file) && to_file && !reserve_file(_filename))
    return errh->error("%s: %s", _filename.c_str(), open_failure());
  if ((router()->hotswap_router() ? try_header(errh) : create(errh)) < 0) return -1;
  return Drain::initialize(errh);
}

void DumpSink::take_state(Element*, ErrorHandler* errh) {
  if (DumpSink* old = _predecessor.get()) {
    inherit_file(*old);
    if (old->format() == format()) {
      std::swap(_stream, old->_stream);
      _count = old->_count;
      return;
    }
    old->cleanup(CLEANUP_MANUAL);
  }
  if (create(errh) < 0) cleanup(CLEANUP_MANUAL);
}

// A header that cannot be written must fail the hot-swap while that is still possible.
int DumpSink::try_header(ErrorHandler* errh) {
  _stream = fopencookie(nullptr, "w", {});
  if (!_stream) return errh->error("out of memory");
  const int status = write_header(errh);
  fclose(std::exchange(_stream, nullptr));
  return status;
}

int DumpSink::create(ErrorHandler* errh) {
  _stream = _filename == "-" ? stdout : create_dump_file(_filename, start_file(this));
  if (!_stream) return errh->error("%s: %s", _filename.c_str(), strerror(errno));
  if (write_header(errh) < 0) return -1;
  if (_unbuffered) flush();
  return 0;
}

void DumpSink::cleanup(CleanupStage) {
  flush();
  if (_stream && _stream != stdout) check(fclose(_stream) == 0);
  _stream = nullptr;
  release_file();
}

PacketBatch* DumpSink::simple_action_batch(PacketBatch* batch) {
  if (!_stream) return batch;
  const OptionalLock::Guard guard(_lock);
  FOR_EACH_PACKET (batch, packet) write_packet(packet);
  _count += batch->count();
  if (_unbuffered) flush();
  check(!ferror(_stream));
  return batch;
}

void DumpSink::flush() {
  if (_stream) check(fflush(_stream) == 0);
}

void DumpSink::check(bool succeeded) {
  if (!succeeded && !std::exchange(_failed, true))
    ErrorHandler::default_handler()->lerror(landmark(), "cannot write %s: %s", _filename.c_str(),
                                            strerror(errno));
}

}  // namespace flowkeel::driver
