// What the pass cannot follow or order, and what it warns of.
//
// RUN: not %cxx %s 2> %t
// RUN: FileCheck %s < %t
// RUN: grep ": error:" %t | count 21
// RUN: grep ": warning:" %t | count 19
#include "common.hh"

#include <shared_mutex>
#include <thread>

void elsewhere(int* number);
void looks(const int* number);
int ask();

// CHECK-DAG: refused_code.cpp:[[@LINE+1]]: error: the address of 'listed' is in a constant or another global's first value{{.*}}; keep an index
FLOWKEEL_STATE int listed;
int* addresses[] = {&listed, nullptr};
int unmarked_global;

struct Partly {
  FLOWKEEL_STATE int kept;
  int setting;
};

struct Refused : Base {
  FLOWKEEL_STATE int _count = 0;
  FLOWKEEL_STATE int _next = 0;
  FLOWKEEL_STATE HashTable<int, int> _table;
  FLOWKEEL_SOFT Vector<int> _cache;
  int* _alias = nullptr;
  Vector<int*> _aliases;
  Partly* _heap = nullptr;
  Partly _partly;
  Spinlock _lock;
  Timer _timer;
  std::shared_mutex _shared;
  pthread_cond_t _condition;
  pthread_mutex_t _mutex;
  int _plain = 0;
  Vector<int> _plain_list;
  char* _buffer = nullptr;
  unsigned _salt = 0;
  Timestamp _start;
  FLOWKEEL_SOFT HashTable<int, int> _hints;

  int configure(Vector<String>&, ErrorHandler*) override {
    // CHECK-DAG: refused_code.cpp:[[@LINE+1]]:{{.*}} error: the address of 'Refused::_count' is saved here{{.*}}; save an index or a key
    _alias = &_count;
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: the address of 'Refused::_count' is saved here
    _timer.assign([](Timer*, void*) {}, &_count);
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: 'Element::add_select' takes input that is not logged; read the file in another element
    add_select(0, SELECT_READ);
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: 'Refused::_salt' gets a time or a random number here, which differs on each node; mark it
    _salt = click_random() | 1;
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: 'Refused::_start' gets a time or a random number
    _start = Timestamp::now_steady();
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: 'Refused::_start' gets a time or a random number
    _start.assign_now();
    return *addresses[_plain];
  }

  CASE escapes() {
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: the address of 'Refused::_table' is saved here
    _aliases.push_back(&_table[1]);
    // CHECK-DAG: :[[@LINE+2]]:{{.*}} error: the address of 'Refused::_count' is passed to 'elsewhere'{{.*}}; pass a copy
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: 'elsewhere' is not known
    elsewhere(&_count);
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: the address of 'Refused::_count' is passed to a virtual function{{.*}}; pass a copy
    takes(_count);
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: this writes past the end of 'Refused::_count'; write each variable by itself
    memset(&_count, 0, sizeof _count + sizeof _next);
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: the address of 'Refused::_count' is passed to a recursive{{.*}}; pass an index or a copy
    descend(_count, 3);
  }
  CASE hidden_chance(long (**out)()) {
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: a call of 'random' through a pointer would not be logged; call it by name
    *out = random;
  }
  // CHECK-DAG: :[[@LINE+1]]: error: 'Refused::_unseen' is used in code that has no line table{{.*}}; leave out nodebug
  FLOWKEEL_STATE int _unseen = 0;
  __attribute__((nodebug)) CASE unseen() { _unseen++; }
  CASE on_the_heap(int* out) {
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: 'Partly::kept' is reached through a pointer{{.*}}; make its struct a member
    *out = _heap->kept;
  }
  CASE whose(Refused** others, int count) {
    int* last = nullptr;
    for (int i = 0; i < count; i++) last = &others[i]->_count;
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: there is no telling here whose 'Refused::_count' this is; keep a pointer to the element
    *last = 1;
  }
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: the address of 'Refused::_count' is returned{{.*}}; return the value
  virtual int& returns() { return _count; }
  CASE takes(int&) {}
  void descend(int& number, int depth) {
    output(0).push(nullptr);
    if (depth > number) descend(number, depth - 1);
  }

  CASE unordered() {
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: 'pthread_rwlock_rdlock' takes a lock whose order cannot be logged; use Spinlock
    std::shared_lock reading(_shared);
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: 'pthread_cond_wait' waits for another thread{{.*}}; use a Task
    pthread_cond_wait(&_condition, &_mutex);
    pthread_t thread;
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: 'pthread_create' starts a thread{{.*}}; use a Task
    pthread_create(&thread, nullptr, nullptr, nullptr);
  }
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: 'Refused::_lock' is still held when this function returns{{.*}}; release it first
  CASE keeps_lock() { _lock.acquire(); }

  struct LockingKey {
    int number;
    bool operator==(const LockingKey&) const = default;
    hashcode_t hashcode() const {
      static Spinlock lock;
      // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: a container calls this function in the middle of a change, so it may take no lock
      lock.acquire();
      lock.release();
      return number;
    }
  };
  FLOWKEEL_STATE HashTable<LockingKey, int> _locking;
  CASE locking_key() { _locking[{1}]++; }

  static String read(Element* element, void*) {
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: a read handler changes 'Refused::_table'{{.*}}; use a write handler, or look a key up with get()
    return String(static_cast<Refused*>(element)->_table[1]);
  }
  static int write(const String& text, Element* element, void*, ErrorHandler* errh) {
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: 'Refused::_plain' is written here
    return Args(element, errh).push_back_words(text).read_mp("N", static_cast<Refused*>(element)->_plain).complete();
  }
  void add_handlers() override {
    add_read_handler("read", read, 0);
    add_write_handler("write", write, 0);
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: an item of 'Refused::_table' may move; give the handler its index or key
    add_data_handlers("item", Handler::f_read, &_table[1]);
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: 'Refused::_plain' is written here
    add_data_handlers("plain", Handler::f_write, &_plain);
  }

  CASE stale_reference(Packet* packet) {
    _table.erase(2);
    int& item = _table[1];
    output(0).push(packet);
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: an item of 'Refused::_table' is used here after a push{{.*}}; look it up again
    item++;
    _table[1]++;
  }
  CASE hinted(Packet* packet) {
    _hints[2]++;
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: what is read here from the soft 'Refused::_hints' cannot be logged
    if (_hints.get_pointer(1)) packet->kill();
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: 'Refused::_salt' is written here
    rand_r(&_salt);
  }

  Packet* simple_action(Packet* packet) override {
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: 'Refused::_plain' is written here, and a crash would lose it; mark it FLOWKEEL_STATE, or FLOWKEEL_SOFT
    _plain++;
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: 'Refused::_plain_list' is written here
    _plain_list.push_back(1);
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: what 'Refused::_buffer' points to is written here
    _buffer[0] = 1;
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: 'Partly::setting' is written here
    _partly.setting = 1;
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: 'unmarked_global' is written here
    unmarked_global = 1;
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: 'looks' is not known to the pass
    looks(&_count);
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: 'ask' is not known to the pass{{.*}}; if it may answer differently, pass its result through flowkeel::observed()
    if (ask() == 0) return nullptr;
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} warning: what is read here from the soft 'Refused::_cache' cannot be logged
    return _cache.empty() ? packet : nullptr;
  }
};
EXPORT_ELEMENT(Refused)
