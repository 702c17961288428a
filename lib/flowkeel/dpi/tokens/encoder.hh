// Turns what happens in flows into messages with encrypted tokens. All its flows share one set of counters.
#pragma once

#include <flowkeel/dpi/tokens/cipher.hh>
#include <flowkeel/dpi/tokens/messages.hh>

namespace flowkeel::dpi {

// What the detector is to be told of one direction of a flow.
struct Wants {
  Numbers selectors;
  std::bitset<kMostStreams> streams;
  BufferSet buffers;
  BufferSet copies;

  void add(const Wants& other);
};

// The sender's place in one direction of a flow.
struct Cursor {
  // The last bytes of a streamed buffer, with which the next ones make tokens.
  struct Tail {
    uint64_t end = 0;
    std::string bytes;
  };

  uint64_t flow = 0;
  Side side = kClient;
  Wants wants{};
  uint32_t echo = 0;
  uint32_t message = 0;
  Block disclosure_key = 0;
  std::optional<Aes> copier{};
  std::array<Tail, 2> tails{};  // the payload's, and the body's
};

class Encoder {
 public:
  // Two with the same seed write the same bytes. `format` and `out` must outlive it.
  Encoder(const Format& format, const RuleKeys& keys, Block seed, ByteQueue& out,
          KeyedBlocks::Engine engine = KeyedBlocks::fastest());

  // A quiet flow raises no alert before its first verdict: it is being told what it has judged before.
  void open(Cursor& cursor, const Numbers& bits = {}, bool quiet = false);
  void put(Cursor& cursor, const Entry& entry);
  void close(const Cursor& cursor) { out_.post(Type::kClose, 0, cursor.flow, cursor.side); }

  uint64_t tokens = 0;

 private:
  // A text that begins at `offset` of its buffer. It is followed by kLongestToken more bytes of anything.
  struct Text {
    const char* bytes;
    size_t size;
    uint64_t offset;
  };

  void put_data(Cursor& cursor, const Entry& entry);
  void put_tokens(const Cursor& cursor, size_t stream, const Text& text, size_t first, size_t positions);
  void begin_epoch();
  // How many times the token with this key has come in the epoch, before now.
  uint32_t count(Block key);
  uint64_t& home(Block key) { return counters_[static_cast<uint64_t>(key >> 64) & (counters_.size() - 1)]; }

  const Format& format_;
  ByteQueue& out_;
  std::vector<Aes> stream_keys_;
  Generator random_;
  KeyedBlocks cipher_;
  Epoch epoch_;
  size_t left_ = 0;                 // tokens, in this epoch
  std::vector<uint64_t> counters_;  // 44 bits of a key, and a count
  std::vector<Block> keys_;
  std::vector<Block> salts_;
};

}  // namespace flowkeel::dpi
