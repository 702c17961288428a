// The base of the elements that wrap a function from lib/: it moves packets and keeps time.
#pragma once

#include "elements/common/arguments.hh"
#include "elements/common/listelement.hh"

#include <click/error.hh>
#include <click/timer.hh>

#include <flowkeel/functions/function.hh>
#include <flowkeel/functions/progress.hh>

namespace flowkeel {

class FunctionElement : public ListElement {
 public:
  FunctionElement() : _timer(this) {}

  const char* port_count() const override { return "2/2"; }
  const char* flow_code() const override { return "#/#"; }
  int initialize(ErrorHandler* errh) override;
  void add_handlers() override;
  void run_timer(Timer* timer) override;

 protected:
  // Call from configure(), and then declare the state.
  void open_state();
  Args& read_capacity(Args& args, const char* keyword);
  static Args& read_timeouts(Args& args, Timeouts& timeouts);

  // Allocates the tables; false if there is not enough memory.
  virtual bool allocate() = 0;
  virtual void process(int port, std::span<Work> batch) = 0;

  State _state;
  uint32_t _capacity = kDefaultCapacity;
  bool _rewrites = false;
  bool _sets_destination = false;
  DropCounters _drops;

 private:
  void receive(int port, Packet* first) final;
  Packet* gather(Packet* next, size_t& count);
  void scatter(size_t count);
  void keep_time();
  std::string drops() const { return _drops.report(); }

  Timer _timer;
  std::array<Work, kBatch> _work;
  std::array<Packet*, kBatch> _packets;
};

}  // namespace flowkeel
