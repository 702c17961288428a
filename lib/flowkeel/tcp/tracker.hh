// The flow layer, after mOS: it follows TCP connections, reassembles them, and raises events.
#pragma once

#include <flowkeel/functions/function.hh>
#include <flowkeel/functions/progress.hh>
#include <flowkeel/tcp/buffers.hh>
#include <flowkeel/tcp/packet_filter.hh>
#include <flowkeel/tcp/stream.hh>

namespace flowkeel::tcp {

struct Settings {
  // Drop what would let an endpoint receive other bytes than the handlers saw. Otherwise only handlers drop.
  bool enforce = false;
  bool checksums = false;
  bool midstream = false;                                   // take up connections whose SYN was not seen
  std::array<uint32_t, 2> buffer = {256 << 10, 256 << 10};  // by the side that sends
  uint32_t history = 4096;
  Timeouts timeouts;
  PacketFilter syn_filter;
  PacketFilter orphan_filter;
  PacketFilter raw_filter;
};

class Tracker {
 public:
  struct Outcome {
    Drop drop = Drop::kNone;
    bool held = false;
    Bytes replacement;  // valid until the next packet
  };

  struct Made {
    Direction port;
    edge::Datagram packet;
  };

  // Both must outlive it.
  Tracker(const Settings& settings, const Events& events)
      : settings_(settings), events_(events), plans_(events) {}
  virtual ~Tracker() = default;

  [[nodiscard]] virtual bool allocate(uint32_t connections, size_t buffer_bytes) = 0;
  // Calls declare(name, object) for each object of its state.
  template <class Declare>
  void declare(Declare declare) {
    declare("connections", table());
    declare("buffers", buffers.state());
    declare("serial", serial_);
  }
  virtual size_t size() const = 0;
  virtual size_t memory() const = 0;
  size_t buffered() const { return buffers.used(); }
  size_t plans() const { return plans_.size(); }

  // Hides the cache misses of a batch that take() is about to get.
  void foresee(std::span<Work> batch);
  // When enforcing, it may change the packet's window and urgent pointer in place.
  Outcome take(Direction port, std::span<uint8_t> packet);
  // Acts on a connection between packets. False if there is none with that key and id.
  bool visit(const FlowKey6& key, uint64_t id, const Events::Handler& action);

  Buffers buffers;
  std::vector<Made> outbox;  // for the caller to empty

 protected:
  struct Found {
    Connection* connection = nullptr;
    void* context = nullptr;
  };

  virtual Object& table() = 0;
  virtual uint64_t prefetch_bucket(const FlowKey6& key) = 0;
  virtual void prefetch_entry(uint64_t hash) = 0;
  // These two choose the entry on which the next two act.
  virtual Found find(const FlowKey6& key) = 0;
  virtual Found insert(const Connection& connection, Millis timeout) = 0;
  virtual void commit(Millis timeout) = 0;
  virtual void erase() = 0;
  void forget(Connection& connection, void* context);

 private:
  friend class Stream;

  void raise(Event event, Stream& stream) {
    Connection& connection = stream.connection_;
    if (connection.monitored) plans_.of(connection.events, connection.plan).run(event, stream);
  }
  Outcome outcome_of(const Stream& stream) const { return {stream.drop_, stream.held_, rewritten_}; }
  Outcome without_connection(Event event, const PacketFilter& filter, Direction port, const Segment& segment);
  Outcome take_segment(Direction port, Segment& segment, std::span<uint8_t> packet);
  bool is_superseded(const Connection& connection, Direction port, const Segment& segment) const;
  Found open(Direction port, const Segment& segment);
  void follow(Stream& stream, bool opens);
  Drop examine(Stream& stream);
  Drop examine_handshake(const Stream& stream) const;
  Drop examine_data(Stream& stream);
  void normalize(const Stream& stream, Segment& segment, std::span<uint8_t> packet) const;
  void take_in(Stream& stream);
  void take_acknowledgment(Stream& stream);
  void raise_floor(Connection& connection, Side side, uint64_t floor);
  void set_phase(Stream& stream, Side side, Phase phase);
  void raise_for(Side side, Event event, Stream& stream);
  void end(Stream& stream, Ending ending);
  void settle(Stream& stream);

  const Settings& settings_;
  const Events& events_;
  Plans plans_;
  Plans::Shortcut default_plan_;
  Counter serial_;
  edge::Datagram rewritten_;
};

// `Context` is state (see codec.hh), of which each connection has one.
template <class Context>
class TrackerOf final : public Tracker {
 public:
  TrackerOf(const Settings& settings, const Events& events) : Tracker(settings, events) {
    table_.watch([this](Record record, Turnover why) {
      if (why != Turnover::kInserted) forget(record.connection, &record.context);
    });
  }

  bool allocate(uint32_t connections, size_t buffer_bytes) override {
    return table_.allocate(connections) && buffers.allocate(buffer_bytes);
  }
  size_t size() const override { return table_.size(); }
  size_t memory() const override { return table_.memory() + buffers.memory(); }
  // For handlers of the element: calls visit(connection, context).
  template <class Visit>
  void for_each(Visit visit) const {
    table_.for_each([&](const Record& record) { visit(record.connection, record.context); });
  }

 private:
  struct Record {
    Connection connection;
    Context context{};

    FlowKey6 key(unsigned) const { return either_way(connection.key); }
    void describe(auto& field) {
      field("connection", connection);
      field("context", context);
    }
  };

  Object& table() override { return table_; }
  uint64_t prefetch_bucket(const FlowKey6& key) override {
    const uint64_t hash = table_.hash_of(either_way(key));
    table_.prefetch_bucket(hash);
    return hash;
  }
  void prefetch_entry(uint64_t hash) override { table_.prefetch_entry(hash); }
  Found find(const FlowKey6& key) override { return choose(table_.look_up(either_way(key))); }
  Found insert(const Connection& connection, Millis timeout) override {
    return choose(table_.insert({connection}, timeout));
  }
  void commit(Millis timeout) override { table_.update(entry_, *entry_, timeout); }
  void erase() override { table_.erase(entry_); }

  Found choose(typename Table<Record>::Entry entry) {
    entry_ = entry;
    return entry ? Found{&table_.soft(entry).connection, &table_.soft(entry).context} : Found{};
  }

  Table<Record> table_;
  typename Table<Record>::Entry entry_;
};

}  // namespace flowkeel::tcp
