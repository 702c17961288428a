// What a filter or a handler is given: one connection, and the packet that caused the event.
#pragma once

#include <flowkeel/tcp/connection.hh>

namespace flowkeel::tcp {

class Tracker;

// It is valid only during the call. For kOrphan and kRaw, it has a packet and a connection with nothing in it.
class Stream {
 public:
  struct Range {
    uint64_t first;
    uint64_t end;

    bool operator==(const Range&) const = default;
  };

  const Connection& connection() const { return connection_; }
  const End& end(Side side) const { return connection_.ends[side]; }
  // The packet's sender. For kStateChange, the endpoint that changed; for kNewData, the one whose stream grew.
  Side side() const { return side_; }
  // "ADDRESS:PORT".
  std::string endpoint(Side side) const;
  void* context() const { return context_; }

  // The stream that `side` sends.

  // Copies bytes from a cursor, which moves past them.
  size_t read(Side side, std::span<uint8_t> into);
  // Copies bytes from any offset that is still kept, up to the next hole.
  size_t peek(Side side, uint64_t offset, std::span<uint8_t> into) const;
  // The bytes that have come beyond a hole.
  std::vector<Range> fragments(Side side) const;
  // Frees that side's buffer, for good. Its numbers are still followed.
  void stop_buffering(Side side);

  // Changes take effect from the next built-in event.
  void subscribe(Subscription subscription);
  void unsubscribe(Subscription subscription);
  // No more events, buffers or checks for this connection.
  void stop();

  // The packet. An event that time has caused has none, and kRaw's need not be TCP.

  Bytes packet() const { return segment_.packet; }
  const Segment& segment() const { return segment_; }
  Direction port() const { return port_; }
  // Of its first byte of payload in the stream.
  int64_t offset() const { return offset_; }
  // How many bytes of its payload have come before, and whether any that are still kept differ.
  size_t repeated() const { return repeated_; }
  bool conflicts() const { return conflicts_; }
  // For kError: what is wrong with it.
  Drop error() const { return error_; }

  // Before kReceived, its data is then not taken into the stream.
  void drop(Drop reason = Drop::kPolicy) { drop_ = reason; }
  // Takes the packet out of the traffic, uncounted. send() may put it back.
  edge::Datagram hold();
  // Replaces `count` bytes at `at`, counted from the IP header, in what leaves. Lengths and checksums are mended, but
  // sequence numbers are not, and the stream keeps what was sent. Only the payload may change in size.
  [[nodiscard]] bool rewrite(size_t at, size_t count, Bytes bytes);
  // Emits a packet as though from `side`.
  void send(Side side, edge::Datagram packet);
  // Drops the packet, resets both endpoints, and answers their later segments with resets.
  void reset();
  // The same for one endpoint, which has been given so many bytes of its peer's stream.
  void reset(Side to, uint64_t delivered);

 private:
  friend class Tracker;

  Stream(Tracker& tracker, Connection& connection, void* context, const Segment& segment)
      : tracker_(tracker), connection_(connection), context_(context), segment_(segment) {}

  Tracker& tracker_;
  Connection& connection_;
  void* context_;
  const Segment& segment_;
  int64_t offset_ = 0;
  size_t repeated_ = 0;
  Side side_ = kClient;
  Direction port_ = Direction::kForward;
  Drop drop_ = Drop::kNone;
  Drop error_ = Drop::kNone;
  bool conflicts_ = false;
  bool held_ = false;
  bool aborted_ = false;
};

}  // namespace flowkeel::tcp
