// Sends events to the agent, which ControlSocket cannot do.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <string_view>

namespace flowkeel {

class EventSocket {
 public:
  EventSocket() = default;
  EventSocket(const EventSocket&) = delete;
  EventSocket& operator=(const EventSocket&) = delete;
  ~EventSocket() {
    if (_fd >= 0) close(_fd);
  }

  static constexpr size_t kLongestPath = sizeof(sockaddr_un::sun_path) - 1;

  bool open(std::string_view path) {
    _to.sun_family = AF_UNIX;
    path.copy(_to.sun_path, kLongestPath);
    _fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return _fd >= 0;
  }

  // Never waits. The path is looked up each time, so the agent may start later, or again.
  void send(std::string_view event) const {
    if (_fd < 0) return;
    sendto(_fd, event.data(), event.size(), MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&_to),
           sizeof _to);
  }

 private:
  int _fd = -1;
  sockaddr_un _to{};
};

}  // namespace flowkeel
