/*
=c
Queue([CAPACITY])

=s storage
holds packets until they are pulled

=d
Holds packets, first in, first out. Those that do not fit leave by output 1, or are freed. Any number of threads
may push and pull. Tasks that pull from it sleep while it is empty, and sources that feed it pause while it is full.

A hot-swap keeps the packets, as far as the new capacity allows. A failover does not.

Keywords:

  CAPACITY  In packets. Default 1000.

=h length r
Packets held.

=h highwater_length r
The most that were ever held.

=h drops r
Packets that did not fit.

=h capacity rw
Lowering it drops the newest packets that no longer fit.

=h reset_counts w
Clears `drops' and `highwater_length'.

=h reset w
Frees the packets held.

=h config rw
Writing sets the capacity.

=e
  Idle -> Queue(64) -> Discard;
*/
#include <click/master.hh>
#include <click/notifier.hh>

#include "driver/runtime/optional_lock.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class Queue final : public Element {
 public:
  const char* class_name() const override { return "Queue"; }
  const char* port_count() const override { return PORTS_1_1X2; }
  const char* processing() const override { return "h/lh"; }
  void* cast(const char* name) override {
    if (strcmp(name, Notifier::EMPTY_NOTIFIER) == 0) return static_cast<Notifier*>(&_nonempty);
    if (strcmp(name, Notifier::FULL_NOTIFIER) == 0) return static_cast<Notifier*>(&_nonfull);
    return Element::cast(name);
  }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    _lock.enable(master()->nthreads() > 1);
    if (Args(conf, this, errh).read_or_set_p("CAPACITY", _capacity, 1000).complete() < 0) return -1;
    resize();
    return 0;
  }
  bool can_live_reconfigure() const override { return true; }

  void take_state(Element* element, ErrorHandler*) override {
    auto* old = static_cast<Queue*>(element->cast(class_name()));
    if (!old) return;
    _drops = old->_drops;
    _highwater = old->_highwater;
    PacketBatch* waiting = std::exchange(old->_packets, nullptr);
    if (PacketBatch* overflow = waiting ? enqueue(waiting) : nullptr) overflow->kill();
  }

  void add_handlers() override {
    add_getter<&Queue::length>(this, "length");
    add_data_handlers("highwater_length", Handler::f_read, &_highwater);
    add_data_handlers("drops", Handler::f_read, &_drops);
    add_setting<&Queue::_capacity, &Queue::resize>(this, "capacity");
    add_button<&Queue::reset_counts>(this, "reset_counts");
    add_button<&Queue::clear>(this, "reset");
  }

  void cleanup(CleanupStage) override {
    if (_packets) _packets->kill();
  }

  void push_batch(int, PacketBatch* batch) override {
    if (PacketBatch* overflow = enqueue(batch)) checked_output_push_batch(1, overflow);
  }

  PacketBatch* pull_batch(int, unsigned max) override {
    const OptionalLock::Guard guard(_lock);
    // The puller sleeps only once it finds nothing, so that a queue hovering near empty does not thrash.
    if (!_packets) {
      _nonempty.sleep();
      return nullptr;
    }
    PacketBatch* batch = _packets;
    _packets = cut(batch, max);
    _nonfull.wake();
    return batch;
  }

 private:
  /// Leaves at most `keep` packets in `batch`, and returns the rest.
  static PacketBatch* cut(PacketBatch*& batch, unsigned keep) {
    if (!batch || batch->count() <= keep) return nullptr;
    return keep ? batch->split(static_cast<int>(keep)) : std::exchange(batch, nullptr);
  }

  /// Returns what does not fit.
  PacketBatch* enqueue(PacketBatch* batch) {
    const OptionalLock::Guard guard(_lock);
    PacketBatch* overflow = cut(batch, _capacity - length());
    if (overflow) _drops += overflow->count();
    if (!batch) return overflow;
    if (_packets)
      _packets->append_batch(batch);
    else
      _packets = batch;
    _highwater = std::max(_highwater, length());
    _nonempty.wake();
    if (length() == _capacity) _nonfull.sleep();
    return overflow;
  }

  unsigned length() const { return _packets ? _packets->count() : 0; }

  void resize() {
    if (PacketBatch* excess = cut(_packets, _capacity)) {
      _drops += excess->count();
      excess->kill();
    }
    _nonfull.wake();
  }

  void clear() {
    if (_packets) std::exchange(_packets, nullptr)->kill();
    _nonfull.wake();
  }

  void reset_counts() {
    _drops = 0;
    _highwater = length();
  }

  OptionalLock _lock;
  PacketBatch* _packets = nullptr;
  unsigned _capacity = 0, _highwater = 0;
  uint64_t _drops = 0;
  ActiveNotifier _nonempty, _nonfull;
};

EXPORT_ELEMENT(Queue)

}  // namespace
}  // namespace flowkeel::driver
