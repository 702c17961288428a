// One shard of the stateful firewall. docs/firewall.md says what it does with each packet.
#pragma once

#include <flowkeel/edge/datagrams.hh>
#include <flowkeel/firewall/judge.hh>
#include <flowkeel/firewall/sighting.hh>

namespace flowkeel::firewall {

class ConnectionFilter {
 public:
  // For the sender of a packet that was rejected.
  struct Answer {
    size_t cause;  // its place in the batch
    edge::Datagram datagram;
  };

  ConnectionFilter(const CurrentRegime& current, size_t shard, std::function<int64_t()> clock);

  // At most kBatch packets. `vlans` has each one's tags, or is null if they come with none.
  void process(Direction direction, std::span<Work> batch, const Vlans* vlans = nullptr);

  Connections<FlowKey> connections;
  Connections<FlowKey6> connections6;  // IPv6 is refused unless this is allocated
  std::vector<Answer> answers;         // to the last batch
  uint64_t evictions = 0;

 private:
  template <class Key>
  friend class Passage;

  void begin_era();
  template <class Key>
  void run(Connections<Key>& table, Direction direction, std::span<Work> part);
  template <class Key>
  void forecast(const Connections<Key>& table, Direction direction, std::span<Work> part,
                const Message* messages);

  const CurrentRegime& current_;
  size_t shard_;
  Judge judge_;
  Era era_ = 0;
  Era windows_since_ = 0;  // a connection's windows from an earlier era are stale
  uint32_t victim_ = 0;    // the slot that was last considered for eviction
  const Work* batch_ = nullptr;
  const Vlans* vlans_ = nullptr;

  // Packets that will probably open a connection, with the first rule of each. The last is for any other packet.
  std::array<policy::Facts, kBatch + 1> forecasts_;
  std::array<uint8_t, kBatch> forecast_of_{};  // for each packet of the batch
  uint32_t openings_ = 0;                      // since the last chance of a forecast
};

}  // namespace flowkeel::firewall
