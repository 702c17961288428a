#include <click/config.h>

#if HAVE_BATCH
#include <click/batchelement.hh>
#endif
#include <click/element.hh>
#include <click/hashtable.hh>
#include <click/straccum.hh>
#include <click/sync.hh>
#include <click/task.hh>
#include <click/timer.hh>
#include <flowkeel/state.hh>

#include <unistd.h>

#include <mutex>

// A packet's last 64 bytes become what it drew from each kind of lock and each source of chance.
class Racer : public Element {
 public:
  const char* class_name() const override { return "Racer"; }
  const char* port_count() const override { return PORTS_1_1; }

  Packet* simple_action(Packet* shared) override {
    uint64_t drawn[8] = {};
    drawn[0] = _unlocked++;

    _spin.acquire();
    _spin.acquire();
    drawn[1] = _spun++;
    _spin.release();
    // The protecting lock is taken inside the user's here, and before it above.
    _unlocked++;
    _spin.release();

    if (_simple.attempt()) {
      drawn[2] = _attempted++;
      _simple.release();
    }
    {
      std::lock_guard guard(_mutex);
      drawn[3] = _excluded++;
    }

    if (drawn[0] % 8 == 0) {
      std::lock_guard guard(_sequence);
      _pair[0] = _pair[1] = drawn[0];
    }
    uint32_t version;
    uint64_t second;
    do {
      version = _sequence.read_begin();
      drawn[4] = _pair[0];
      second = _pair[1];
    } while (_sequence.read_retry(version));
    if (second != drawn[4]) _torn++;

    drawn[5] = Timestamp::now().nsecval() + Timestamp::now_steady().nsecval() + click_get_cycles();
    drawn[6] = random() + click_random() + click_current_cpu_id();
    drawn[7] = _soft++;

    WritablePacket* packet = shared->uniqueify();
    memcpy(packet->end_data() - sizeof drawn, drawn, sizeof drawn);
    return packet;
  }

  void add_handlers() override {
    add_read_handler(
        "counts",
        [](Element* element, void*) {
          auto* self = static_cast<Racer*>(element);
          StringAccum text;
          text << self->_unlocked << ' ' << self->_spun << ' ' << self->_excluded << ' ' << self->_torn;
          return text.take_string();
        },
        0);
  }

 private:
  Spinlock _spin;
  SimpleSpinlock _simple;
  std::mutex _mutex;
  flowkeel::SeqLock _sequence;
  FLOWKEEL_STATE uint64_t _unlocked = 0, _spun = 0, _attempted = 0, _excluded = 0, _torn = 0;
  FLOWKEEL_STATE uint64_t _pair[2] = {};
  FLOWKEEL_SOFT uint64_t _soft = 0;
};
EXPORT_ELEMENT(Racer)

// A packet's last byte says what to do. Its last eight become the element's steady time, in milliseconds.
class Sleeper : public Element {
 public:
  const char* class_name() const override { return "Sleeper"; }
  const char* port_count() const override { return PORTS_1_1; }

  int initialize(ErrorHandler*) override {
    // Each node has a different first value.
    _seed = getpid();
    _alarm.initialize(this);
    _ticker.initialize(this);
    _ticker.schedule_after_msec(20);
    _task.initialize(this, false);
    return 0;
  }

  Packet* simple_action(Packet* shared) override {
    WritablePacket* packet = shared->uniqueify();
    uint8_t order = packet->end_data()[-1];
    if (order == 'a' && !_alarm.scheduled()) _alarm.schedule_after_msec(_delay);
    if (order == 'w') _written++;
    int64_t result = order == 'r' ? _written : milliseconds();
    if (order != 'n') memcpy(packet->end_data() - 8, &result, 8);
    return packet;
  }

  // The element's clock must also be the one that is read behind a call through a pointer.
  virtual int64_t milliseconds() const { return Timestamp::now_steady().msecval(); }

  void run_timer(Timer* timer) override {
    if (timer == &_alarm) {
      _alarms++;
      _task.reschedule();
    } else {
      _ticks++;
      timer->reschedule_after_msec(20);
    }
  }
  bool run_task(Task*) override {
    _tasks++;
    return true;
  }

  void add_handlers() override {
    add_data_handlers("delay", Handler::f_read | Handler::f_write, &_delay);
    add_data_handlers("seed", Handler::f_read, &_seed);
    add_data_handlers("ticks", Handler::f_read, &_ticks);
    add_data_handlers("alarms", Handler::f_read, &_alarms);
    add_data_handlers("tasks", Handler::f_read, &_tasks);
    add_data_handlers("notes", Handler::f_read, &_notes);
    add_write_handler(
        "note",
        [](const String& text, Element* element, void*, ErrorHandler*) {
          static_cast<Sleeper*>(element)->_notes += text;
          return 0;
        },
        0);
    add_write_handler(
        "configure",
        [](const String&, Element* element, void*, ErrorHandler* errh) {
          Vector<String> nothing;
          return element->configure(nothing, errh);
        },
        0);
    add_write_handler(
        "stop_ticking",
        [](const String&, Element* element, void*, ErrorHandler*) {
          static_cast<Sleeper*>(element)->_ticker.unschedule();
          return 0;
        },
        0);
  }

 private:
  Timer _alarm{this};
  Timer _ticker{this};
  Task _task{this};
  FLOWKEEL_STATE int _seed = 0, _ticks = 0, _alarms = 0, _tasks = 0, _written = 0;
  FLOWKEEL_STATE unsigned _delay = 0;
  FLOWKEEL_STATE String _notes;
};
EXPORT_ELEMENT(Sleeper)

// Large state, of which each packet changes a little. Its last byte says where.
class Large : public Element {
 public:
  const char* class_name() const override { return "Large"; }
  const char* port_count() const override { return PORTS_1_1; }

  int configure(Vector<String>&, ErrorHandler*) override {
    _list.resize(kItems, 1);
    for (int key = 0; key < kItems; key++) _table[key].first = key;
    return 0;
  }
  Packet* simple_action(Packet* packet) override {
    int at = packet->end_data()[-1];
    for (int next : {at, at + 1, at}) {
      _array[next]++;
      _list[next]++;
      _table[next].second++;
    }
    _list.push_back(at);
    _list.back()++;
    _table.erase(kItems - at);
    return packet;
  }
  void add_handlers() override {
    add_read_handler(
        "digest",
        [](Element* element, void*) {
          const auto* self = static_cast<Large*>(element);
          uint64_t digest = 0;
          for (int item : self->_array) digest = digest * 31 + item;
          for (int item : self->_list) digest = digest * 31 + item;
          for (const auto& entry : self->_table)
            digest = digest * 31 + entry.second.first + entry.second.second;
          return String(digest);
        },
        0);
  }

 private:
  static constexpr int kItems = 20000;
  FLOWKEEL_STATE int _array[kItems] = {};
  FLOWKEEL_STATE Vector<int> _list;
  FLOWKEEL_STATE HashTable<int, Pair<int, int>> _table;
};
EXPORT_ELEMENT(Large)

// The other ways in which packets arrive, with the state in a base class.
namespace ways {

template <class Base>
class Counting : public Base {
 public:
  const char* port_count() const override { return Element::PORTS_1_1; }
  void add_handlers() override { this->add_data_handlers("count", Handler::f_read, &_count); }

 protected:
  FLOWKEEL_STATE uint64_t _count = 0;
};

class Puller : public Counting<Element> {
  const char* class_name() const override { return "Puller"; }
  const char* processing() const override { return PULL; }
  Packet* pull(int) override {
    Packet* packet = input(0).pull();
    if (packet) _count++;
    return packet;
  }
};

#if HAVE_BATCH
struct Pusher : Counting<BatchElement> {
  void push_batch(int, PacketBatch* batch) override {
    _count += batch->count();
    output_push_batch(0, batch);
  }
#else
struct Pusher : Counting<Element> {
#endif
  const char* class_name() const override { return "Pusher"; }
  const char* processing() const override { return PUSH; }
  void push(int, Packet* packet) override {
    _count++;
    output(0).push(packet);
  }
};

}  // namespace ways
#ifndef __clang_analyzer__  // Only flowkeel-c++ takes a list.
EXPORT_ELEMENT(ways::Puller Pusher)
#endif
