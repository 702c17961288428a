// The base of the elements that wrap a function from lib/: it moves packets and keeps time.
#pragma once

#include "elements/common/arguments.hh"
#include "elements/common/listelement.hh"

#include <click/error.hh>
#include <click/timer.hh>

#include <flowkeel/edge/reassembler.hh>
#include <flowkeel/flows/browser.hh>
#include <flowkeel/functions/function.hh>
#include <flowkeel/functions/progress.hh>

#include <deque>
#include <memory>

namespace flowkeel {

class FunctionElement : public ListElement {
 public:
  FunctionElement() : _timer(this) {}

  const char* port_count() const override { return "2/2"; }
  const char* flow_code() const override { return "#/#"; }
  void* cast(const char* name) override;
  int initialize(ErrorHandler* errh) override;
  void add_handlers() override;
  void run_timer(Timer* timer) override;
  void cleanup(CleanupStage stage) override;

  const State& state() const { return _state; }
  // Outside a chain, brings the tables' clock up to date.
  void keep_time();
  // For a Sharing element. Packets may now wait so long for their flows; `news` says that some may have come.
  void retry_waiting(Millis patience, bool news);
  static Args& read_timeouts(Args& args, Timeouts& timeouts);

 protected:
  // Call from configure(), and then declare the state. Returns how many parts the element has: one for each
  // shard, or one for all.
  size_t open_state(bool per_shard);
  Args& read_capacity(Args& args, const char* keyword);

  // Call from configure() to show a table in `flowkeel flows`. describe(record, row) fills in a flows::Row.
  // Deleting a flow erases its entry, of which the table's watchers are told.
  template <class AnyTable, class Describe>
  void offer_flows(unsigned shard, AnyTable& table, Describe describe) {
    if (!_browser) _browser = std::make_unique<flows::Browser>(_state);
    _browser->offer(shard, table, describe);
  }

  // Allocates one part's tables; false if there is not enough memory.
  virtual bool allocate(size_t part, uint32_t capacity) = 0;
  virtual void process(size_t part, int port, std::span<Work> batch) = 0;
  // For a packet that was dropped: a number that changes when another instance tells of its flow. Nothing if it need
  // not wait for that.
  virtual std::optional<uint64_t> knowledge_of(int /*port*/, Bytes /*packet*/, Drop /*drop*/) const {
    return std::nullopt;
  }
  // For process(), which may put another packet in its place, or null if it drops it.
  Packet*& packet_of(const Work& work);
  // For process(): puts a packet of these bytes in its place. False if there is no memory.
  bool replace(Work& work, Bytes bytes, Bytes link);
  // For process(): counts the drop of a packet from input `port`, and sends `answer` back in its place.
  void send_back(int port, Work& work, Bytes answer, Bytes link = {});
  // For a packet that is dropped before process() sees it.
  void count_drop(Drop reason) { _scratch[part()].drops.count(reason); }
  DropCounters all_drops() const;
  void receive(int port, Packet* first) override;

  State _state;
  uint32_t _capacity = kDefaultCapacity;
  bool _rewrites = false;
  bool _sets_destination = false;  // the annotation, which only IPv4 packets have
  bool _reassembles = false;       // process() gets whole datagrams, which are cut up again afterwards
  bool _shares_tables = false;     // with other elements, so that they need one lock between them

 private:
  struct alignas(64) Scratch {
    std::array<Work, kBatch> work;
    std::array<Packet*, kBatch> packets;
    DropCounters drops;
  };

  // A batch's packets, by output. The first group is scatter()'s own.
  struct Departures {
    struct Group {
      uint8_t port;
      Packet* first;
      Packet* last;
      unsigned count;
    };

    Departures() { groups[0] = {}; }
    void add(uint8_t port, Packet* packet);

    Group groups[kBatch + 1];
    size_t count = 1;
  };

  struct Waiting {
    Packet* packet;
    int port;
    Drop drop;
    uint64_t known;
    Millis since;
  };

  size_t part() const { return _scratch.size() == 1 ? 0 : current_shard; }
  Packet* gather(Scratch& scratch, Packet* next, size_t& count) const;
  bool settle(Scratch& scratch, const Work& work, Packet* packet) const;
  void scatter(Scratch& scratch, size_t count, Departures& departures) const;
  void depart(Scratch& scratch, Departures& departures, uint8_t port, Packet* packet) const;
  Packet* take_batch(int port, Packet* first, Departures& departures);
  std::string drops() const { return all_drops().report(); }

  void take_fragment(Scratch& scratch, int port, Packet* fragment, Departures& departures);
  void expire_fragments();

  void keep_early_ones(int port, std::span<Work> batch);
  void give_up_on_oldest();

  void add_flow_handlers();
  static int read_flow_page(int, String& text, Element* element, const Handler*, ErrorHandler* errh);
  static int read_flow_events(int, String& text, Element* element, const Handler*, ErrorHandler* errh);
  static int write_flow_delete(const String& text, Element* element, void*, ErrorHandler* errh);
  std::string last_deletion() const;

  std::unique_ptr<flows::Browser> _browser;
  std::optional<flows::Browser::Step> _last_deletion = flows::Browser::Step{};
  std::deque<Waiting> _waiting;
  Millis _patience = 0;
  Timer _timer;
  std::recursive_mutex _turns;
  std::vector<Scratch> _scratch;                   // one for each part
  std::map<int, edge::Reassembler> _reassemblers;  // by input, from its first fragment
};

// A FunctionElement whose parts are each a `Core` from lib/.
template <class Core>
class FunctionOf : public FunctionElement {
 protected:
  // Calls set_up(core, number) for each part.
  template <class SetUp>
  void make_cores(bool per_shard, SetUp set_up) {
    for (size_t i = 0, parts = open_state(per_shard); i < parts; i++) {
      set_up(*_cores.emplace_back(std::make_unique<Core>()), i);
    }
  }

  // For handlers: the sum of what `get` returns for each core.
  template <class Get>
  std::string total(Get get) const {
    uint64_t sum = 0;
    for (const auto& core : _cores) sum += get(*core);
    return std::to_string(sum);
  }

  std::vector<std::unique_ptr<Core>> _cores;
};

}  // namespace flowkeel
