// The bytes of many streams, with holes, in one declared table of blocks.
#pragma once

#include <flowkeel/state/table.hh>

namespace flowkeel::tcp {

class Buffers {
 public:
  static constexpr size_t kBlockSize = 512;

  struct Overlap {
    uint32_t repeated = 0;  // bytes that are here already
    bool conflicts = false;
  };

  [[nodiscard]] bool allocate(size_t bytes) { return blocks_.allocate(bytes / kBlockSize + 1); }
  Object& state() { return blocks_; }
  size_t memory() const { return blocks_.memory(); }
  size_t used() const { return blocks_.size() * kBlockSize; }

  Overlap compare(uint64_t stream, uint64_t offset, Bytes bytes);
  // Whether write() is sure to succeed.
  bool has_room(size_t size) const { return blocks_.capacity() - blocks_.size() >= size / kBlockSize + 2; }
  // Fills only holes.
  void write(uint64_t stream, uint64_t offset, Bytes bytes);
  // Stops at the first hole.
  size_t read(uint64_t stream, uint64_t offset, std::span<uint8_t> into);
  // Where the run of bytes that are here, or of those that are not, ends. At most `limit`.
  uint64_t run_end(uint64_t stream, uint64_t offset, uint64_t limit, bool here);
  // Frees the blocks from the one that has `from` up to, but not with, the one that has `to`.
  void release(uint64_t stream, uint64_t from, uint64_t to);

 private:
  struct Place {
    uint64_t stream = 0;
    uint64_t number = 0;

    bool operator==(const Place&) const = default;
  };

  struct Block {
    Place place;
    std::array<uint64_t, kBlockSize / 64> present{};
    std::array<uint64_t, kBlockSize / 8> words{};

    Place key(unsigned) const { return place; }
    const uint8_t* bytes() const { return reinterpret_cast<const uint8_t*>(words.data()); }
    bool has(size_t at) const { return (present[at / 64] >> at % 64 & 1) != 0; }
    size_t run_end(size_t at, size_t limit) const;
    void fill(size_t at, Bytes run);
    void describe(auto& field) {
      field("stream", place.stream);
      field("number", place.number);
      field("present", present);
      field("words", words);
    }
  };

  // Calls visit(bytes, at, size) for each run from `offset` to `limit`, while that returns true. A hole has no bytes.
  template <class Visit>
  void for_each_run(uint64_t stream, uint64_t offset, uint64_t limit, Visit visit);

  Table<Block> blocks_;
};

}  // namespace flowkeel::tcp
