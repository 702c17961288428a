#include "driver/dpdk/port.hh"

#include <rte_bus.h>
#include <rte_errno.h>

#include <click/router.hh>
#include <map>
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
  return ports.empty() ? String("none") : cp_unargvec(ports);
}

/// The value of the one that is `wanted`, or with no name a line for each.
String extended_statistics(uint16_t id, const String& wanted) {
  const int count = std::max(rte_eth_xstats_get_names(id, nullptr, 0), 0);
  std::vector<rte_eth_xstat_name> names(count);
  std::vector<rte_eth_xstat> values(count);
  if (rte_eth_xstats_get_names(id, names.data(), count) != count ||
      rte_eth_xstats_get(id, values.data(), count) != count)
    return {};
  String lines;
  for (const auto& [index, value] : values) {
    if (wanted == names[index].name) return String(value);
    if (!wanted) lines += names[index].name + ("[" + String(index) + "] = ") + String(value) + "\n";
  }
  return lines;
}

String sentence(const String& advice) { return advice ? ". " + advice : advice; }

}  // namespace

/// What all of one graph's elements together ask of a port.
class PortPlan {
 public:
  struct Direction {
    int queues = 0;
    uint16_t descriptors = 0;
  };

  /// Gives each share its queues.
  bool gather(uint16_t id, const rte_eth_dev_info& info, const Vector<PortQueues*>& shares,
              ErrorHandler* errh) {
    Vector<const Element*> owners[2];  // by direction and queue
    // Queues that were asked for by number go first.
    for (const bool numbered : {true, false})
      for (PortQueues* share : shares) {
        const int available = share->_transmit ? info.max_tx_queues : info.max_rx_queues;
        if ((share->request.first >= 0) == numbered &&
            !claim_queues(id, *share, available, owners[share->_transmit], errh))
          return false;
      }
    for (const PortQueues* share : shares) {
      Direction& direction = share->_transmit ? tx : rx;
      direction = {owners[share->_transmit].size(),
                   std::max(direction.descriptors, share->request.descriptors)};
      promiscuous |= share->request.promiscuous;
      rss &= share->request.rss;
      mtu = std::max(mtu, share->request.mtu);
      if (share->request.mac) mac = share->request.mac;
    }
    if (const String blind = rx.queues ? explain_blind_spot(id, rx.queues) : "")
      errh->warning("%s", blind.c_str());
    if (const auto idle = std::ranges::find(owners[0], nullptr); idle != owners[0].end())
      errh->warning("no element polls receive queue %d, so its frames will be lost. Number the queues from 0",
                    static_cast<int>(idle - owners[0].begin()));
    return true;
  }

  /// What would need the port stopped, if it runs by the plan `running`. Null if nothing.
  const char* change_from(const PortPlan& running) const {
    if (rx.queues && rx.queues != std::max(running.rx.queues, 1)) return "the number of receive queues";
    if (tx.queues > std::max(running.tx.queues, 1)) return "the number of transmit queues";
    for (const auto& [wanted, has] : {std::pair(rx, running.rx), std::pair(tx, running.tx)})
      if (wanted.queues && has.queues && wanted.descriptors != has.descriptors) return "NDESC";
    if (mtu != running.mtu) return "MTU";
    if (mac && mac != running.mac) return "MAC";
    if (rx.queues && promiscuous != running.promiscuous) return "PROMISC";
    return rx.queues > 1 && rss != running.rss ? "MODE" : nullptr;
  }

  Direction rx, tx;
  uint16_t mtu = 0;
  EtherAddress mac;
  bool promiscuous = false, rss = true;

 private:
  static bool claim_queues(uint16_t id, PortQueues& share, int available, Vector<const Element*>& owners,
                           ErrorHandler* errh) {
    QueueRequest& request = share.request;
    const char* kind = share._transmit ? "transmit" : "receive";
    if (request.first < 0) request.first = owners.size();
    if (request.least) request.count = std::clamp(available - request.first, request.least, request.count);
    const int end = request.first + request.count;
    if (end > available) {
      errh->error("%s needs %s queue %d, but the device has %d. %s", share._owner->name().c_str(), kind,
                  end - 1, available, explain_queue_limit(id).c_str());
      return false;
    }
    if (end > owners.size()) owners.resize(end);
    for (int queue = request.first; queue < end; ++queue)
      if (const Element* other = std::exchange(owners[queue], share._owner)) {
        errh->error("%s and %s both use %s queue %d. Give each its own QUEUE, or leave QUEUE out",
                    other->name().c_str(), share._owner->name().c_str(), kind, queue);
        return false;
      }
    return true;
  }
};

class DpdkPort {
 public:
  explicit DpdkPort(uint16_t id) : _id(id) {}
  DpdkPort(const DpdkPort&) = delete;
  ~DpdkPort() {
    if (_started) rte_eth_dev_stop(_id);
  }

  /// Starts the port, unless it runs already for the graph that these shares' graph is to replace.
  int serve(const Vector<PortQueues*>& shares, rte_mempool* pool, ErrorHandler* errh) {
    PrefixErrorHandler port_errors(errh, "port " + String(_id) + " (" + port_name(_id) + "): ");
    _errh = &port_errors;
    PortPlan plan;
    const bool ready = succeeds("read its properties", rte_eth_dev_info_get(_id, &_info)) &&
                       plan.gather(_id, _info, shares, _errh) && (_started ? suits(plan) : start(plan, pool));
    _errh = nullptr;
    return ready ? 0 : -1;
  }

  bool sends_chains() const { return _conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_MULTI_SEGS; }

 private:
  bool succeeds(const char* action, int result) {
    if (result < 0)
      _errh->error("cannot %s: %s%s", action, rte_strerror(-result),
                   sentence(explain_port_failure(_id, -result)).c_str());
    return result >= 0;
  }

  // A port that was stopped might not start again, and the running graph would be left without it.
  bool suits(const PortPlan& plan) {
    const char* change = plan.change_from(_plan);
    if (change)
      _errh->error("a hot-swap cannot change %s. Restart the router, as `click-install -u` does", change);
    return !change;
  }

  bool start(const PortPlan& plan, rte_mempool* pool) {
    _plan = plan;
    // Some drivers will not start without a queue each way.
    _rx = plan.rx.queues || !_info.max_rx_queues ? plan.rx : PortPlan::Direction{1, 256};
    _tx = plan.tx.queues || !_info.max_tx_queues ? plan.tx : PortPlan::Direction{1, 256};
    return configure(pool) && set_up_queues(pool) && launch();
  }

  bool configure(rte_mempool* pool) {
    _conf.rxmode.mtu = _plan.mtu;
    // Chains cost a NIC's driver its vector code, so there they are on only if the MTU calls for them.
    const bool jumbo = _plan.mtu + RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN + RTE_PKTMBUF_HEADROOM >
                       rte_pktmbuf_data_room_size(pool);
    const bool software = strcmp(rte_bus_name(rte_dev_bus(_info.device)), "vdev") == 0;
    if (jumbo) _conf.rxmode.offloads = _info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER;
    if (jumbo || software) _conf.txmode.offloads = _info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
    const uint64_t hashed =
        (RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP) & _info.flow_type_rss_offloads;
    if (_rx.queues > 1 && hashed && _plan.rss) {
      _conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
      _conf.rx_adv_conf.rss_conf.rss_hf = hashed;
    }
    return succeeds("configure it", rte_eth_dev_configure(_id, _rx.queues, _tx.queues, &_conf)) &&
           succeeds("size its rings",
                    rte_eth_dev_adjust_nb_rx_tx_desc(_id, &_rx.descriptors, &_tx.descriptors));
  }

  bool set_up_queues(rte_mempool* pool) {
    const unsigned socket = rte_eth_dev_socket_id(_id);
    for (int queue = 0; queue < _rx.queues; ++queue)
      if (!succeeds("set up a receive queue",
                    rte_eth_rx_queue_setup(_id, queue, _rx.descriptors, socket, nullptr, pool)))
        return false;
    for (int queue = 0; queue < _tx.queues; ++queue)
      if (!succeeds("set up a transmit queue",
                    rte_eth_tx_queue_setup(_id, queue, _tx.descriptors, socket, nullptr)))
        return false;
    return true;
  }

  bool launch() {
    rte_ether_addr mac{};
    memcpy(mac.addr_bytes, _plan.mac.data(), sizeof mac.addr_bytes);
    if (_plan.mac && !succeeds("set its MAC address", rte_eth_dev_default_mac_addr_set(_id, &mac)))
      return false;
    _started = succeeds("start it", rte_eth_dev_start(_id));
    if (!_started || !_plan.promiscuous) return _started;
    // A device that cannot filter already delivers everything.
    const int result = rte_eth_promiscuous_enable(_id);
    return result == -ENOTSUP || succeeds("make it promiscuous", result);
  }

  uint16_t _id;
  ErrorHandler* _errh = nullptr;
  rte_eth_dev_info _info{};
  rte_eth_conf _conf{};
  PortPlan _plan;
  PortPlan::Direction _rx, _tx;  // as the device has them
  bool _started = false;
};

Args& QueueBounds::read(Args& args) {
  const BoundedIntArg queues(1, RTE_MAX_QUEUES_PER_PORT);
  return args.read("MINQUEUES", queues, least).read("MAXQUEUES", queues, most);
}

int QueueBounds::settle(QueueRequest& request, int asked, int threads, ErrorHandler* errh) const {
  if (asked == 0) return errh->error("N_QUEUES: expected 1 or more, or -1 for one on each thread");
  if (least > most) return errh->error("MINQUEUES exceeds MAXQUEUES");
  request.count = asked > 0 ? asked : std::clamp(threads, least, most);
  request.least = asked > 0 ? 0 : least;
  return 0;
}

PortQueues::~PortQueues() { std::erase(enlisted_queues, this); }

void PortQueues::enlist(const Element* owner) {
  _owner = owner;
  enlisted_queues.push_back(this);
}

int PortQueues::start(ErrorHandler* errh) {
  if (_port) return 0;
  const std::optional<uint16_t> id = dpdk_started() ? find_port(request.port) : std::nullopt;
  if (!id && request.optional) return 0;
  if (!dpdk_started())
    return errh->error("DPDK is not running; start the driver with --dpdk EAL-ARGUMENTS --");
  if (!id)
    return errh->error("there is no DPDK port %s; DPDK found %s%s", request.port.c_str(),
                       list_ports().c_str(),
                       sentence(explain_missing_port(dpdk_start_record(), request.port)).c_str());
  rte_mempool* pool = open_pool(*_owner->router(), errh);
  if (!pool) return -1;

  static std::map<uint16_t, std::weak_ptr<DpdkPort>> running;
  std::shared_ptr<DpdkPort> port = running[*id].lock();
  if (!port) running[*id] = port = std::make_shared<DpdkPort>(*id);
  Vector<PortQueues*> shares;
  for (PortQueues* share : enlisted_queues) {
    if (share->_owner->router() != _owner->router() || find_port(share->request.port) != id) continue;
    share->_port = port;
    share->_id = *id;
    share->_pool = pool;
    shares.push_back(share);
  }
  return port->serve(shares, pool, errh);
}

bool PortQueues::sends_chains() const { return _port->sends_chains(); }

void PortQueues::add_handlers(Element* owner) {
  static constexpr auto id = [](void* queues) { return static_cast<PortQueues*>(queues)->_id; };
  static constexpr auto present = [](void* queues) { return static_cast<PortQueues*>(queues)->present(); };
  static constexpr auto ask = []<typename Answer>(void* queues, int (*get)(uint16_t, Answer*)) {
    Answer answer{};
    if (present(queues)) get(id(queues), &answer);
    return answer;
  };
  static constexpr auto statistics = [](void* queues) { return ask(queues, rte_eth_stats_get); };
  static constexpr auto link = [](void* queues) { return ask(queues, rte_eth_link_get_nowait); };
  static constexpr auto properties = [](void* queues) { return ask(queues, rte_eth_dev_info_get); };
  const auto add = [&](const char* name, ReadHandlerCallback read) {
    owner->add_read_handler(name, read, this);
  };

  add("device", [](Element*, void* queues) { return port_name(id(queues)); });
  add("nb_queues",
      [](Element*, void* queues) { return String(static_cast<PortQueues*>(queues)->request.count); });
  add("mac", [](Element*, void* queues) {
    return EtherAddress(ask(queues, rte_eth_macaddr_get).addr_bytes).unparse_colon();
  });
  add("carrier", [](Element*, void* queues) { return String(int{link(queues).link_status}); });
  if (_transmit) {
    add("hw_bytes", [](Element*, void* queues) { return String(statistics(queues).obytes); });
    add("hw_count", [](Element*, void* queues) { return String(statistics(queues).opackets); });
    add("hw_errors", [](Element*, void* queues) { return String(statistics(queues).oerrors); });
  } else {
    add("speed", [](Element*, void* queues) { return String(link(queues).link_speed); });
    add("autoneg", [](Element*, void* queues) { return String(int{link(queues).link_autoneg}); });
    add("duplex", [](Element*, void* queues) {
      const rte_eth_link state = link(queues);
      return String(state.link_status ? int{state.link_duplex} : -1);
    });
    add("nb_rx_queues", [](Element*, void* queues) { return String(int{properties(queues).nb_rx_queues}); });
    add("nb_tx_queues", [](Element*, void* queues) { return String(int{properties(queues).nb_tx_queues}); });
    const auto read_xstats = [](int, String& text, Element*, const Handler* handler, ErrorHandler* errh) {
      void* queues = handler->read_user_data();
      const String name = cp_uncomment(text);
      text = present(queues) ? extended_statistics(id(queues), name) : String();
      return text || !name ? 0 : errh->error("the port has no statistic '%.80s'", name.printable().c_str());
    };
    owner->set_handler("xstats", Handler::f_read | Handler::f_read_param, read_xstats, this);
    add("hw_bytes", [](Element*, void* queues) { return String(statistics(queues).ibytes); });
    add("hw_count", [](Element*, void* queues) { return String(statistics(queues).ipackets); });
    add("hw_errors", [](Element*, void* queues) { return String(statistics(queues).ierrors); });
    add("hw_dropped", [](Element*, void* queues) { return String(statistics(queues).imissed); });
    add("nombufs", [](Element*, void* queues) { return String(statistics(queues).rx_nombuf); });
  }
}

}  // namespace flowkeel::driver
