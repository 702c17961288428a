#pragma once

#include "elements/common/listelement.hh"

#include <atomic>
#include <vector>

namespace flowkeel {

/*
=c
FabricDevice(DEVNAME [, MTU])

=s flowkeel
reads and writes the fabric's interface on Click and FastClick

=d
Sends the Ethernet frames from its input on the interface DEVNAME, and emits those that arrive there.

It stands in for FromDevice, Queue and ToDevice around a node's fabric port. The hosts' ToDevice sends nothing
while input is being read, which on an overloaded node can outlast its peers' patience. This element sends at once,
and drops a frame that the kernel does not take. The bundled driver's ToDevice sends at once already.

Keywords:

  MTU  The interface's MTU. Longer frames are dropped when they arrive. Default 1500.

=e
  link :: FabricDevice(fabric, MTU 9000) -> [2]node[2] -> link;

=h drops r
A line each for frames that the kernel refused to send, and those that were too long.
*/
class FabricDevice final : public ListElement {
 public:
  const char* class_name() const override { return "FabricDevice"; }
  const char* port_count() const override { return PORTS_1_1; }
  const char* flow_code() const override { return "x/y"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  int initialize(ErrorHandler* errh) override;
  void cleanup(CleanupStage stage) override;
  void selected(int fd, int mask) override;
  void add_handlers() override;

 private:
  static constexpr size_t kBatch = 32;
  // The hosts look at input only after hundreds of tasks. Fewer would leave the socket full of one peer's data,
  // with no room for the others' heartbeats.
  static constexpr size_t kBatchesInARow = 16;
  static constexpr int kSendBuffer = 4 << 20;

  void receive(int port, Packet* first) override;
  // Returns whether more may be waiting.
  bool read_batch();
  std::string drops() const;

  String _device;
  size_t _longest = 0;
  int _fd = -1;
  std::vector<uint8_t> _buffers;
  std::atomic<uint64_t> _refused = 0;
  std::atomic<uint64_t> _too_long = 0;
};

}  // namespace flowkeel
