// TCP connections for the BlindBox programs, which have a thread for each. All of these throw Failure.
#pragma once

#include "tools/dpi/job.hh"

#include <flowkeel/dpi/tokens/messages.hh>

namespace flowkeel::dpi::tool {

// Between an endpoint and the middlebox. They are laid out as the messages of the token channel are.
enum class Frame : uint8_t {
  kSetUp = 1,  // the version (1). This connection agrees a token key, and lasts as long as that is in use.
  kJoin,       // the check of such a key (16). This connection carries data.
  kTls,
  kTokens,
  kOffer,    // a part of the generator's offer; the last is empty
  kCircuit,  // from the client: one of the garbler's parts
  kDigest,   // from the server: the SHA-256 of the same parts
  kReady,
  kRefusal,  // why, in words
};

class Link {
 public:
  static constexpr size_t kBacklog = 1 << 20;

  explicit Link(int socket);
  Link(const std::string& host, const std::string& port);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  // Unless both directions have ended, the peer gets a reset.
  ~Link();

  // Waits until one of them has moved some bytes. A link that is not `reading` is not read.
  static void transfer(std::initializer_list<Link*> links, int seconds = -1);
  // These wait. receive() turns a refusal into an error.
  void send(Frame type, Bytes body);
  std::pair<Frame, std::string> receive(int seconds);
  std::string expect(Frame type, int seconds);
  // Tells the peer why it is about to be closed, if it still listens.
  void refuse(const std::string& cause) noexcept;

  // As the peer sends.
  FlowKey6 key() const;
  bool done() const { return ended && shut_; }

  ByteQueue in;
  ByteQueue out;
  bool reading = true;
  bool ended = false;    // the peer has closed its direction
  bool closing = false;  // this side will, once `out` is empty

 private:
  void move_bytes(short events);

  int socket_ = -1;
  bool shut_ = false;
};

// Prints a line of JSON with the port, and then calls `serve` in a new thread for each connection.
[[noreturn]] void listen_for_links(const Options& options, const std::function<void(Link&)>& serve);

}  // namespace flowkeel::dpi::tool
