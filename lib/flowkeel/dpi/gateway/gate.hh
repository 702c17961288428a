// Holds one side's segments until a verdict covers their last byte.
#pragma once

#include <flowkeel/tcp/stream.hh>

namespace flowkeel::dpi {

class Gate {
 public:
  // Positions count the stream's bytes, and then its FIN.
  uint64_t cleared() const { return cleared_; }
  bool empty() const { return held_.empty(); }
  size_t memory() const { return memory_; }

  // Of every segment that the side sends.
  void note(const tcp::Segment& segment);
  const tcp::Header& last() const { return last_; }
  const std::optional<tcp::Timestamps>& timestamps() const { return timestamps_; }

  // For kReceived: lets the segment pass, holds it or drops it. `limit` is in bytes.
  void admit(tcp::Stream& stream, size_t limit);
  std::vector<edge::Datagram> release(uint64_t position);

  // A receiver that gets nothing beyond a hole cannot report it, and the sender would wait for a timeout. This makes the
  // report in its name, once all before the hole is acknowledged. `receiver` is the other side's gate.
  edge::Datagram report_hole(const tcp::Stream& stream, tcp::Side side, const Gate& receiver) const;

 private:
  // By where they end, and then where they begin.
  std::map<std::pair<uint64_t, int64_t>, edge::Datagram> held_;
  uint64_t cleared_ = 0;
  size_t memory_ = 0;
  tcp::Header last_;
  std::optional<tcp::Timestamps> timestamps_;
};

}  // namespace flowkeel::dpi
