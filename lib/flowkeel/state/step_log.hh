// Small changes to a table's entries, as they will lie in the next record.
#pragma once

#include <flowkeel/state/codec.hh>

#include <vector>

namespace flowkeel {

template <class Record>
concept TakesSteps = requires(Record record, typename Record::Step step) { record.take(step); };

class StepLog {
 public:
  uint32_t count() const { return count_; }
  Bytes bytes() const { return {buffer_.data(), size_}; }
  void clear() { size_ = count_ = 0; }

  template <class Step>
  [[gnu::always_inline]] void add(uint32_t word, const Step& step) {
    if (buffer_.size() - size_ < sizeof word + sizeof step) [[unlikely]]
      buffer_.resize(2 * buffer_.size() + 64 * (sizeof word + sizeof step));
    uint8_t* start = &buffer_[size_];
    Writer out(start);
    out.put(word);
    codec::write(out, step);
    size_ += out.position() - start;
    count_++;
  }

 private:
  std::vector<uint8_t> buffer_;
  size_t size_ = 0;
  uint32_t count_ = 0;
};

}  // namespace flowkeel
