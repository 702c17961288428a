// A BlindBox middlebox's view of one connection.
#pragma once

#include <flowkeel/dpi/detect/session.hh>

namespace flowkeel::dpi {

class Referee {
 public:
  explicit Referee(std::shared_ptr<const Rules> rules) : session_(std::move(rules), kMemory, counters_) {}

  // Takes the next of one endpoint's tokens, and returns the verdicts that have alerts. Throws Error.
  std::vector<Verdict> take(Side side, Bytes tokens);

 private:
  static constexpr size_t kMemory = 64 << 20;

  DetectorCounters counters_;
  Session session_;
  std::array<Session::Lane, 2> lanes_ = {{{kClient}, {kServer}}};
  std::array<ByteQueue, 2> waiting_;
};

}  // namespace flowkeel::dpi
