// A node of either protocol, with a monitor and a shared counter, whose frames wait on a wire.
#pragma once

#include "tests/support/packets.hh"

#include <flowkeel/chain/node.hh>
#include <flowkeel/functions/flow_meter.hh>
#include <flowkeel/rollback/node.hh>

#include <deque>
#include <map>

namespace flowkeel::test {

using Wire = std::deque<Buffer>;

inline chain::Layout::Node member(uint8_t number) {
  return {{static_cast<char>('a' + number)}, number + 1U, {{2, 0, 0, 0, 0, number}, {number + 1U}}};
}

// Gives a changed frame its check value, as anyone on a fabric with no key could.
inline void reseal(Buffer& frame) {
  const size_t end = frame.size() - chain::Framing::kAfter;
  store(&frame[end], hash_bytes(Bytes(frame).first(end).subspan(ether::kSize + ip::kSize + udp::kSize)));
}

template <class Node>
class Server {
 public:
  Server(uint8_t number, unsigned shards, Wire& wire) {
    chain::Settings settings{member(number).name, {"f"}, shards, {}, {}};
    settings.fabric.incarnation = member(number).incarnation;
    settings.fabric.address = member(number).address;
    std::vector<chain::Host*> hosts(shards);
    for (size_t shard = 0; shard < shards; shard++) hosts[shard] = &parts_.emplace_back(*this, shard, wire);
    if constexpr (kRollback) {
      node.emplace(settings, rollback::Tuning{}, hosts);
      node->master().take_turns();
      node->master().shared_state().add("all", all_);
    } else {
      node.emplace(settings, hosts);
      node->shared_state(0).add("all", all_);
    }
    for (Part& part : parts_) part.declare();
  }

  void enter(size_t shard, chain::Side side, const Buffer& packet) {
    node->shard(shard).from_side(side, *parts_[shard].make_packet(packet));
  }

  void receive(Bytes frame, chain::Micros now) {
    node->shard(chain::Framing::shard_of(frame) % parts_.size()).from_fabric(frame, now);
  }

  void work(chain::Micros now) {
    for (const Part& part : parts_) {
      chain::Station& shard = node->shard(part.shard);
      shard.admitted() && now >= shard.deadline(now) ? shard.tick(now) : shard.work(now);
    }
    node->coordinate(now);
  }

  // Ends the node, and counts the packets that it lost track of. A replay may be in the middle of a batch.
  size_t leaked() {
    if constexpr (kRollback) {
      if (node->master().recovering()) return 0;
    }
    node.reset();
    return packets_.size();
  }

 private:
  static constexpr bool kRollback = std::is_same_v<Node, rollback::Node>;

  struct Part final : chain::Host {
    Part(Server& server, size_t shard, Wire& wire) : server(server), shard(shard), wire(wire) {}

    void declare() {
      Partition* state = nullptr;
      if constexpr (kRollback) {
        state = &server.node->master().shard(shard).state();
      } else {
        state = &server.node->state(0, shard);
      }
      meter.timeouts.remembered = 200;
      if (!meter.flows.allocate(8, 1)) std::abort();
      state->add("flows", meter.flows);
      state->add("packets", meter.packets);
      state->add("bytes", meter.bytes);
    }

    void run(size_t function, Direction direction, std::span<chain::Packet> packets) override {
      for (const chain::Packet& packet : packets) {
        Work work{};
        work.ip = static_cast<Buffer*>(packet.handle)->data();
        work.size = packet.size;
        meter.process(direction, {&work, 1});
        if (packet.size % 2 == 0) server.all_.add();
        if constexpr (kRollback) {
          server.node->master().shard(shard).output(chain::Side(1 - index(direction)), packet.bytes());
          free_packet(packet);
        } else {
          server.node->shard(shard).from_function(function, direction, packet);
        }
      }
    }
    void emit(chain::Side, std::span<chain::Packet> packets) override {
      for (const chain::Packet& packet : packets) free_packet(packet);
    }
    std::optional<chain::Packet> make_packet(Bytes bytes) override {
      auto owner = std::make_unique<Buffer>(bytes.begin(), bytes.end());
      Buffer* buffer = owner.get();
      server.packets_[buffer] = std::move(owner);
      return chain::Packet{buffer, buffer->data(), static_cast<uint32_t>(buffer->size()), 0};
    }
    void free_packet(const chain::Packet& packet) override {
      if (server.packets_.erase(packet.handle) == 0) std::abort();
    }
    void send_frame(Bytes frame) override { wire.emplace_back(frame.begin(), frame.end()); }
    void report(const chain::Event&) override {}
    void finish(chain::Micros) override {}
    void wake() override {}
    void wake_node() override {}

    Server& server;
    size_t shard;
    Wire& wire;
    FlowMeter meter;
  };

  std::map<void*, std::unique_ptr<Buffer>> packets_;
  Counter all_;
  std::deque<Part> parts_;

 public:
  // Last, because its destructor frees packets through the parts.
  std::optional<Node> node;
};

}  // namespace flowkeel::test
