#include "driver/ethernet/arp_element.hh"

#include <click/master.hh>

#include "driver/standard/setting.hh"

namespace flowkeel::driver {

int ArpElement::complete(Args& args) {
  ArpCache::Limits limits;
  if (args.read("CAPACITY", limits.packets)
          .read("ENTRY_CAPACITY", limits.entries)
          .read("ENTRY_PACKET_CAPACITY", limits.packets_per_entry)
          .read("CAPACITY_SLIM_FACTOR", BoundedIntArg(1, UINT32_MAX), limits.slim_factor)
          .read("TIMEOUT", limits.timeout)
          .complete() < 0)
    return -1;
  _own.lock.enable(master()->nthreads() > 1);
  _own.cache.set_limits(limits);
  return 0;
}

void ArpElement::add_handlers() {
  add_getter<&ArpElement::table>(this, "table");
  add_getter<&ArpElement::count>(this, "count");
  add_getter<&ArpElement::length>(this, "length");
  add_setter<&ArpElement::insert>(this, "insert");
  add_setter<&ArpElement::remove>(this, "delete");
  add_button<&ArpElement::clear>(this, "clear");
}

int ArpElement::initialize(ErrorHandler*) {
  _timer.initialize(this);
  _timer.schedule_after_sec(1);
  return 0;
}

void ArpElement::run_timer(Timer*) {
  const OptionalLock::Guard guard(_own.lock);
  _own.cache.expire(Timestamp::recent_steady());
  _timer.reschedule_after_sec(1);
}

int ArpElement::insert(const String& text, ErrorHandler* errh) {
  IPAddress address;
  EtherAddress ether;
  if (Args(this, errh).push_back_words(text).read_mp("IP", address).read_mp("ETH", ether).complete() < 0)
    return -1;
  if (PacketBatch* waiting = _table->cache.learn(address, ether, Timestamp::recent_steady()))
    send_waiting(waiting, ether);
  return 0;
}

int ArpElement::remove(const String& text, ErrorHandler* errh) {
  IPAddress address;
  if (!IPAddressArg::parse(text, address, {this, errh})) return -1;
  _table->cache.forget(address);
  return 0;
}

}  // namespace flowkeel::driver
