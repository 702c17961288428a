// A simulated network, and one instance on it with a replica that a failover promotes.
#pragma once

#include <flowkeel/geo.hh>
#include <flowkeel/geo/instance.hh>

#include <list>
#include <random>
#include <set>

namespace flowkeel::sim::sharing {

class Wan {
 public:
  struct Message {
    uint16_t from;
    uint16_t to;
    std::vector<uint8_t> bytes;
  };

  explicit Wan(uint64_t seed) : random(seed) {}

  uint32_t below(uint64_t bound) { return random() % bound; }
  bool reaches(uint16_t from, uint16_t to) const { return cut_off.contains(from) == cut_off.contains(to); }
  void send(uint16_t from, uint16_t to, Bytes bytes) {
    for (int copies = below(100) < loss ? 0
                      : below(20) == 0  ? 2
                                        : 1;
         copies > 0 && reaches(from, to); copies--)
      flying.emplace(now + delay + below(1 + jitter), Message{from, to, {bytes.begin(), bytes.end()}});
  }
  // In order, and lost only in a partition.
  void stream(uint16_t from, uint16_t to, Bytes bytes) {
    if (reaches(from, to)) flying.emplace(now + delay, Message{from, to, {bytes.begin(), bytes.end()}});
  }

  std::mt19937_64 random;
  Millis now = 0;
  Millis delay = below(3) == 0 ? 0 : below(60);
  Millis jitter = below(20);
  uint32_t loss = below(25);
  bool multicast = below(2) == 0;
  size_t log_limit = below(2) == 0 ? 8 << 10 : 1 << 20;
  std::set<uint16_t> cut_off;
  std::set<uint16_t> hosts;
  std::multimap<Millis, Message> flying;
};

struct Flow {
  uint32_t name = 0;
  uint32_t port = 0;  // its second key
  uint32_t seen = 0;  // bits

  uint64_t key(unsigned which) const { return which == 0 ? name : uint64_t{1} << 32 | port; }
  void describe(auto& field) {
    field("name", name);
    field("port", port);
    field("seen", seen);
  }
};

struct Copy : geo::Network {
  static constexpr uint32_t kMostSites = 64;

  Copy(Wan& wan, uint16_t host, const geo::Safeguards& safeguards)
      : wan(wan),
        host(host),
        instance({{1, host}, true, 200, wan.log_limit}, *this, [&wan] { return wan.random(); }) {
    if (!(table.allocate(4096, 1) && flows.allocate() && counts.allocate(kMostSites) &&
          sketch.allocate(64, 3) && filter.allocate(128, 3) && map.allocate(64) && set.allocate(64))) {
      throw std::bad_alloc();
    }
    auto declare = [&](const std::string& name, Object& object) { state.add(name, object); };
    declare("table", table);
    instance.declare(declare);
    for (Convergent* object :
         std::initializer_list<Convergent*>{&flows, &counts, &total, &sketch, &filter, &map, &set, &latest}) {
      object->declare(declare);
      instance.add("", *object);
    }
    instance.safeguards = safeguards;
    instance.set_secret({1});
  }

  void send(const geo::Address& to, Bytes message) override { wan.send(host, to.port, message); }
  void multicast(Bytes message) override {
    for (const uint16_t to : wan.hosts) {
      if (wan.multicast && to % 5 != 0) wan.send(host, to, message);
    }
  }
  size_t room(const geo::Address& to) override {
    return wan.reaches(host, to.port) && wan.below(4) == 0 ? 20'000 : 0;
  }
  void stream(const geo::Address& to, Bytes message) override { wan.stream(host, to.port, message); }

  Wan& wan;
  const uint16_t host;
  Partition state;
  Table<Flow, 2> table;
  geo::FlowTable<Flow, 2> flows{table, {.join = [](const Flow& one, const Flow& other) {
                                  return Flow{one.name, one.port, one.seen | other.seen};
                                }}};
  geo::Cells counts;  // by site. One transaction adds to this, `total` and `sketch`.
  geo::Counter total;
  geo::CountMinSketch sketch;
  geo::CountingBloomFilter filter;
  geo::Map<uint32_t, uint32_t> map{[](uint32_t one, uint32_t other) { return std::min(one, other); }};
  geo::Set<uint32_t> set;
  geo::Register<uint32_t> latest;
  geo::Instance instance;
};

class Site {
 public:
  Site(Wan& wan, uint32_t number, const geo::Safeguards& safeguards)
      : number(number), wan_(wan), safeguards_(safeguards) {
    head = make_copy();
    head->state.set_mode(Partition::Mode::kLogged);
    replica_ = make_replica();
  }

  // Ends a transaction. The replica gets it a little later.
  void log() {
    std::vector<uint8_t> record(head->state.record_size());
    if (record.size() > Partition::kRecordHeader) {
      record.resize(head->state.write_record(record.data()));
      end_ += record.size();
      records_.push_back(std::move(record));
    }
    for (; !records_.empty() && wan_.below(4) != 0; records_.pop_front()) {
      if (!replica_->state.apply_record(records_.front()))
        throw std::runtime_error("a replica refused a record");
      committed_ += records_.front().size();
    }
    head->state.set_positions(committed_, end_);
  }

  // What the replica has not had is lost.
  void fail_over() {
    wan_.hosts.erase(head->host);
    head = std::move(replica_);
    records_.clear();
    committed_ = end_;
    head->state.set_mode(Partition::Mode::kLogged);
    wan_.hosts.insert(head->host);
    replica_ = make_replica();
    gone.clear();
    here.clear();
  }
  const Copy& committed() const { return *replica_; }

  const uint32_t number;
  std::unique_ptr<Copy> head;
  bool leaving = false;
  std::set<uint32_t> here;  // the flows that it has
  std::set<uint32_t> gone;  // and has had

 private:
  std::unique_ptr<Copy> make_copy() {
    return std::make_unique<Copy>(wan_, 100 * number + ++copies_, safeguards_);
  }

  std::unique_ptr<Copy> make_replica() {
    std::unique_ptr<Copy> copy = make_copy();
    copy->state.set_mode(Partition::Mode::kDormant);
    head->state.set_positions(committed_, end_);
    for (Partition::CopyCursor cursor; !head->state.copy(cursor, 1 << 20);) {
    }
    std::vector<uint8_t> record(head->state.record_size());
    record.resize(head->state.write_record(record.data()));
    if (!copy->state.apply_record(record) || copy->state.hash() != head->state.hash())
      throw std::runtime_error("a new replica differs from its head");
    return copy;
  }

  Wan& wan_;
  const geo::Safeguards& safeguards_;
  std::unique_ptr<Copy> replica_;
  std::deque<std::vector<uint8_t>> records_;
  uint64_t committed_ = 0;
  uint64_t end_ = 0;
  uint16_t copies_ = 0;
};

}  // namespace flowkeel::sim::sharing
