// The functions that simulated chains run: the real NAT and monitor, and two made to expose faults.
#pragma once

#include "tests/sim/world.hh"

#include <flowkeel/functions/flow_meter.hh>
#include <flowkeel/nat/translator.hh>

namespace flowkeel::sim {

// The start of every simulated packet's UDP payload. Functions write what they knew into `marks`.
struct Label {
  static constexpr size_t kAt = ip::kSize + udp::kSize;

  struct Mark {
    uint64_t lineage;  // which life of the function's state: it changes only when every copy is lost
    uint64_t value;
    uint64_t seen;
  };

  uint64_t flow;
  uint64_t number;
  std::array<Mark, 4> marks;
};

enum class Kind : uint8_t {
  kLedger,        // gives each flow and direction a ticket, on first sight, and marks its packets with it
  kSharedLedger,  // the same, with one ticket counter for all shards
  kNat,           // marks with the public port; always last
  kMonitor,       // marks with nothing; its count is checked at the end
  kStateless,     // drops some packets
};

inline bool is_ledger(Kind kind) { return kind == Kind::kLedger || kind == Kind::kSharedLedger; }

using Translator = nat::Translator<FlowKey>;

// Its ports are random.
void declare_nat(std::optional<Translator>& nat, Partition& state, nat::Behaviour behaviour, unsigned shards,
                 uint32_t capacity, uint64_t seed);
// Small and forgetful, so that entries expire and slots are used again.
void declare_monitor(FlowMeter& meter, Partition& state, uint64_t seed);

// One function, in all the shards of one node.
class Function {
 public:
  Function(Kind kind, size_t number, chain::Node& node, uint64_t seed);

  void process(size_t shard, Direction direction, std::span<Work> batch, uint64_t lineage);
  uint64_t packets_counted() const;
  uint64_t shared_count() const { return issued_.peek(); }
  // False if a transaction was applied to the shared state and not to its shard's, or the reverse.
  bool atomic() const;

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

  struct Part {
    Table<Ticket> tickets;
    Counter issued;
    std::optional<Translator> translator;
    FlowMeter meter;
  };

  void declare(Part& part, Partition& state, unsigned shards);
  uint64_t ticket_for(size_t shard, Direction direction, const Label& label, Work& work);

  Kind kind_;
  size_t number_;
  Dice dice_;
  std::vector<std::unique_ptr<Part>> parts_;
  Counter issued_;
};

}  // namespace flowkeel::sim
