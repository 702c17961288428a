// What is refused before any code is made. Each error has the file, the line and the mend.
//
// RUN: not %cxx %s 2> %t
// RUN: FileCheck %s < %t
// RUN: grep ": error:" %t | count 28
#include "common.hh"

#include <click/hashmap.hh>
#include <map>

// CHECK-DAG: refused_declarations.cpp:[[@LINE+1]]:{{.*}} error: 'elsewhere' is not defined in this package; define it
FLOWKEEL_STATE extern int elsewhere;
// CHECK-DAG: :[[@LINE+1]]:{{.*}} error: 'mine' is thread-local{{.*}}; use an array
FLOWKEEL_STATE thread_local int mine;
// CHECK-DAG: :[[@LINE+1]]:{{.*}} error: this Timer would not exist on another server; make it a member
Timer loose;
// CHECK-DAG: :[[@LINE+1]]:{{.*}} error: only a member, a global or a static can be marked
FLOWKEEL_STATE void function();
// CHECK-DAG: :[[@LINE+1]]:{{.*}} error: flowkeel-c++ writes init_module(){{.*}}; use EXPORT_ELEMENT
extern "C" int init_module() { return 0; }

template <int N>
void in_template() {
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: 'each' is a variable of a template; make it a member
  FLOWKEEL_STATE static int each;
  each++;
}

struct Linked {
  int value;
  Linked* next;
};
struct Tree {
  Vector<Tree> children;
};
struct NoDefault {
  explicit NoDefault(int) {}
};
struct HalfSaved {
  int* data;
  String flowkeel_save() const;
};
union Either {
  Either() {}
  Timestamp time;
  int number;
};

struct Types : Base {
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: '_packet' cannot be state: it is a pointer{{.*}}; keep an index or a key, or {{.*}}flowkeel_save
  FLOWKEEL_STATE Packet* _packet;
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: '_linked' cannot be state: it is a struct whose field 'next' is a pointer
  FLOWKEEL_STATE HashTable<int, Linked> _linked;
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: '_map' {{.*}} 'std::map', which holds pointers; use String, Vector or HashTable
  FLOWKEEL_STATE std::map<int, int> _map;
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: '_old' {{.*}}; use HashTable<Key, Value>
  FLOWKEEL_STATE HashMap<int, int> _old;
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: '_tree' {{.*}} contains itself; put it in a struct
  FLOWKEEL_STATE Tree _tree;
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: '_unmade' {{.*}}; give that a default constructor
  FLOWKEEL_STATE Vector<NoDefault> _unmade;
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: '_half' {{.*}} needs both flowkeel_save() and flowkeel_load()
  FLOWKEEL_STATE HalfSaved _half;
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: '_either' {{.*}} union of more than numbers; make it a struct
  FLOWKEEL_STATE Either _either;
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: '_timer' {{.*}}; make it an unmarked member
  FLOWKEEL_STATE Timer _timer;
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: '_lock' {{.*}} a lock; leave it unmarked
  FLOWKEEL_STATE Spinlock _lock;
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: '_fixed' {{.*}} const; remove the mark
  FLOWKEEL_STATE const int _fixed = 1;
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: {{.*}} bit-field '_bits' cannot be followed; put it in a struct
  FLOWKEEL_STATE unsigned _bits : 3;
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: this Timer would not exist on another server
  Vector<Timer> _timers;
  FLOWKEEL_STATE int _count;

  CASE uses() {
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: an access to '_count' by a pointer to member {{.*}}; name it
    int Types::*member = &Types::_count;
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: an access to '_count' by a pointer to member or an offset
    this->*member = offsetof(Types, _count);
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: 'local' lasts only for the call; make it a member
    FLOWKEEL_STATE int local = 0;
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: 'seed' gets its first value when its function first runs{{.*}}; give it a constant
    FLOWKEEL_STATE static long seed = random();
    seed += local;
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: this Task would not exist on another server
    new Task(this);
    // CHECK-DAG: :[[@LINE+1]]:{{.*}} error: this element would not be protected; only the graph may make one
    new Base;
  }
};

struct Mixin {
  FLOWKEEL_STATE int hidden;
};
// CHECK-DAG: :[[@LINE+1]]:{{.*}} error: state in a base that is not an element cannot be followed; make 'Mixin' a member
struct Mixed : Base, Mixin {};

struct Interface {
  virtual ~Interface() = default;
};
// CHECK-DAG: :[[@LINE+1]]:{{.*}} error: an element's first base must be its Element
struct Second : Interface, Base {};

// CHECK-DAG: :[[@LINE+1]]:{{.*}} error: 'Linked' is not an element class
EXPORT_ELEMENT(Types Linked)
