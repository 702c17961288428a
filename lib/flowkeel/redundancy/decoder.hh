// Puts back what an Encoder has left out, checks the result, and says what it has.
#pragma once

#include <flowkeel/redundancy/format.hh>
#include <flowkeel/state/pages.hh>

#include <deque>

namespace flowkeel::redundancy {

class Decoder {
 public:
  // False if there is not enough memory. `seed` must differ in each life.
  [[nodiscard]] bool allocate(unsigned bits, uint64_t seed);

  // `in` is what follows the header in `packet`. Nothing in it is trusted.
  Drop decode(Bytes packet, const Header& header, Reader in, Buffer& out);

  // Packets that it has had since its last acknowledgment.
  size_t owed() const { return owed_; }
  void write_ack(Ipv4 from, Ipv4 to, Buffer& out);

 private:
  struct Run {
    uint32_t position;
    uint32_t size;
    bool told = false;
  };

  Drop expand(Reader in, Buffer& out);
  void keep(uint32_t position, Bytes payload);
  void start_again();
  uint8_t* bytes() { return static_cast<uint8_t*>(cache_.data()); }

  unsigned bits_ = 0;
  size_t size_ = 0;
  Pages cache_;
  uint64_t seed_ = 0;
  uint32_t stream_ = 0;
  uint32_t receiver_ = 0;  // names what the cache holds
  std::deque<Run> runs_;
  size_t owed_ = 0;
};

}  // namespace flowkeel::redundancy
