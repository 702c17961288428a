// One shard of a rollback node. It passes messages to the node's roles, and keeps the logger's lease.
#pragma once

#include <flowkeel/chain/station.hh>
#include <flowkeel/rollback/logger.hh>
#include <flowkeel/rollback/master.hh>

namespace flowkeel::rollback {

class Shard final : public chain::Station {
 public:
  Shard(const chain::Settings& settings, const Tuning& tuning, uint8_t number, chain::Host& host);

  void from_side(Side side, const chain::Packet& packet) override;
  void work(Micros now) override;
  bool unfinished() const override { return master_->unfinished() || !loopback_.frames.empty(); }
  Micros deadline(Micros now) const override;
  Micros speaks_until(Side side, Micros now) const override;

 private:
  friend class Node;

  // Carries messages between the roles of a node that has both.
  struct Loopback final : chain::Fabric {
    explicit Loopback(chain::Framing::Settings settings);
    void send_frame(Bytes frame) override { frames.emplace_back(frame.begin(), frame.end()); }

    chain::Framing framing;
    chain::Link link;
    std::vector<std::vector<uint8_t>> frames;
  };

  // `layout` is null if this node is not in the epoch.
  void take_layout(Epoch epoch, const Layout* layout, Micros now);
  void beat(Micros now) override;
  void dispatch(chain::Link& link, Type type, Reader& in, Micros now) override;
  void on_lease(chain::Link& from, Lease lease);

  const Tuning& tuning_;
  Loopback loopback_;
  MasterShard* master_ = nullptr;  // always there, though it may have no role
  LoggerShard* logger_ = nullptr;
  chain::Link* to_master_ = nullptr;
  chain::Link* to_logger_ = nullptr;
  Epoch logger_since_ = 0;
  Micros lease_until_ = 0;
  Micros next_pulse_ = 0;
  bool working_ = false;
};

}  // namespace flowkeel::rollback
