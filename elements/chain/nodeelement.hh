// What ChainNode and RollbackNode have in common: their keywords and handlers, their gateways, and running a pure
// state machine's shards on the router's threads.
#pragma once

#include "elements/chain/eventsocket.hh"
#include "elements/chain/shardrunner.hh"
#include "elements/chain/virtualgateway.hh"

#include <click/args.hh>

#include <flowkeel/state/declaration.hh>

#include <deque>

namespace flowkeel {

class NodeElement : public ListElement {
 public:
  // Where a list of packets comes from. The two sides are 0 and 1.
  static constexpr int kFabric = 2;
  static constexpr int kFirstFunction = 3;

  static Direction direction_of(int source) {
    return Direction(source < kFabric ? source : (source - kFirstFunction) % 2);
  }

  // Before the functions, which must know how many shards there are.
  int configure_phase() const override { return CONFIGURE_PHASE_DEFAULT - 5; }
  int initialize(ErrorHandler* errh) override;
  void cleanup(CleanupStage stage) override;
  void add_handlers() override;
  void run_timer(Timer* timer) override;
  bool run_task(Task* task) override;

  // Passes a null-terminated list to the shards that its packets belong to. From any thread.
  void steer(int source, Packet* first);

 protected:
  friend class ShardRunner;

  // While one exists, no shard runs.
  class AllShards {
   public:
    explicit AllShards(const NodeElement& element);
    ~AllShards();

   private:
    const NodeElement& _element;
  };

  explicit NodeElement(int fabric_output) : _fabric_output(fabric_output), _timer(this), _task(this) {}

  // Reads the common keywords, completes `args`, and calls make_node().
  int configure_node(Args& args, bool needs_functions, ErrorHandler* errh);
  std::vector<Element*> elements_of(const Claim& claim) const;
  // Calls `action` on the node, with no shard running.
  void control(const std::function<void(chain::Micros now)>& action);

  virtual int check_wiring(int /*functions*/, ErrorHandler*) const { return 0; }
  virtual void make_node(const chain::Settings& settings, std::span<chain::Host* const> hosts) = 0;
  virtual int take_up_state(ErrorHandler* errh) = 0;
  virtual chain::Station& station(size_t shard) = 0;
  // These are called with no shard running.
  virtual std::string set_layout(std::string_view text, chain::Micros now) = 0;
  virtual void coordinate(chain::Micros now) = 0;
  virtual chain::Micros deadline() const = 0;
  virtual std::string status_json(chain::Micros now) const = 0;

  // These are called by a shard, from its thread.
  virtual void run(size_t shard, size_t function, Direction direction, const PacketList& packets) = 0;
  virtual void emit(chain::Side side, const PacketList& packets) = 0;
  // Takes a packet that a function sent by itself, outside any transaction.
  virtual void from_function(size_t shard, int source, Packet* packet) = 0;
  // Whether this thread is inside a function that a shard has called.
  virtual bool in_transaction() const = 0;
  // Whether a shard may now be run only by its own thread, and not by any that brings it packets.
  virtual bool pins_shards() const { return false; }

  std::deque<Claim> _claims;
  std::vector<chain::Undeclared> _undeclared;
  std::deque<ShardRunner> _runners;

 private:
  int claim_functions(const String& names, ErrorHandler* errh);
  int join_gateways(ErrorHandler* errh);

  static int write_layout(const String& text, Element* element, void*, ErrorHandler* errh);
  std::string status() const;
  std::string drops() const;
  void schedule();

  // For the shards, from their threads.
  void send_frames(const PacketList& frames);
  void report(const chain::Event& event);

  int _fabric_output;
  chain::Settings _settings;
  Sharding _sharding;
  std::array<VirtualGateway*, 2> _gateways{};  // by Side
  std::array<std::atomic<chain::Micros>, 2> _speaks_until{};
  String _events_path;
  EventSocket _events;
  Timer _timer;
  Task _task;
  bool _threads = false;
  std::mutex _fabric_mutex;
  std::atomic<bool> _coordinate = false;
  std::atomic<chain::Micros> _node_deadline = chain::kNever;
  mutable std::atomic<unsigned> _pausing = 0;
};

}  // namespace flowkeel
