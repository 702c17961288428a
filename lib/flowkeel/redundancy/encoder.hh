// Replaces bytes that the other end has acknowledged by references, after Spring and Wetherall.
#pragma once

#include <flowkeel/redundancy/format.hh>
#include <flowkeel/state/pages.hh>

#include <deque>

namespace flowkeel::redundancy {

class Encoder {
 public:
  // False if there is not enough memory. `seed` must differ in each life.
  [[nodiscard]] bool allocate(unsigned bits, uint64_t seed);

  // False if the packet is to go as it is. Nothing in it is trusted.
  bool encode(Bytes packet, Buffer& out);
  // What follows a Header of kind kAck.
  void take_ack(const Header& header, Reader in);

  uint64_t resets = 0;  // times that the other end has lost its cache

 private:
  struct Chunk {
    uint64_t position;
    uint16_t size;
    bool acknowledged;
  };

  struct Match {
    size_t first = 0;
    size_t end = 0;
    uint64_t position = 0;
  };

  template <class Visit>
  void for_each_anchor(Bytes payload, Visit visit) const;
  Match match(Bytes payload, size_t least, size_t anchor, uint32_t slot);
  bool write_references(Bytes payload, Buffer& out);
  uint64_t widened(uint32_t position) const { return head_ - static_cast<uint32_t>(head_ - position); }
  std::deque<Chunk>::iterator chunk_from(uint64_t position);
  uint8_t* bytes() { return static_cast<uint8_t*>(cache_.data()); }
  uint8_t* at(uint64_t position) { return bytes() + position % size_; }
  uint32_t* index() { return reinterpret_cast<uint32_t*>(bytes() + size_); }

  unsigned bits_ = 0;
  size_t size_ = 0;
  Pages cache_;  // and after it the index: where each anchor last ended, in a chunk that is acknowledged
  std::array<uint32_t, 256> gear_{};
  std::deque<Chunk> chunks_;
  uint64_t head_ = uint64_t{1} << 32;
  uint32_t stream_ = 0;
  uint32_t receiver_ = 0;
};

}  // namespace flowkeel::redundancy
