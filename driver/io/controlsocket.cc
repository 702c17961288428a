/*
=c
ControlSocket(TCP, PORT [, keywords])
ControlSocket(UNIX, FILENAME [, keywords])

=s control
lets other programs call handlers

=d
Lets other programs call handlers, by Click's line protocol: READ, READDATA, READUNTIL, WRITE, WRITEDATA,
WRITEUNTIL, CHECKREAD, CHECKWRITE and QUIT. It never blocks, and serves 128 clients at a time.

A PORT with a trailing `+' means the first free port from there on, and 0 means any. A socket file that nobody
listens on is replaced. There is no authentication.

In a hot-swap, the socket and its clients pass to the new graph's ControlSocket with the same address.

Keywords:

  TYPE, PORT, FILENAME    The first two arguments.
  READONLY                Refuse writes, and reads with effects, such as a Script's `run`. Default false.
  LOCALHOST               Listen on 127.0.0.1 and not on every address. Default false, as in Click.
  VERBOSE                 Report each connection. Default false.
  RETRIES                 If the address is taken, try again this many times, a second apart, and then stop the
                          router. Default 0: the graph fails at once.
  RETRY_WARNINGS          Report each failed try. Default true.

=h port r
Only for TCP.
=h filename r
Only for UNIX.

=e
  ControlSocket(UNIX, /run/click.socket, READONLY true)
*/
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <click/args.hh>
#include <click/master.hh>
#include <map>

#include "driver/io/control_session.hh"
#include "driver/runtime/file_descriptor.hh"
#include "driver/runtime/predecessor.hh"

namespace flowkeel::driver {
namespace {

class ControlSocket final : public Element {
 public:
  const char* class_name() const override { return "ControlSocket"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    String type, place;
    if (Args(this, errh).bind(conf).read_mp("TYPE", WordArg(), type).consume() < 0) return -1;
    if (Args(conf, this, errh)
            .read_mp(type.upper() == "UNIX" ? "FILENAME" : "PORT", FilenameArg(), place)
            .read("RETRIES", BoundedIntArg(0, INT32_MAX), _retries)
            .read("RETRY_WARNINGS", _retry_warnings)
            .read("READONLY", _read_only)
            .read("LOCALHOST", _localhost)
            .read("VERBOSE", _verbose)
            .complete() < 0)
      return -1;
    _address = type.upper() + " " + place + (_localhost ? " local" : "");
    if (type.upper() == "UNIX") {
      _path = place;
      if (size_t(_path.length()) < sizeof(sockaddr_un::sun_path)) return 0;
      return errh->error("a socket's file name has at most %zu bytes", sizeof(sockaddr_un::sun_path) - 1);
    }
    if (type.upper() != "TCP") return errh->error("TYPE: expected TCP or UNIX, not '%s'", type.c_str());
    _search_port = place.back() == '+';
    PrefixErrorHandler port_errors(errh, "PORT: ");
    return IPPortArg(IPPROTO_TCP)
                   .parse(_search_port ? place.substring(0, -1) : place, _port, {this, &port_errors})
               ? 0
               : -1;
  }

  void add_handlers() override {
    if (_path)
      add_data_handlers("filename", Handler::f_read, &_path);
    else
      add_data_handlers("port", Handler::f_read, &_port);
  }

  int initialize(ErrorHandler* errh) override {
    _resume.initialize(this);
    if (_predecessor.find(
            this, [this](const ControlSocket& old) { return old._listener && old._address == _address; }))
      return 0;
    return start_listening(errh);
  }

  Element* hotswap_element() const override { return _predecessor.get(); }

  void take_state(Element*, ErrorHandler*) override {
    ControlSocket& old = *_predecessor.get();
    _listener = std::move(old._listener);
    _port = old._port;
    _owns_path = std::exchange(old._owns_path, false);
    _clients.swap(old._clients);
    add_select(_listener.get(), SELECT_READ);
    for (auto& [fd, client] : _clients) {
      client.session.move_to(router(), _read_only);
      add_select(fd, SELECT_WRITE);  // serve() then finds what it really waits for
    }
  }

  void cleanup(CleanupStage) override {
    if (_owns_path) unlink(_path.c_str());
  }

  void selected(int fd, int mask) override {
    if (fd == _listener.get()) return accept_client();
    const auto client = _clients.find(fd);
    if (client == _clients.end()) return;
    const int wanted = serve(fd, client->second.session, mask);
    remove_select(fd, (SELECT_READ | SELECT_WRITE) & ~wanted);
    if (wanted) {
      add_select(fd, wanted);
      return;
    }
    if (_verbose) click_chatter("%p{element}: closed connection %d", this, fd);
    _clients.erase(client);
  }

  void run_timer(Timer*) override {
    PrefixErrorHandler errh(ErrorHandler::default_handler(), declaration() + ": ", landmark());
    if (_listener)
      add_select(_listener.get(), SELECT_READ);
    else if (start_listening(&errh) < 0)
      router()->please_stop_driver();
  }

 private:
  static constexpr size_t most_clients = 128;
  /// Bounds how long a client that sends many commands at once can hold up packets.
  static constexpr int steps_per_turn = 8;

  struct Client {
    FileDescriptor socket;
    ControlSession session;
  };

  FileDescriptor open_socket() const {
    return FileDescriptor(socket(_path ? AF_UNIX : AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  }

  int start_listening(ErrorHandler* errh) {
    _listener = open_socket();
    if (_listener && (_path ? bind_unix() : bind_tcp()) && listen(_listener.get(), SOMAXCONN) == 0)
      return add_select(_listener.get(), SELECT_READ);
    const String cause = strerror(errno), place = _path ? _path : "port " + String(_port);
    _listener = FileDescriptor();
    if (_retries-- == 0) return errh->error("cannot listen on %s: %s", place.c_str(), cause.c_str());
    if (_retry_warnings) errh->warning("cannot listen on %s yet: %s", place.c_str(), cause.c_str());
    _resume.schedule_after_sec(1);
    return 0;
  }

  bool bind_unix() {
    sockaddr_un address{AF_UNIX, {}};
    memcpy(address.sun_path, _path.data(), _path.length());
    const auto* generic = reinterpret_cast<const sockaddr*>(&address);
    // A router that crashed leaves its socket file behind.
    struct stat status;
    if (lstat(_path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode)) {
      const FileDescriptor probe = open_socket();
      if (connect(probe.get(), generic, sizeof address) < 0 && errno == ECONNREFUSED) unlink(_path.c_str());
    }
    return _owns_path = bind(_listener.get(), generic, sizeof address) == 0;
  }

  bool bind_tcp() {
    const int on = 1;
    setsockopt(_listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(_listener.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);  // clients inherit it
    sockaddr_in address{AF_INET, 0, {htonl(_localhost ? INADDR_LOOPBACK : INADDR_ANY)}, {}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t length = sizeof address;
    for (int port = _port; port <= std::min(_port + (_search_port ? 100 : 0), UINT16_MAX); ++port) {
      address.sin_port = htons(port);
      if (bind(_listener.get(), generic, length) < 0) continue;
      getsockname(_listener.get(), generic, &length);
      _port = ntohs(address.sin_port);
      return true;
    }
    return false;
  }

  void accept_client() {
    const bool room = _clients.size() < most_clients;
    const int fd = room ? accept4(_listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
    if (fd >= 0) {
      if (_verbose) click_chatter("%p{element}: opened connection %d", this, fd);
      _clients.emplace(fd, Client{FileDescriptor(fd), ControlSession(router(), _read_only)});
      selected(fd, SELECT_WRITE);
    } else if (!room || errno != EAGAIN) {
      // The client stays in the backlog, where watching it would make the thread spin.
      remove_select(_listener.get(), SELECT_READ);
      _resume.schedule_after_msec(20);
    }
  }

  /// Returns what to wait for next, or 0 to close. Nothing is read while answers or commands are waiting.
  int serve(int fd, ControlSession& session, int mask) const {
    if (mask & SELECT_READ) {
      char bytes[1 << 16];
      const ssize_t count = recv(fd, bytes, sizeof bytes, 0);
      if (count < 0 && errno != EAGAIN) return 0;
      if (count > 0) session.receive({bytes, size_t(count)});
      if (count == 0) session.end_of_input();
    }
    bool more = true;
    for (int steps = 0; steps < steps_per_turn && more && session.output().size() < 1 << 16; ++steps) {
      if (master()->recalled()) break;  // a command that follows a hot-swap is meant for the new graph
      more = session.step();
    }
    if (const std::string_view output = session.output(); !output.empty()) {
      const ssize_t count = send(fd, output.data(), output.size(), MSG_NOSIGNAL);
      if (count < 0 && errno != EAGAIN) return 0;
      if (count > 0) session.sent(count);
    }
    if (more || !session.output().empty()) return SELECT_WRITE;
    return session.finished() ? 0 : SELECT_READ;
  }

  String _path, _address;
  Predecessor<ControlSocket> _predecessor;
  uint16_t _port = 0;
  int _retries = 0;
  bool _retry_warnings = true;
  bool _search_port = false, _read_only = false, _localhost = false, _verbose = false, _owns_path = false;
  FileDescriptor _listener;
  Timer _resume{this};
  std::map<int, Client> _clients;
};

EXPORT_ELEMENT(ControlSocket)

}  // namespace
}  // namespace flowkeel::driver
