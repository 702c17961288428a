// The part of one seat's log that an instance keeps: what some other may still lack, and what has come early.
#pragma once

#include <flowkeel/geo/messages.hh>

#include <map>

namespace flowkeel::geo {

class Log {
 public:
  Position start() const { return start_; }
  Position end() const { return start_ + (bytes_.size() - skipped_); }
  size_t size() const { return end() - start() + early_size_; }

  // Valid until the next change. Empty if it lacks `from`.
  Bytes read(Position from, size_t most) const {
    if (from < start_ || from > end()) return {};
    return Bytes(bytes_).subspan(skipped_ + (from - start_), std::min<Position>(most, end() - from));
  }
  void put(Position at, Bytes bytes);
  // Forgets all before `position`. If that is beyond the end, the log goes on from there.
  void prune(Position position);
  // Forgets all from `position` on.
  void truncate(Position position);
  std::vector<Range> gaps() const;

 private:
  void extend(Position at, Bytes bytes);
  void take_early();

  Position start_ = 0;
  size_t skipped_ = 0;
  std::vector<uint8_t> bytes_;
  std::map<Position, std::vector<uint8_t>> early_;
  size_t early_size_ = 0;
};

}  // namespace flowkeel::geo
