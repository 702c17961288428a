// The base of ARPTable and ARPQuerier: an ARP cache with its lock, keywords and handlers.
#pragma once
#include <click/args.hh>
#include <click/timer.hh>

#include "driver/ethernet/arp_cache.hh"
#include "driver/runtime/optional_lock.hh"

namespace flowkeel::driver {

/// Provides the keywords that set the cache's limits, and the handlers table, count, length, insert, delete
/// and clear.
class ArpElement : public Element {
 public:
  struct Table {
    OptionalLock lock;
    ArpCache cache;
  };

  void add_handlers() override;
  int initialize(ErrorHandler* errh) override;
  void run_timer(Timer*) override;
  void cleanup(CleanupStage) override { _own.cache.clear(); }

 protected:
  /// Reads the limits, completes `args`, and applies them to this element's own table.
  int complete(Args& args);
  /// Gets the packets that waited for an address that was inserted by hand.
  virtual void send_waiting(PacketBatch* packets, const EtherAddress& to) = 0;

  Table _own;
  Table* _table = &_own;

 private:
  String table() const { return _table->cache.unparse(Timestamp::recent_steady()); }
  size_t count() const { return _table->cache.count(); }
  uint32_t length() const { return _table->cache.length(); }
  int insert(const String& text, ErrorHandler* errh);
  int remove(const String& text, ErrorHandler* errh);
  void clear() { _table->cache.clear(); }

  Timer _timer{this};
};

}  // namespace flowkeel::driver
