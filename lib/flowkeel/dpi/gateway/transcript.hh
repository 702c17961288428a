// What one side of a flow has said, in clear, for as long as a detector might need to be told it again.
#pragma once

#include <flowkeel/dpi/tokens/encoder.hh>

#include <deque>

namespace flowkeel::dpi {

class Transcript {
 public:
  void add(Entry entry);
  bool awaits_verdict() const { return !pending_.empty(); }
  bool has_unsent() const { return sent_ < pending_.size(); }

  // Opens the flow at a detector that knows nothing of it, and repeats quietly what has been judged. True if there
  // was any, for which a verdict will come.
  bool begin(Encoder& encoder, Cursor& cursor, const Numbers& bits);
  // Up to the next request for a verdict.
  void send_some(Encoder& encoder, Cursor& cursor);
  // For each verdict, in order. Returns the offset of its request, unless it is only for the repetition.
  std::optional<uint64_t> take_verdict(size_t window);

  size_t memory() const { return memory_; }

 private:
  void remember(Entry entry, size_t window);
  void repeat_payload(Encoder& encoder, Cursor& cursor, const Entry& payload) const;

  std::deque<Entry> pending_;  // always ends with a kJudge
  size_t sent_ = 0;
  bool repeating_ = false;
  std::map<Buffer, Entry> judged_;
  std::deque<uint64_t> turns_;
  size_t memory_ = 0;
};

}  // namespace flowkeel::dpi
