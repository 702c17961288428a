/*
=c
ARPTable([keywords])

=s arp
an ARP cache for several ARPQueriers to share

=d
Holds the addresses and the waiting packets of each ARPQuerier that names it as its TABLE. They must all be on one
link, since a packet leaves by the one that hears the reply. It has no ports, and a hot-swap keeps its contents.

Keywords:

  CAPACITY               As for ARPQuerier.
  ENTRY_CAPACITY         As for ARPQuerier.
  ENTRY_PACKET_CAPACITY  As for ARPQuerier.
  CAPACITY_SLIM_FACTOR   As for ARPQuerier.
  TIMEOUT                As for ARPQuerier.

=h table r
As for ARPQuerier.

=h count r
Entries.

=h length r
Waiting packets.

=h drops r
Waiting packets that were freed.

=h insert w
Takes `IP ETHER'. Packets that waited for the address are freed.

=h delete w
Takes an IP address.

=h clear w
Removes every entry.

=e
  neighbours :: ARPTable(TIMEOUT 60s);
*/
#include "driver/ethernet/arp_element.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class ARPTable final : public ArpElement {
 public:
  const char* class_name() const override { return "ARPTable"; }
  void* cast(const char* name) override { return strcmp(name, class_name()) == 0 ? &_own : nullptr; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    Args args(conf, this, errh);
    return complete(args);
  }

  void add_handlers() override {
    ArpElement::add_handlers();
    add_getter<&ARPTable::drops>(this, "drops");
  }

  void take_state(Element* old, ErrorHandler*) override {
    if (auto* table = static_cast<Table*>(old->cast(class_name()))) _own.cache.take_over(table->cache);
  }

 private:
  void send_waiting(PacketBatch* packets, const EtherAddress&) override {
    _unsent += packets->count();
    packets->kill();
  }
  uint64_t drops() const { return _own.cache.drops() + _unsent; }

  uint64_t _unsent = 0;
};

EXPORT_ELEMENT(ARPTable)

}  // namespace
}  // namespace flowkeel::driver
