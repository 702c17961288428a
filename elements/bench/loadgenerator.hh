#pragma once

#include "elements/common/listelement.hh"

#include <click/task.hh>

#include <vector>

namespace flowkeel {

/*
=c
LoadGenerator(FLOWS)

=s flowkeel
sends numbered UDP flows, and times them when they come back

=d
The output sends 46-byte IP packets that go round the flows in order. Each flow has its own source address and port
in 198.18.0.0/18. Wire the far end of the path under test to the input. The element sends nothing until `start` is
written, and then keeps its thread busy.

At a set rate, a packet's latency counts from when it was due, so a stall of the sender's own thread is not hidden.

Keywords:

  FLOWS  How many, from 1 to 100000000.

=h start w
Takes 'RATE COUNT': packets a second, and how many to send. With a RATE of 0 it keeps 2,048 packets in flight, which
finds the most that the path carries with no loss.

=h result r
Packets sent and received since `start`, the seconds from then until the last came back, and the median and 99th
percentile of latency in microseconds, each within 2%.
*/
class LoadGenerator final : public ListElement {
 public:
  LoadGenerator() : _task(this) {}

  const char* class_name() const override { return "LoadGenerator"; }
  const char* port_count() const override { return PORTS_1_1; }
  const char* flow_code() const override { return "x/y"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void add_handlers() override;
  bool run_task(Task* task) override;

 private:
  static int write_start(const String& text, Element* element, void*, ErrorHandler* errh);
  Packet* make(int64_t due);
  void receive(int port, Packet* first) override;
  double percentile(double share) const;
  std::string result() const;

  Task _task;
  uint32_t _flows = 0;
  uint32_t _next_flow = 0;
  uint64_t _rate = 0;
  uint64_t _count = 0;
  uint64_t _sent = 0;
  uint64_t _received = 0;
  int64_t _started_at = 0;  // nanoseconds
  int64_t _received_at = 0;
  std::vector<uint64_t> _latencies;  // a histogram
};

}  // namespace flowkeel
