// The part of an element that sends its IPFIX records, from a timer. See docs/monitor.md.
#pragma once

#include "elements/common/arguments.hh"

#include <click/timer.hh>

#include <flowkeel/ipfix/collector.hh>
#include <flowkeel/ipfix/outbox.hh>
#include <flowkeel/state/declaration.hh>

#include <memory>

namespace flowkeel {

class Exporter {
 public:
  struct Settings {
    Vector<String> collectors;
    uint32_t domain = 1;
    uint32_t mtu = 1500;
    Millis template_interval = 30'000;

    // COLLECTOR, DOMAIN, EXPORT_MTU and TEMPLATE_INTERVAL.
    Args& read(Args& args);
  };

  Exporter(State& state, std::span<const ipfix::Template> templates);

  // Milliseconds since 1970.
  static uint64_t wall_clock() { return Timestamp::now().msecval(); }

  // Declares one shard's outbox. Call it before the first apply().
  void declare(ipfix::Outbox& outbox, unsigned shard);
  // At first, or live. If it fails, nothing has changed. A collector that stays keeps its session.
  int apply(const Settings& settings, ErrorHandler* errh);
  void initialize(Element* element);
  // Sends all that may go, however long that takes. For a router that ends.
  void flush();
  // For the handler `export`.
  std::string report() const;

 private:
  // Sends a bounded number of records, and with `announces` any templates that are due. True if there may be more.
  bool send(bool announces);
  static void on_timer(Timer* timer, void* exporter);

  State& _state;
  std::span<const ipfix::Template> _templates;
  std::vector<ipfix::Outbox*> _outboxes;
  Timer _timer;
  mutable std::mutex _mutex;
  std::vector<std::shared_ptr<ipfix::Collector>> _collectors;
  std::vector<ipfix::Record> _records;
};

}  // namespace flowkeel
