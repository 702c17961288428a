// All that a detector knows of one direction of a flow: where pieces lie, how long each buffer is, and masked copies.
#pragma once

#include <flowkeel/dpi/detect/rules.hh>

#include <unordered_map>

namespace flowkeel::dpi {

using Offsets = std::vector<int64_t>;  // sorted

class Evidence {
 public:
  struct Part {
    std::unordered_map<uint32_t, Offsets> hits;  // by piece
    int64_t end = 0;
    int64_t horizon = 0;  // no match may begin before this
    int64_t pruned = 0;
    bool complete = false;
    int64_t copy_from = 0;
    std::string copy;  // in clear once is_open()
  };

  void add_hit(Buffer buffer, uint32_t piece, int64_t offset);
  void extend(Buffer buffer, int64_t end, bool complete, Bytes copy);
  void begin_message();
  void begin_turn(int64_t offset);
  void open(Block disclosure_key);
  // Forgets what lies more than `window` bytes from the end of a streamed buffer.
  void move_on(int64_t window);

  // Null if the message has no such buffer so far.
  const Part* part(Buffer buffer) const;
  const Offsets& turns() const { return turns_; }
  bool is_open() const { return key_.has_value(); }
  // An estimate.
  size_t memory() const { return memory_; }

 private:
  void unmask(Buffer buffer, Part& part, size_t newest);
  void recount();

  std::map<Buffer, Part> parts_;
  Offsets turns_ = {0};
  uint32_t message_ = 0;
  std::optional<Aes> key_;
  size_t memory_ = 0;
};

}  // namespace flowkeel::dpi
