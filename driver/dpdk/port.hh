// DPDK's ports. Elements state their needs while they are configured, which takes no EAL;
// a port starts when the first of its elements is initialized.
#pragma once
#include <rte_ethdev.h>

#include <click/args.hh>
#include <click/element.hh>
#include <memory>

namespace flowkeel::driver {

/// One direction of a port, as an element asks for it.
struct QueueRequest {
  String port;     // a number, or a name such as net_memif0 or 0000:01:00.0
  int first = -1;  // -1: the next after those in use
  int count = 1;
  int least = 0;  // if not 0, `count` is lowered as far as this to what the device has
  bool rss = true;
  bool optional = false;  // a port that does not exist is no error
  uint16_t descriptors = 1024;
  bool promiscuous = false;
  uint16_t mtu = 0;
  EtherAddress mac;
};

class DpdkPort;

/// Reads FastClick's MINQUEUES and MAXQUEUES, which bound a number of queues that follows the threads.
struct QueueBounds {
  Args& read(Args& args);
  /// Sets the request's count to `asked`, or if that is not positive to `threads` within the bounds.
  int settle(QueueRequest& request, int asked, int threads, ErrorHandler* errh) const;

  int least = 1, most = RTE_MAX_QUEUES_PER_PORT;
};

/// An element's share of a port. The port stops when its last share goes, so it runs on through a hot-swap.
class PortQueues {
 public:
  explicit PortQueues(bool transmit) : _transmit(transmit) {}
  PortQueues(const PortQueues&) = delete;
  ~PortQueues();

  /// At the end of configure(), once `request` is filled in.
  void enlist(const Element* owner);
  /// From initialize(). Afterwards request.first is the first queue, and request.count how many.
  int start(ErrorHandler* errh);
  /// False after start() if the port is optional and missing.
  bool present() const { return _port != nullptr; }
  /// device, nb_queues, mac, carrier, and the port's own counters.
  void add_handlers(Element* owner);

  uint16_t id() const { return _id; }
  rte_mempool* pool() const { return _pool; }
  /// Whether a frame may span several mbufs.
  bool sends_chains() const;

  QueueRequest request;

 private:
  friend class PortPlan;

  bool _transmit;
  const Element* _owner = nullptr;
  std::shared_ptr<DpdkPort> _port;
  uint16_t _id = RTE_MAX_ETHPORTS;
  rte_mempool* _pool = nullptr;
};

}  // namespace flowkeel::driver
