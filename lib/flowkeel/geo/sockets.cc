#include <flowkeel/geo/sockets.hh>

#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

namespace flowkeel::geo {
namespace {

constexpr int kSocketBuffer = 4 << 20, kHops = 32, kReadAtOnce = 128;
constexpr size_t kStreamBacklog = 128 << 10, kMostIncoming = 4 * size_t{Seat::kMost};
constexpr Millis kRedial = 200, kIdleStream = 10'000;

sockaddr_in socket_address(const Address& address) {
  return {AF_INET, Be16::of(address.port).raw, {address.ip}, {}};
}

template <class T>
bool set_option(int socket, int level, int name, const T& value) {
  return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

}  // namespace

Sockets::File::~File() {
  if (number_ >= 0) ::close(number_);
}

Sockets::File Sockets::bound(int type, const Address& address) const {
  File file(socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const sockaddr_in name = socket_address(address);
  // Two routers must not both think that they have the datagrams for one port.
  if (type == SOCK_STREAM || address != own_) set_option(*file, SOL_SOCKET, SO_REUSEADDR, 1);
  if (type == SOCK_DGRAM && !set_option(*file, SOL_SOCKET, SO_RCVBUFFORCE, kSocketBuffer))
    set_option(*file, SOL_SOCKET, SO_RCVBUF, kSocketBuffer);
  return file && bind(*file, reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0 ? std::move(file)
                                                                                         : File();
}

std::string Sockets::open() {
  auto fail = [&](const Address& address) {
    std::string fault =
        fmt::format("cannot use {}:{}: {}", to_string(Ipv4{address.ip}), address.port, strerror(errno));
    close();
    return fault;
  };
  datagrams_ = bound(SOCK_DGRAM, own_);
  if (!datagrams_) return fail(own_);
  listener_ = bound(SOCK_STREAM, own_);
  if (!listener_ || listen(*listener_, kMostIncoming) != 0) return fail(own_);
  if (!group_) return {};
  multicasts_ = bound(SOCK_DGRAM, *group_);
  const bool joined =
      multicasts_ &&
      set_option(*multicasts_, IPPROTO_IP, IP_ADD_MEMBERSHIP, ip_mreq{{group_->ip}, {own_.ip}}) &&
      set_option(*datagrams_, IPPROTO_IP, IP_MULTICAST_IF, in_addr{own_.ip}) &&
      set_option(*datagrams_, IPPROTO_IP, IP_MULTICAST_TTL, kHops);
  return joined ? std::string() : fail(*group_);
}

void Sockets::close() {
  for (File* file : {&datagrams_, &multicasts_, &listener_}) *file = File();
  incoming_.clear();
  outgoing_.clear();
}

void Sockets::send(const Address& to, Bytes message) {
  const sockaddr_in name = socket_address(to);
  sendto(*datagrams_, message.data(), message.size(), 0, reinterpret_cast<const sockaddr*>(&name),
         sizeof name);
}

void Sockets::multicast(Bytes message) {
  if (group_) send(*group_, message);
}

Sockets::Connection& Sockets::connection_to(const Address& to) {
  auto found = std::ranges::find(outgoing_, to, &Connection::peer);
  if (found != outgoing_.end()) return *found;
  Connection& connection = outgoing_.emplace_back(Connection{bound(SOCK_STREAM, {own_.ip, 0}), to, now_});
  const sockaddr_in name = socket_address(to);
  set_option(*connection.file, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(*connection.file, IPPROTO_TCP, TCP_NOTSENT_LOWAT, int{kStreamBacklog});
  set_option(*connection.file, IPPROTO_TCP, TCP_USER_TIMEOUT, int{2 * Instance::kSilence + 1000});
  if (connect(*connection.file, reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0 &&
      errno != EINPROGRESS)
    connection.file = File();
  return connection;
}

size_t Sockets::room(const Address& to) {
  const Connection& connection = connection_to(to);
  return connection.connected ? kStreamBacklog - std::min(kStreamBacklog, connection.bytes.size()) : 0;
}

void Sockets::stream(const Address& to, Bytes message) {
  Connection& connection = connection_to(to);
  if (!connection.connected) return;
  connection.used_at = now_;
  append(connection.bytes, static_cast<uint32_t>(message.size()));
  connection.bytes.insert(connection.bytes.end(), message.begin(), message.end());
  write_stream(connection);
}

bool Sockets::write_stream(Connection& connection) {
  std::vector<uint8_t>& bytes = connection.bytes;
  const ssize_t sent = bytes.empty() ? 0 : ::send(*connection.file, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent > 0) bytes.erase(bytes.begin(), bytes.begin() + sent);
  return sent >= 0 || errno == EAGAIN;
}

void Sockets::read_datagrams(const File& file, const std::function<void(Bytes)>& take) {
  ssize_t size = 0;
  for (int turn = 0; turn < kReadAtOnce && (size = recv(*file, scratch_.data(), scratch_.size(), 0)) >= 0;
       turn++)
    take(Bytes(scratch_).first(size));
}

bool Sockets::read_stream(Connection& connection, const std::function<void(Bytes)>& take) {
  const ssize_t size = recv(*connection.file, scratch_.data(), scratch_.size(), 0);
  if (size <= 0) return size < 0 && errno == EAGAIN;
  connection.used_at = now_;
  std::vector<uint8_t>& bytes = connection.bytes;
  bytes.insert(bytes.end(), scratch_.begin(), scratch_.begin() + size);
  size_t used = 0;
  while (true) {
    Reader in(Bytes(bytes).subspan(used));
    const auto length = in.get<uint32_t>();
    if (length > kLongestMessage) return false;
    const Bytes message = in.take(length);
    if (!in.ok()) break;
    take(message);
    used += sizeof length + length;
  }
  bytes.erase(bytes.begin(), bytes.begin() + used);
  return true;
}

void Sockets::poll(Millis now, const std::function<void(Bytes)>& take) {
  now_ = now;
  std::vector<pollfd> files = {{*datagrams_, POLLIN, 0}, {*multicasts_, POLLIN, 0}, {*listener_, POLLIN, 0}};
  for (const Connection& each : incoming_) files.push_back({*each.file, POLLIN, 0});
  for (const Connection& each : outgoing_) files.push_back({*each.file, POLLOUT | POLLRDHUP, 0});
  if (::poll(files.data(), files.size(), 0) < 0) return;
  if (files[0].revents != 0) read_datagrams(datagrams_, take);
  if (files[1].revents != 0) read_datagrams(multicasts_, take);
  auto events = files.begin() + 3;
  incoming_.remove_if([&](Connection& each) {
    return (events++)->revents != 0 ? !read_stream(each, take) : now - each.used_at > 2 * kIdleStream;
  });
  outgoing_.remove_if([&](Connection& each) {
    const int happened = (events++)->revents;
    if ((happened & ~POLLOUT) != 0 || (happened == POLLOUT && !write_stream(each)))
      each = {File(), each.peer, now};
    each.connected = each.file && (each.connected || happened == POLLOUT);
    return now - each.used_at > (each.file ? kIdleStream : kRedial);
  });
  if (files[2].revents == 0) return;
  File accepted(accept4(*listener_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (incoming_.size() == kMostIncoming)
    incoming_.erase(
        std::ranges::max_element(incoming_, {}, [&](const Connection& each) { return now - each.used_at; }));
  if (accepted) incoming_.push_back({std::move(accepted), {}, now});
}

}  // namespace flowkeel::geo
