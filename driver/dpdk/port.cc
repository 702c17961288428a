#include "driver/dpdk/port.hh"

#include <rte_bus.h>
#include <rte_errno.h>

#include <click/router.hh>
#include <optional>

#include "driver/dpdk/eal.hh"
#include "driver/dpdk/pool.hh"

namespace flowkeel::driver {
namespace {

/// Every share of every port. A port may go by a number and by a name, so shares are matched only at the start.
Vector<PortQueues*> enlisted_queues;

std::optional<uint16_t> find_port(const String& name) {
  uint16_t id = 0;
  const bool found = IntArg(10).parse(name, id) ? rte_eth_dev_is_valid_port(id)
                                                : rte_eth_dev_get_port_by_name(name.c_str(), &id) == 0;
  return found ? std::optional(id) : std::nullopt;
}

String port_name(uint16_t id) {
  char name[RTE_ETH_NAME_MAX_LEN] = "";
  rte_eth_dev_get_name_by_port(id, name);
  return name;
}

String list_ports() {
  Vector<String> ports;
  uint16_t id = 0;
  RTE_ETH_FOREACH_DEV(id) ports.push_back(String(id) + " (" + port_name(id) + ")");
  return ports.empty() ? String("none: bind a NIC to vfio-pci, or add a --vdev") : cp_unargvec(ports);
}

}  // namespace

class DpdkPort {
 public:
  explicit DpdkPort(uint16_t id) : _id(id) {}
  DpdkPort(const DpdkPort&) = delete;
  ~DpdkPort() {
    if (_started) rte_eth_dev_stop(_id);
  }

  int start(const Vector<PortQueues*>& shares, rte_mempool* pool, ErrorHandler* errh) {
    PrefixErrorHandler port_errors(errh, "port " + String(_id) + " (" + port_name(_id) + "): ");
    _errh = &port_errors;
    const bool started = succeeds("read its properties", rte_eth_dev_info_get(_id, &_info)) &&
                         gather(shares) && configure(pool) && set_up_queues(pool) && launch();
    _errh = nullptr;
    return started ? 0 : -1;
  }

  bool sends_chains() const { return _conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_MULTI_SEGS; }

 private:
  struct Direction {
    Vector<const Element*> owners;  // by queue
    uint16_t descriptors = 0;
  };

  bool succeeds(const char* action, int result) {
    if (result < 0) _errh->error("cannot %s: %s", action, rte_strerror(-result));
    return result >= 0;
  }

  bool gather(const Vector<PortQueues*>& shares) {
    // Queues that were asked for by number go first.
    for (const bool numbered : {true, false})
      for (PortQueues* share : shares)
        if ((share->request.first >= 0) == numbered && !claim_queues(*share)) return false;
    for (const PortQueues* share : shares) {
      _promiscuous |= share->request.promiscuous;
      _mtu = std::max(_mtu, share->request.mtu);
      if (share->request.mac) _mac = share->request.mac;
    }
    // Some drivers will not start without a queue each way.
    if (_rx.owners.empty() && _info.max_rx_queues) _rx = {{nullptr}, 256};
    if (_tx.owners.empty() && _info.max_tx_queues) _tx = {{nullptr}, 256};
    return true;
  }

  bool claim_queues(PortQueues& share) {
    Direction& direction = share._transmit ? _tx : _rx;
    QueueRequest& request = share.request;
    const char* kind = share._transmit ? "transmit" : "receive";
    const int available = share._transmit ? _info.max_tx_queues : _info.max_rx_queues;
    if (request.first < 0) request.first = direction.owners.size();
    const int end = request.first + request.count;
    if (end > available) {
      _errh->error("%s needs %s queue %d, but the device has %d", share._owner->name().c_str(), kind, end - 1,
                   available);
      return false;
    }
    if (end > direction.owners.size()) direction.owners.resize(end);
    for (int queue = request.first; queue < end; ++queue)
      if (const Element* other = std::exchange(direction.owners[queue], share._owner)) {
        _errh->error("%s and %s both use %s queue %d", other->name().c_str(), share._owner->name().c_str(),
                     kind, queue);
        return false;
      }
    direction.descriptors = std::max(direction.descriptors, request.descriptors);
    return true;
  }

  bool configure(rte_mempool* pool) {
    _conf.rxmode.mtu = _mtu;
    // Chains cost a NIC's driver its vector code, so there they are on only if the MTU calls for them.
    const bool jumbo = _mtu + RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN + RTE_PKTMBUF_HEADROOM >
                       rte_pktmbuf_data_room_size(pool);
    const bool software = strcmp(rte_bus_name(rte_dev_bus(_info.device)), "vdev") == 0;
    if (jumbo) _conf.rxmode.offloads = _info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER;
    if (jumbo || software) _conf.txmode.offloads = _info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
    const uint64_t hashed =
        (RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP) & _info.flow_type_rss_offloads;
    if (_rx.owners.size() > 1 && hashed) {
      _conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
      _conf.rx_adv_conf.rss_conf.rss_hf = hashed;
    }
    return succeeds("configure it",
                    rte_eth_dev_configure(_id, _rx.owners.size(), _tx.owners.size(), &_conf)) &&
           succeeds("size its rings",
                    rte_eth_dev_adjust_nb_rx_tx_desc(_id, &_rx.descriptors, &_tx.descriptors));
  }

  bool set_up_queues(rte_mempool* pool) {
    const unsigned socket = rte_eth_dev_socket_id(_id);
    for (int queue = 0; queue < _rx.owners.size(); ++queue)
      if (!succeeds("set up a receive queue",
                    rte_eth_rx_queue_setup(_id, queue, _rx.descriptors, socket, nullptr, pool)))
        return false;
    for (int queue = 0; queue < _tx.owners.size(); ++queue)
      if (!succeeds("set up a transmit queue",
                    rte_eth_tx_queue_setup(_id, queue, _tx.descriptors, socket, nullptr)))
        return false;
    return true;
  }

  bool launch() {
    rte_ether_addr mac{};
    memcpy(mac.addr_bytes, _mac.data(), sizeof mac.addr_bytes);
    if (_mac && !succeeds("set its MAC address", rte_eth_dev_default_mac_addr_set(_id, &mac))) return false;
    _started = succeeds("start it", rte_eth_dev_start(_id));
    if (!_started || !_promiscuous) return _started;
    // A device that cannot filter already delivers everything.
    const int result = rte_eth_promiscuous_enable(_id);
    return result == -ENOTSUP || succeeds("make it promiscuous", result);
  }

  uint16_t _id, _mtu = 0;
  ErrorHandler* _errh = nullptr;
  rte_eth_dev_info _info{};
  rte_eth_conf _conf{};
  Direction _rx, _tx;
  EtherAddress _mac;
  bool _promiscuous = false, _started = false;
};

PortQueues::~PortQueues() { std::erase(enlisted_queues, this); }

void PortQueues::enlist(const Element* owner) {
  _owner = owner;
  enlisted_queues.push_back(this);
}

int PortQueues::start(ErrorHandler* errh) {
  if (_port) return 0;
  if (!dpdk_started())
    return errh->error("DPDK is not running; start the driver with --dpdk EAL-ARGUMENTS --");
  const std::optional<uint16_t> id = find_port(request.port);
  if (!id)
    return errh->error("there is no DPDK port %s; DPDK found %s", request.port.c_str(), list_ports().c_str());
  rte_mempool* pool = open_pool(*_owner->router(), errh);
  if (!pool) return -1;

  const auto port = std::make_shared<DpdkPort>(*id);
  Vector<PortQueues*> shares;
  for (PortQueues* share : enlisted_queues) {
    if (find_port(share->request.port) != id) continue;
    share->_port = port;
    share->_id = *id;
    share->_pool = pool;
    shares.push_back(share);
  }
  return port->start(shares, pool, errh);
}

bool PortQueues::sends_chains() const { return _port->sends_chains(); }

void PortQueues::add_handlers(Element* owner) {
  static constexpr auto id = [](void* queues) { return static_cast<PortQueues*>(queues)->_id; };
  static constexpr auto statistics = [](void* queues) {
    rte_eth_stats stats{};
    rte_eth_stats_get(id(queues), &stats);
    return stats;
  };
  const auto add = [&](const char* name, ReadHandlerCallback read) {
    owner->add_read_handler(name, read, this);
  };

  add("device", [](Element*, void* queues) { return port_name(id(queues)); });
  add("mac", [](Element*, void* queues) {
    rte_ether_addr mac{};
    rte_eth_macaddr_get(id(queues), &mac);
    return EtherAddress(mac.addr_bytes).unparse_colon();
  });
  add("carrier", [](Element*, void* queues) {
    rte_eth_link link{};
    rte_eth_link_get_nowait(id(queues), &link);
    return String(int{link.link_status});
  });
  if (_transmit) {
    add("hw_count", [](Element*, void* queues) { return String(statistics(queues).opackets); });
    add("hw_errors", [](Element*, void* queues) { return String(statistics(queues).oerrors); });
  } else {
    add("hw_count", [](Element*, void* queues) { return String(statistics(queues).ipackets); });
    add("hw_errors", [](Element*, void* queues) { return String(statistics(queues).ierrors); });
    add("hw_dropped", [](Element*, void* queues) { return String(statistics(queues).imissed); });
    add("nombufs", [](Element*, void* queues) { return String(statistics(queues).rx_nombuf); });
  }
}

}  // namespace flowkeel::driver
