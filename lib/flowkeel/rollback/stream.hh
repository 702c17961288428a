// The two ends of a reliable stream of bytes over a link.
#pragma once

#include <flowkeel/chain/link.hh>
#include <flowkeel/rollback/messages.hh>
#include <flowkeel/rollback/spool.hh>

namespace flowkeel::rollback {

class Sender {
 public:
  Sender() = default;
  Sender(Pairing pairing, StreamId stream, Position from)
      : chunk_{pairing, stream, from}, acknowledged_(from), limit_(from), furthest_(from) {}

  Position sent() const { return chunk_.position; }
  Position acknowledged() const { return acknowledged_; }
  // The receiver may have had everything before this.
  Position furthest() const { return furthest_; }
  bool answered() const { return answered_; }

  // Sends what it may of the spool's bytes before `end`.
  void send(chain::Link& link, const Spool& spool, Position end, size_t window);
  void on_credit(const Credit& credit);
  // Call now and then. Nothing comes after a lost last chunk to show the gap, so this asks.
  void probe(chain::Link& link);

 private:
  Chunk chunk_;
  Position acknowledged_ = 0;
  Position limit_ = 0;
  Position furthest_ = 0;
  bool answered_ = false;
  bool advanced_ = false;
};

class Receiver {
 public:
  void open(Pairing pairing, StreamId stream, Position from);

  Position begin() const { return begin_; }
  Position end() const { return credit_.received; }
  // Valid until the next chunk.
  Bytes bytes() const { return bytes_from(begin_); }
  Bytes bytes_from(Position position) const {
    return {buffer_.data() + offset_ + (position - begin_), end() - position};
  }
  void drop_before(Position position) {
    offset_ += position - begin_;
    begin_ = position;
  }

  void on_chunk(Position position, Bytes bytes);
  // Tells the sender what has come and how far it may go, if that is news or `repeat` is set.
  void grant(chain::Link& link, Position limit, bool repeat, uint64_t stored = 0);

 private:
  Credit credit_;
  std::vector<uint8_t> buffer_;
  size_t offset_ = 0;
  Position begin_ = 0;
  Position beyond_ = 0;  // of the last chunk that came past the present gap
  bool owes_ = false;
};

}  // namespace flowkeel::rollback
