// The functions that simulated chains run: the real NAT and monitor, and two made to expose faults.
#pragma once

#include "tests/sim/world.hh"

#include <flowkeel/functions/flow_meter.hh>
#include <flowkeel/functions/translator.hh>

namespace flowkeel::sim {

// The start of every simulated packet's UDP payload. Functions write what they knew into `marks`.
struct Label {
  static constexpr size_t kAt = ip::kSize + udp::kSize;

  struct Mark {
    uint64_t lineage;  // which life of the function's state: it changes only when every copy is lost
    uint64_t value;
  };

  uint64_t flow;
  uint64_t number;
  std::array<Mark, 4> marks;
};

enum class Kind : uint8_t {
  kLedger,     // gives each flow and direction a ticket, on first sight, and marks its packets with it
  kNat,        // marks with the public port; always last
  kMonitor,    // marks with nothing; its count is checked at the end
  kStateless,  // drops some packets
};

class Function {
 public:
  Function(Kind kind, size_t number, Partition& state, uint64_t seed);

  void process(Direction direction, std::span<Work> batch, uint64_t lineage);
  uint64_t packets_counted() const { return meter_.packets.peek(); }

 private:
  struct Ticket {
    uint64_t owner = 0;
    uint64_t value = 0;

    uint64_t key(unsigned) const { return owner; }
    void describe(auto& field) {
      field("owner", owner);
      field("value", value);
    }
  };

  uint64_t ticket_for(Direction direction, const Label& label, Work& work);

  Kind kind_;
  size_t number_;
  Dice dice_;
  Table<Ticket> tickets_;
  Counter issued_;
  Translator translator_;
  FlowMeter meter_;
};

}  // namespace flowkeel::sim
