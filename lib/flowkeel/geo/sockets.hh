// An instance's UDP, multicast and TCP, on the kernel's sockets. Nothing here waits.
#pragma once

#include <flowkeel/geo/instance.hh>

#include <list>

namespace flowkeel::geo {

class Sockets final : public Network {
 public:
  Sockets(Address own, std::optional<Address> group) : own_(own), group_(group) {}

  // Returns what is wrong; empty if they are open.
  std::string open();
  void close();
  bool is_open() const { return static_cast<bool>(datagrams_); }
  // Gives `take` a bounded share of what has come, and goes on with what is being sent.
  void poll(Millis now, const std::function<void(Bytes)>& take);

  void send(const Address& to, Bytes message) override;
  void multicast(Bytes message) override;
  size_t room(const Address& to) override;
  void stream(const Address& to, Bytes message) override;

 private:
  class File {
   public:
    explicit File(int number = -1) : number_(number) {}
    File(File&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    File& operator=(File&& other) noexcept {
      std::swap(number_, other.number_);
      return *this;
    }
    ~File();

    explicit operator bool() const { return number_ >= 0; }
    int operator*() const { return number_; }

   private:
    int number_;
  };

  // Each carries messages one way.
  struct Connection {
    File file;
    Address peer;
    Millis used_at = 0;
    bool connected = false;
    std::vector<uint8_t> bytes{};
  };

  File bound(int type, const Address& address) const;
  void read_datagrams(const File& file, const std::function<void(Bytes)>& take);
  bool read_stream(Connection& connection, const std::function<void(Bytes)>& take);
  static bool write_stream(Connection& connection);
  Connection& connection_to(const Address& to);

  const Address own_;
  const std::optional<Address> group_;
  File datagrams_;
  File multicasts_;
  File listener_;
  std::list<Connection> incoming_;
  std::list<Connection> outgoing_;
  std::vector<uint8_t> scratch_ = std::vector<uint8_t>(kLongestMessage);
  Millis now_ = 0;
};

}  // namespace flowkeel::geo
