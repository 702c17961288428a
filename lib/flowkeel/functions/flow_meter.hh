// The monitor: counts packets and bytes, in total and for each flow.
#pragma once

#include <flowkeel/functions/function.hh>

namespace flowkeel {

class FlowMeter {
 public:
  struct Usage {
    FlowKey flow;                       // inside end first
    std::array<uint64_t, 2> packets{};  // by Direction
    std::array<uint64_t, 2> bytes{};

    FlowKey key(unsigned) const { return flow; }
    void describe(auto& field) {
      field("flow", flow);
      field("packets", packets);
      field("bytes", bytes);
    }
  };

  Millis timeout = 300'000;
  Table<Usage> flows;  // when it is full, packets still pass and count in the totals
  Counter packets;
  Counter bytes;

  void process(Direction direction, std::span<Work> batch);

 private:
  void count(Direction direction, const Work& work, size_t length);
};

}  // namespace flowkeel
