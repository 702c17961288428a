// The monitor: counts packets and bytes, in total and for each flow, and reports the flows. See docs/monitor.md.
#pragma once

#include <flowkeel/functions/function.hh>
#include <flowkeel/ipfix/outbox.hh>

namespace flowkeel {

class FlowMeter {
 public:
  // What a flow has carried since it was last reported. Arrays are by Direction.
  struct Unreported {
    std::array<uint32_t, 2> packets{};
    std::array<uint32_t, 2> bytes{};
    uint32_t span = 0;  // milliseconds from the first of these packets to the last
    std::array<uint8_t, 2> tcp_flags{};

    bool empty() const { return (packets[0] | packets[1]) == 0; }
    void describe(auto& field) {
      field("new_packets", packets);
      field("new_bytes", bytes);
      field("span", span);
      field("new_tcp_flags", tcp_flags);
    }
  };

  // One more packet of a flow.
  struct Passing {
    uint16_t pause = 0;  // milliseconds since the last
    uint16_t length = 0;
    bool reverse = false;
    uint8_t tcp_flags = 0;

    void describe(auto& field) {
      field("pause", pause);
      field("length", length);
      field("reverse", reverse);
      field("tcp_flags", tcp_flags);
    }
  };

  template <class Key>
  struct BasicUsage {
    using Step = Passing;

    Key flow;  // inside end first
    std::array<uint64_t, 2> packets{};
    std::array<uint64_t, 2> bytes{};
    // By the wall clock, since chain time stands still during a failover.
    uint64_t first = 0;
    uint64_t last = 0;
    Unreported unreported{};
    std::array<uint8_t, 2> tcp_flags{};  // since the last SYN that opened a connection

    Key key(unsigned) const { return flow; }
    bool closed() const {
      return (tcp_flags[0] & tcp_flags[1] & tcp::kFin) != 0 ||
             ((tcp_flags[0] | tcp_flags[1]) & tcp::kRst) != 0;
    }
    void add(size_t way, uint32_t length, uint8_t flags, uint64_t pause) {
      last += pause;
      if (!unreported.empty()) unreported.span += pause;
      packets[way]++;
      bytes[way] += length;
      tcp_flags[way] |= flags;
      unreported.packets[way]++;
      unreported.bytes[way] += length;
      unreported.tcp_flags[way] |= flags;
    }
    void take(const Step& step) { add(step.reverse ? 1 : 0, step.length, step.tcp_flags, step.pause); }
    void describe(auto& field) {
      field("flow", flow);
      field("packets", packets);
      field("bytes", bytes);
      field("first", first);
      field("last", last);
      field("unreported", unreported);
      field("tcp_flags", tcp_flags);
    }
  };
  using Usage = BasicUsage<FlowKey>;

  // The outbox, which also looks for flows that are due whenever the tables expire theirs.
  class Reporter : public ipfix::Outbox {
   public:
    explicit Reporter(FlowMeter& meter) : meter_(meter) {}

   private:
    void expire() override;
    uint64_t bookmark() const override { return std::bit_cast<uint64_t>(swept_); }
    void set_bookmark(uint64_t bookmark) override { swept_ = std::bit_cast<decltype(swept_)>(bookmark); }

    FlowMeter& meter_;
    std::array<uint32_t, 2> swept_{};  // IPv4, IPv6
  };

  struct Timeouts {
    Millis remembered = 300'000;
    Millis idle = 15'000;
    Millis active = 60'000;
  };
  // How long after its last packet a closed connection is reported.
  static constexpr Millis kLinger = 1000;

  FlowMeter();

  Timeouts timeouts;  // may change between transactions
  // Milliseconds since 1970.
  std::function<uint64_t()> wall_clock = [] { return uint64_t{0}; };

  // When a table is full or was not allocated, packets still pass and count in the totals.
  Table<Usage> flows;
  Table<BasicUsage<FlowKey6>> flows6;
  Counter packets;
  Counter bytes;
  Reporter reporter{*this};

  void process(Direction direction, std::span<Work> batch);
  // For a router that ends. Calls `drain` whenever the outbox should be emptied.
  void report_all(const std::function<void()>& drain);
  uint64_t untracked() const { return untracked_; }

 private:
  // All that a transaction draws from the clock and the configuration.
  struct Moment {
    uint64_t now;
    uint64_t timeout;
  };
  struct Round {
    uint64_t now;
    Millis idle_timeout;
    Millis active_timeout;
  };

  template <class Key>
  void process(Table<BasicUsage<Key>>& table, Direction direction, std::span<Work> batch,
               const Moment& moment);
  template <class Key>
  void count(BasicUsage<Key>& usage, size_t way, uint32_t length, uint8_t flags, uint64_t now);
  template <class Key>
  void sweep(Table<BasicUsage<Key>>& table, uint32_t& slot, const Round& round);
  template <class Key>
  void report(const BasicUsage<Key>& usage, ipfix::EndReason reason);

  uint64_t untracked_ = 0;
};

}  // namespace flowkeel
