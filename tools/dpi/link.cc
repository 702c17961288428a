#include "tools/dpi/link.hh"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <semaphore>
#include <thread>

namespace flowkeel::dpi::tool {
namespace {

constexpr int kMostLinks = 1024;
constexpr int kPatience = 30;  // seconds
constexpr size_t kReadSize = 64 << 10;

void turn_on(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof on);
}

// A socket for which `use` has succeeded.
template <class Use>
int socket_for(const std::string& host, const std::string& port, const char* what, Use use) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int fault = getaddrinfo(host.c_str(), port.c_str(), &hints, &found);
  std::string cause = fault != 0 ? gai_strerror(fault) : "";
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  for (; found != nullptr; found = found->ai_next) {
    const int socket = ::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (socket >= 0 && use(socket, *found)) return socket;
    cause = strerror(errno);
    if (socket >= 0) close(socket);
  }
  throw Failure(std::string("cannot ") + what + " " + host + ":" + port + ": " + cause);
}

std::pair<Ipv6, Be16> end_of(int socket, decltype(&getsockname) get) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  get(socket, reinterpret_cast<sockaddr*>(&address), &size);
  const auto& four = reinterpret_cast<const sockaddr_in&>(address);
  const auto& six = reinterpret_cast<const sockaddr_in6&>(address);
  if (address.ss_family == AF_INET) return {mapped(Ipv4{four.sin_addr.s_addr}), {four.sin_port}};
  return {load<Ipv6>(six.sin6_addr.s6_addr), {six.sin6_port}};
}

}  // namespace

Link::Link(int socket) : socket_(socket) {
  turn_on(socket, IPPROTO_TCP, TCP_NODELAY);
  turn_on(socket, SOL_SOCKET, SO_KEEPALIVE);
}

Link::Link(const std::string& host, const std::string& port)
    : Link(socket_for(host, port, "connect to", [](int socket, const addrinfo& address) {
        const timeval patience{kPatience, 0};
        setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
        return connect(socket, address.ai_addr, address.ai_addrlen) == 0;
      })) {}

Link::~Link() {
  const linger abort{1, 0};
  if (!done()) setsockopt(socket_, SOL_SOCKET, SO_LINGER, &abort, sizeof abort);
  close(socket_);
}

FlowKey6 Link::key() const {
  const auto [source, source_port] = end_of(socket_, getpeername);
  const auto [destination, destination_port] = end_of(socket_, getsockname);
  return FlowKey6::of(source, source_port, destination, destination_port, ip::kTcp);
}

void Link::move_bytes(short events) {
  auto counted = [](ssize_t size) {
    if (size < 0 && errno != EAGAIN && errno != EINTR) throw Failure(strerror(errno));
    return size;
  };
  if ((events & ~POLLOUT) != 0 && reading && !ended) {
    std::array<uint8_t, kReadSize> block;
    const ssize_t size = counted(recv(socket_, block.data(), block.size(), MSG_DONTWAIT));
    in.append(std::span(block).first(std::max<ssize_t>(size, 0)));
    ended = size == 0;
    // What has come may be the reason why sending would fail.
    if (size > 0 && (events & (POLLERR | POLLHUP)) != 0) return;
  }
  if ((events & ~POLLIN) != 0 && out.size() != 0)
    out.drop(std::max<ssize_t>(counted(::send(socket_, out.bytes().data(), out.size(), MSG_DONTWAIT)), 0));
}

void Link::transfer(std::initializer_list<Link*> links, int seconds) {
  std::vector<pollfd> waits;
  for (Link* link : links) {
    if (link->closing && link->out.size() == 0 && !std::exchange(link->shut_, true)) {
      shutdown(link->socket_, SHUT_WR);
      return;
    }
    const auto events = static_cast<short>((link->reading && !link->ended ? POLLIN : 0) |
                                           (link->out.size() != 0 ? POLLOUT : 0));
    waits.push_back({events != 0 ? link->socket_ : -1, events, 0});
  }
  if (std::ranges::all_of(waits, [](const pollfd& wait) { return wait.fd < 0; }))
    throw Failure("the peer has closed the connection");
  if (poll(waits.data(), waits.size(), seconds < 0 ? -1 : seconds * 1000) == 0)
    throw Failure("the peer does not answer");
  for (size_t i = 0; i < waits.size(); i++) links.begin()[i]->move_bytes(waits[i].revents);
}

void Link::send(Frame type, Bytes body) {
  out.post_with(type, body);
  while (out.size() != 0) {
    reading = in.size() < kBacklog;
    transfer({this}, 10 * kPatience);
  }
  reading = true;
}

std::pair<Frame, std::string> Link::receive(int seconds) {
  std::optional<std::pair<Frame, std::string>> frame;
  auto take = [&](Frame type, Bytes body) {
    frame.emplace(type, text_of(body));
    return false;
  };
  while (in.take_messages<Frame>(take)) transfer({this}, seconds);
  if (!frame) throw Failure("the peer does not speak BlindBox");
  if (frame->first != Frame::kRefusal) return std::move(*frame);
  std::erase_if(frame->second, [](char letter) { return letter < ' ' || letter > '~'; });
  throw Failure("refused: " + frame->second.substr(0, 300));
}

std::string Link::expect(Frame type, int seconds) {
  auto [found, body] = receive(seconds);
  if (found != type) throw Failure("the peer does not speak BlindBox");
  return body;
}

void Link::refuse(const std::string& cause) noexcept {
  try {
    out.post_with(Frame::kRefusal, bytes_of(cause));
    // Closing with input unread would reset the connection, and the refusal with it.
    reading = closing = true;
    for (int turns = 0; turns < 1024 && !done(); turns++) {
      in.drop(in.size());
      transfer({this}, 1);
    }
  } catch (const std::exception&) {
    return;
  }
}

void listen_for_links(const Options& options, const std::function<void(Link&)>& serve) {
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  const int listener = socket_for(options.text("listen_host"), options.text("listen_port"), "listen on",
                                  [](int socket, const addrinfo& address) {
                                    turn_on(socket, SOL_SOCKET, SO_REUSEADDR);
                                    return bind(socket, address.ai_addr, address.ai_addrlen) == 0 &&
                                           listen(socket, SOMAXCONN) == 0;
                                  });
  std::printf("{\"event_type\":\"listening\",\"port\":%u}\n", end_of(listener, getsockname).second.value());
  std::fflush(stdout);
  std::counting_semaphore<kMostLinks> places(kMostLinks);
  auto attend = [&](int socket) {
    {
      Link link(socket);
      const FlowKey6 key = link.key();
      try {
        serve(link);
      } catch (const std::exception& error) {
        say(tcp::endpoint_text(key.source(), key.source_port()) + ": " + error.what());
      }
    }
    places.release();
  };
  while (true) {
    places.acquire();
    const int socket = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
    try {
      if (socket < 0) throw std::system_error(errno, std::generic_category());
      std::thread(attend, socket).detach();
    } catch (const std::system_error& error) {
      say(std::string("cannot take a connection: ") + error.what());
      if (socket >= 0) close(socket);
      places.release();
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }
}

}  // namespace flowkeel::dpi::tool
