// One endpoint of a BlindBox connection: it makes tokens of what it sends, and makes them again of what it receives.
//
// Tokens depend on how the two directions interleave, so each record says how many of the peer's its sender had seen.
#pragma once

#include <flowkeel/dpi/traffic/analyzer.hh>
#include <flowkeel/dpi/traffic/profile.hh>

#include <deque>

namespace flowkeel::dpi {

class Peer {
 public:
  static constexpr size_t kLongestRecord = 16 << 10;

  // Both endpoints have the same keys and seeds, from TLS. `profile` must outlive it.
  Peer(Side own, const Profile& profile, const RuleKeys& keys, const std::array<Block, 2>& seeds);

  // False while the peer is too far behind, and after the end.
  bool may_send() const { return !sent_end_ && unseen_bytes_ < kMostUnseen; }
  // These throw Error, after which the connection must be cut. An empty record ends the direction.
  void send(Bytes data);
  void take_tokens(Bytes bytes);
  void take_records(Bytes bytes);

  bool sent_end() const { return sent_end_; }
  bool received_end() const { return received_end_; }

  // For the caller to empty, in this order.
  ByteQueue tokens;
  ByteQueue records;  // to go inside TLS
  ByteQueue checked;  // the peer's data

 private:
  static constexpr size_t kMostUnseen = 16 << 20;

  // A record's body is the count of records seen (8), and any data.
  enum class Record : uint8_t { kData, kEnd, kProgress };

  // The connection as one endpoint sees it.
  struct View {
    View(Side side, const Profile& profile, const RuleKeys& keys, Block seed, ByteQueue& out);

    void take(Side side, Record kind, Bytes data);
    // After each record of its own.
    void encode();

    Analyzer analyzer;
    Encoder encoder;
    Cursor cursor;
  };

  void post(Record kind, Bytes data);
  void take_record(Record kind, Bytes body);

  const Side own_;
  ByteQueue expected_;
  ByteQueue claimed_;
  ByteQueue incoming_;
  View mine_;
  View theirs_;
  std::deque<std::pair<Record, std::string>> unseen_;  // sent, and not yet in the peer's view
  size_t unseen_bytes_ = 0;
  uint64_t seen_by_peer_ = 0;
  uint64_t received_ = 0;
  size_t unreported_ = 0;
  bool sent_end_ = false;
  bool received_end_ = false;
};

}  // namespace flowkeel::dpi
