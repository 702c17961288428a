// An element's steady time and cycle count. Servers' own clocks are unrelated, so each is the server's plus
// an offset, which a copy chooses so as to go on from the last reading that it was told of.
#pragma once

#include <flowkeel/state/partition.hh>

#include <array>

namespace flowkeel::annotated {

class Clock final : public Object {
 public:
  enum Scale : uint8_t { kNanoseconds, kCycles, kScales };
  using Source = int64_t (*)();

  Clock(Source nanoseconds, Source cycles) : sources_{nanoseconds, cycles} {}

  // Turns the server's reading into the element's, which is an observed value.
  int64_t read(Scale scale, int64_t local);
  int64_t read(Scale scale) { return read(scale, sources_[scale]()); }
  // For deciding when to wake up: not observed.
  int64_t offset(Scale scale) const { return offsets_[scale].load(std::memory_order_relaxed); }

  // Some of the element's state has changed, and may now hold a reading.
  void note_change() {
    if (used_.load(std::memory_order_relaxed) && !changed_.load(std::memory_order_relaxed))
      changed_.store(true, std::memory_order_relaxed);
  }

 private:
  void catch_up(Scale scale, int64_t offset);
  int64_t now(Scale scale) const { return sources_[scale]() + offset(scale); }

  uint64_t schema() const override;
  uint64_t hash(uint32_t, uint32_t) const override { return 0; }
  void clear() override;
  size_t changes_size() const override { return changed_ ? kScales * sizeof(int64_t) : 0; }
  void write_changes(Writer& out) override;
  bool apply_changes(Reader& in) override;
  bool copy(uint32_t&, size_t) override { return changed_ = true; }
  void resume() override;
  uint64_t bookmark() const override { return now(kNanoseconds); }
  void set_bookmark(uint64_t time) override { catch_up(kNanoseconds, time - sources_[kNanoseconds]()); }

  std::array<Source, kScales> sources_;
  std::array<std::atomic<int64_t>, kScales> offsets_{};
  std::atomic<bool> used_ = false;
  std::atomic<bool> changed_ = false;
  bool set_ = false;
};

}  // namespace flowkeel::annotated
