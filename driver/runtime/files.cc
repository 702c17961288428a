#include "driver/runtime/files.hh"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <click/router.hh>

namespace flowkeel::driver {
namespace {

/// A writer that waited for a reader needs a moment to send its first bytes.
constexpr int pipe_patience_ms = 100;

bool is_same_inode(int fd, const struct stat& other) {
  struct stat own;
  return fstat(fd, &own) == 0 && own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

bool is_silent_pipe(int fd) {
  struct stat status;
  pollfd input{fd, POLLIN, 0};
  return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) && poll(&input, 1, pipe_patience_ms) <= 0;
}

}  // namespace

FileDescriptor open_file(const String& path, int flags) {
  FileDescriptor file(open(path.c_str(), flags | O_CLOEXEC | (preparing_swap ? O_NONBLOCK : 0), 0666));
  if (!file || !preparing_swap) return file;
  if ((flags & O_ACCMODE) == O_RDONLY && is_silent_pipe(file.get())) {
    file = FileDescriptor();
    errno = ENXIO;
  } else {
    fcntl(file.get(), F_SETFL, flags);
  }
  return file;
}

const char* open_failure() {
  return preparing_swap && errno == ENXIO ? "nothing is at the other end, and a running router cannot wait"
                                          : strerror(errno);
}

bool FileWriter::reserve_file(const String& path) {
  _reserved = open_file(path, O_WRONLY | O_CREAT);
  return bool(_reserved);
}

bool FileWriter::writes(const String& path) const {
  struct stat status;
  return stat(path.c_str(), &status) == 0 && is_same_inode(_reserved.get(), status);
}

int FileWriter::start_file(const Element* self) {
  struct stat status;
  if (fstat(_reserved.get(), &status) < 0) return -1;
  if (const Router* running = self->router()->hotswap_router())
    for (Element* element : running->elements())
      if (auto* old = dynamic_cast<FileWriter*>(element); old && is_same_inode(old->_reserved.get(), status))
        element->cleanup(Element::CLEANUP_MANUAL);
  if (S_ISREG(status.st_mode) && ftruncate(_reserved.get(), 0) < 0) return -1;
  return fcntl(_reserved.get(), F_DUPFD_CLOEXEC, 0);
}

Element* FileWriter::or_running_root(Element* predecessor, const Element* self) {
  const Router* running = self->router()->hotswap_router();
  return predecessor || !running ? predecessor : running->root_element();
}

}  // namespace flowkeel::driver
