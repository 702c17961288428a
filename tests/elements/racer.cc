// A plain element whose output depends on which thread gets to a counter first, on the clock and on random().
// It has a table and a timer too.
#include <click/config.h>

#include <unistd.h>
#include <click/element.hh>
#include <click/hashtable.hh>
#include <click/sync.hh>
#include <click/timer.hh>

#include <flowkeel/state.hh>

#include <cstdlib>
#include <cstring>

class Racer : public Element {
 public:
  Racer() : _timer(this) {}

  const char* class_name() const override { return "Racer"; }
  const char* port_count() const override { return PORTS_1_1; }

  int initialize(ErrorHandler*) override {
    srandom(getpid());
    _timer.initialize(this);
    _timer.schedule_after_msec(1);
    return 0;
  }

  void run_timer(Timer*) override {
    _ticks_lock.lock();
    _ticks++;
    _ticks_lock.unlock();
    _timer.schedule_after_msec(1);
  }

  Packet* simple_action(Packet* in) override {
    WritablePacket* packet = in->uniqueify();
    if (packet == nullptr) return nullptr;
    Payload payload;
    memcpy(&payload, packet->data() + kPayloadAt, sizeof payload);
    if (payload.request == kAbort) abort();

    _lock.acquire();
    payload.crowd = ++_inside;
    _lock.release();
    // So that threads overlap even on one core.
    if (payload.request == kLinger) usleep(20);
    payload.time = Timestamp::now().usecval();
    payload.chance = random();
    uint32_t version;
    do {
      version = _ticks_lock.read_begin();
      payload.ticks = _ticks;
    } while (_ticks_lock.read_retry(version));

    _lock.acquire();
    payload.ticket = ++_tickets;
    payload.previous = _digest;
    _digest = (_digest ^ payload.number ^ payload.time ^ payload.chance << 32) * 0x9e3779b97f4a7c15 + 1;
    payload.digest = _digest;
    uint32_t key = payload.chance % kKeys;
    payload.earlier = _last_ticket.get(key);
    if (payload.ticket % 3 == 0) {
      _last_ticket.erase(key);
    } else {
      _last_ticket.set(key, payload.ticket);
    }
    _inside--;
    _lock.release();

    memcpy(packet->data() + kPayloadAt, &payload, sizeof payload);
    return packet;
  }

  void add_handlers() override { add_read_handler("digest", read_digest, 0); }

 private:
  enum : uint64_t { kHurry, kLinger, kAbort };
  static constexpr size_t kPayloadAt = 28;
  static constexpr uint32_t kKeys = 1024;

  // The sender fills in the first two.
  struct Payload {
    uint64_t number;
    uint64_t request;
    uint64_t ticket;
    uint64_t crowd;  // threads in the element when this one came in
    uint64_t time;
    uint64_t chance;
    uint64_t previous;
    uint64_t digest;
    uint64_t ticks;
    uint64_t earlier;  // what the table had for its key
  };

  static String read_digest(Element* element, void*) {
    auto* self = static_cast<Racer*>(element);
    self->_lock.acquire();
    uint64_t digest = self->_digest;
    self->_lock.release();
    return String(digest);
  }

  Spinlock _lock;
  FLOWKEEL_STATE uint64_t _inside = 0;
  FLOWKEEL_STATE uint64_t _tickets = 0;
  FLOWKEEL_STATE uint64_t _digest = 0;
  FLOWKEEL_STATE HashTable<uint32_t, uint64_t> _last_ticket;

  Timer _timer;
  flowkeel::SeqLock _ticks_lock;
  FLOWKEEL_STATE uint64_t _ticks = 0;
};

EXPORT_ELEMENT(Racer)
