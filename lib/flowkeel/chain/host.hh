// What a Node needs from the program that runs it: a Click element in production, a model in the simulator.
#pragma once

#include <flowkeel/chain/framing.hh>

namespace flowkeel::chain {

struct Settings {
  std::string name;
  std::vector<std::string> functions;
  unsigned shards = 1;  // the same on every node of a chain, however many threads it has
  Framing::Settings fabric;
  Tuning tuning;

  size_t index_of(std::string_view function) const {
    return std::ranges::find(functions, function) - functions.begin();
  }
};

// An element of a function that says nothing of its state.
struct Undeclared {
  std::string element;
  std::string class_name;
};

// For the controller. docs/chain-node.md describes them.
struct Event {
  enum class Kind : uint8_t { kSuspect, kSynced, kSide };

  Event(Kind kind, Epoch epoch) : kind(kind), epoch(epoch) {}

  Kind kind;
  Epoch epoch;
  // kSuspect
  std::vector<std::string> silent;
  std::vector<std::string> heard;
  // kSynced
  std::string function;
  std::string member;
  Epoch term = 0;
  Epoch since = 0;
  // kSide
  Side side = Side::kInside;
  bool active = false;
};

// Serves one shard. A call that is given packets takes them over.
class Host : public Fabric {
 public:
  // Runs a function. What comes out of it goes to Shard::from_function(), with stamps.
  virtual void run(size_t function, Direction direction, std::span<Packet> packets) = 0;
  // Sends packets out of the chain.
  virtual void emit(Side side, std::span<Packet> packets) = 0;
  virtual std::optional<Packet> make_packet(Bytes bytes) = 0;
  virtual void free_packet(const Packet& packet) = 0;
  virtual void report(const Event& event) = 0;
  // Shard::work() has ended, so frames that were gathered should go.
  virtual void finish(Micros now) = 0;
  // From any thread: call Shard::work() soon.
  virtual void wake() = 0;
  // The same, but the shard can do nothing until another has run.
  virtual void wait_for_others() { wake(); }
  // From Shard::work(): the same, unless input calls it soon anyway.
  virtual void wake_if_idle() { wake(); }
  // Call Node::coordinate() soon.
  virtual void wake_node() = 0;
};

}  // namespace flowkeel::chain
