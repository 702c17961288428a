#pragma once

#include "elements/common/listelement.hh"

#include <vector>

namespace flowkeel {

/*
=c
Stopwatch()

=s flowkeel
times other elements on packets that it has stored

=d
Input 0 stores IP packets, up to 1 GiB of them. A run sends copies, in order and round again, in batches of 32. Each
batch leaves by output 0, and what comes back to input 1 leaves by output 1, and so on: a lap for each output. Only
the laps are timed, and not the making or freeing of packets, which are therefore in the processor's cache. Everything
on a lap must push, on the router's only thread.

=h run w
Sends this many packets, and returns when they are done. The next run goes on where it stopped.

=h stored r
Packets stored.

=h result r
A line for each lap of the last run: the packets that came back, and the nanoseconds that it took in all.

=e
  FromDump(in.pcap) -> watch :: Stopwatch -> NAT(198.18.2.254) -> [1]watch;
*/
class Stopwatch final : public ListElement {
 public:
  const char* class_name() const override { return "Stopwatch"; }
  const char* port_count() const override { return "2-/1-"; }
  const char* flow_code() const override { return "x/y"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;

 private:
  struct Lap {
    uint64_t packets = 0;
    int64_t nanoseconds = 0;
  };

  static int write_run(const String& text, Element* element, void*, ErrorHandler* errh);
  void receive(int port, Packet* first) override;
  PacketList make_batch(uint64_t size);
  void run_batch(uint64_t size);
  std::string stored() const { return std::to_string(_starts.size() - 1); }
  std::string result() const;

  std::vector<uint8_t> _bytes;
  std::vector<uint32_t> _starts{0};  // of each packet, and then the end
  size_t _next = 0;
  Packet* _returned = nullptr;
  std::vector<Lap> _laps;
};

}  // namespace flowkeel
