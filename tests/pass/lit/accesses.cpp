// Each form of access gets the lock first, and then the hook that marks what it is about to change.
// The fourth argument of hook_write is a Change: 0 write, 1 spread, 2 reshape, 3 reach.
//
// RUN: %cxx %s --emit-llvm -o %t.ll 2>&1 | count 0
// RUN: FileCheck %s < %t.ll
#include "common.hh"

#include <algorithm>

struct Counts {
  uint32_t packets;
  uint32_t flag : 1, level : 7;
  uint64_t bytes;
  void add(uint32_t size) { bytes += size; }
};

struct Partly {
  FLOWKEEL_STATE int kept;
  int setting;
};

struct Entry {
  int hits = 0;
  Vector<int> sizes;
};

struct Saved {
  struct Node {
    int value;
    Node* next;
  }* first = nullptr;
  String flowkeel_save() const { return String(first->value); }
  void flowkeel_load(const String&) {}
};

FLOWKEEL_STATE int global;

static void bump(uint64_t& number) { number++; }
static int sum(const int* items, int count) { return count == 0 ? 0 : *items + sum(items + 1, count - 1); }

struct Forms : Base {
  FLOWKEEL_STATE uint64_t _scalar = 0;
  FLOWKEEL_STATE uint64_t _other = 0;
  FLOWKEEL_STATE int _array[100] = {};
  FLOWKEEL_STATE Counts _counts{};
  Partly _partly{};
  FLOWKEEL_STATE String _name;
  FLOWKEEL_STATE Vector<int> _list;
  FLOWKEEL_STATE HashTable<int, Entry> _table;
  FLOWKEEL_STATE atomic_uint32_t _atomic;
  FLOWKEEL_STATE Saved _saved;
  FLOWKEEL_STATE static inline int _shared = 0;
  Forms* _peer = nullptr;

  // The lock is held from before the load until after the store.
  // CHECK-LABEL: define {{.*}}Forms9increment
  // CHECK:      [[CALLERS:%.*]] = call {{.*}}hook_begin
  // CHECK:      hook_protect{{.*}}(ptr noundef [[THIS:%[a-z0-9]+]], i1 {{.*}}false)
  // CHECK-NEXT: hook_read{{.*}}(ptr noundef [[THIS]], i32 noundef 0,
  // CHECK-NEXT: load i64, ptr [[AT:%[a-z_0-9]+]]
  // CHECK-NEXT: add i64
  // CHECK-NEXT: hook_write{{.*}}i8 {{.*}} 0, ptr noundef [[AT]], i64 noundef 8)
  // CHECK-NEXT: store i64
  // CHECK-NEXT: hook_end{{.*}}[[CALLERS]])
  // CHECK-NEXT: ret void
  CASE increment() { _scalar++; }

  // CHECK-LABEL: define {{.*}}Forms7indexed
  // CHECK:      [[AT:%.*]] = getelementptr inbounds [100 x i32]
  // CHECK:      hook_write{{.*}}i32 noundef 2, {{.*}} 0, ptr noundef [[AT]], i64 noundef 4)
  // CHECK-NEXT: store i32 1, ptr [[AT]]
  CASE indexed(int i) { _array[i] = 1; }

  // CHECK-LABEL: define {{.*}}Forms6method
  // CHECK:      hook_write{{.*}}i32 noundef 3, {{.*}} i64 noundef 8)
  // CHECK-NEXT: store i64
  CASE method() { _counts.add(3); }

  // CHECK-LABEL: define {{.*}}Forms9bit_field
  // CHECK:      hook_write{{.*}}i32 noundef 3, {{.*}} i64 noundef 1)
  // CHECK-NEXT: store i8
  CASE bit_field() { _counts.level = 5; }

  // CHECK-LABEL: define {{.*}}Forms14member_pointer
  // CHECK:      hook_write{{.*}}i32 noundef 3, {{.*}} i64 noundef 8)
  // CHECK-NEXT: store i64 0
  CASE member_pointer(uint64_t Counts::*field) { _counts.*field = 0; }

  // CHECK-LABEL: define {{.*}}Forms14enclosing_copy
  // CHECK:      hook_write{{.*}}i32 noundef 4, {{.*}} i64 noundef 8)
  // CHECK-NEXT: llvm.memcpy
  CASE enclosing_copy(const Partly& from) { _partly = from; }

  // CHECK-LABEL: define {{.*}}Forms16enclosing_memset
  // CHECK:      hook_write{{.*}}i32 noundef 4, {{.*}} i64 noundef 8)
  // CHECK-NEXT: llvm.memset
  CASE enclosing_memset() { memset(&_partly, 0, sizeof _partly); }

  // An alias may be either variable, so both hear of the address.
  // CHECK-LABEL: define {{.*}}Forms5alias
  // CHECK:      [[AT:%.*]] = phi ptr
  // CHECK-DAG:  hook_write{{.*}}i32 noundef 0, {{.*}} ptr noundef [[AT]],
  // CHECK-DAG:  hook_write{{.*}}i32 noundef 1, {{.*}} ptr noundef [[AT]],
  // CHECK:      store i64
  CASE alias(bool which) {
    uint64_t* at = which ? &_scalar : &_other;
    bump(*at);
  }

  // CHECK-LABEL: define {{.*}}Forms6lambda
  // CHECK:      hook_write{{.*}}i32 noundef 2,
  // CHECK-NEXT: store i32 7
  CASE lambda() {
    std::for_each(_array, _array + 100, [](int& item) { item = 7; });
  }

  // CHECK-LABEL: define {{.*}}Forms9recursion
  // CHECK:      hook_read{{.*}}i32 noundef 2,
  // CHECK-NEXT: call {{.*}}sum
  CASE recursion(int* out) { *out = sum(_array, 100); }

  // CHECK-LABEL: define {{.*}}Forms7library
  // CHECK:      hook_write_all{{.*}}i32 noundef 2,
  // CHECK-NEXT: call {{.*}}@snprintf
  CASE library(int i) { snprintf(reinterpret_cast<char*>(_array), sizeof _array, "%d", i); }

  // CHECK-LABEL: define {{.*}}Forms6string
  // CHECK:      hook_write{{.*}}i32 noundef 5, {{.*}} 0, ptr
  // CHECK-NEXT: call {{.*}}String6append
  CASE string(char c) { _name.append(c); }

  // CHECK-LABEL: define {{.*}}Forms11vector_item
  // CHECK:      hook_write{{.*}}i32 noundef 6, {{.*}} 3, ptr
  // CHECK-NEXT: [[AT:%.*]] = call {{.*}}vector
  // CHECK-NEXT: hook_write{{.*}}i32 noundef 6, {{.*}} 0, ptr noundef [[AT]], i64 noundef 4)
  CASE vector_item(int i) { _list[i] = 2; }

  // CHECK-LABEL: define {{.*}}Forms11vector_grow
  // CHECK:      hook_write{{.*}}i32 noundef 6, {{.*}} 2, ptr
  // CHECK-NEXT: call {{.*}}push_back
  CASE vector_grow(const int& item) { _list.push_back(item); }

  // A look-up through which nothing is written marks nothing.
  // CHECK-LABEL: define {{.*}}Forms10table_read
  // CHECK:     hook_read{{.*}}i32 noundef 7,
  // CHECK-NOT: hook_write
  // CHECK:     ret void
  CASE table_read(int key, int* out) {
    if (auto found = _table.find(key)) *out = found.value().hits;
  }

  // The item lies outside the table, so it is the inner Vector's address that marks the entry.
  // CHECK-LABEL: define {{.*}}Forms12table_nested
  // CHECK:      call {{.*}}get_pointer
  // CHECK:      [[INNER:%.*]] = getelementptr inbounds %struct.Entry
  // CHECK:      hook_write{{.*}}i32 noundef 7, {{.*}} 3, ptr noundef [[INNER]],
  CASE table_nested(int key) { _table.get_pointer(key)->sizes[0] = 1; }

  // CHECK-LABEL: define {{.*}}Forms6atomic
  // CHECK:      hook_write{{.*}}i32 noundef 8,
  // CHECK-NEXT: atomicrmw add
  CASE atomic() { _atomic++; }

  // CHECK-LABEL: define {{.*}}Forms14behind_pointer
  // CHECK:      hook_write{{.*}}i32 noundef 9, {{.*}} 3, ptr noundef [[HOLDER:%[a-z_0-9]+]],
  // CHECK-NEXT: load ptr, ptr [[HOLDER]]
  CASE behind_pointer() { _saved.first->value = 1; }

  // CHECK-LABEL: define {{.*}}Forms7globals
  // CHECK:      hook_protect{{.*}}(ptr noundef null, i1 {{.*}}true)
  // CHECK-NEXT: hook_write{{.*}}true, {{.*}}@global,
  // CHECK:      hook_write{{.*}}true, {{.*}}@_ZN5Forms7_sharedE,
  // CHECK:      hook_write{{.*}}true, {{.*}}@_ZZN5Forms7globalsEvE5local,
  CASE globals() {
    FLOWKEEL_STATE static int local = 0;
    global = 1;
    _shared = 2;
    local = 3;
  }

  // CHECK-LABEL: define {{.*}}Forms13other_element
  // CHECK:      [[PEER:%.*]] = load ptr
  // CHECK:      hook_protect{{.*}}(ptr noundef [[PEER]],
  // CHECK-NEXT: hook_write{{.*}}(ptr noundef [[PEER]],
  CASE other_element() { _peer->_scalar = 1; }

  // The lock is given up for the push, and taken again.
  // CHECK-LABEL: define {{.*}}Forms11around_push
  // CHECK:      hook_protect
  // CHECK:      [[BEFORE:%.*]] = call {{.*}}hook_leave
  // CHECK-NEXT: call {{.*}}Port4push
  // CHECK-NEXT: hook_come_back{{.*}}[[BEFORE]])
  // CHECK:      hook_protect
  CASE around_push(Packet* packet) {
    _scalar = 1;
    output(0).push(packet);
    _scalar = 2;
  }

  // CHECK-LABEL: define {{.*}}Forms11around_pull
  // CHECK:      hook_leave
  // CHECK-NEXT: call {{.*}}Port4pull
  CASE around_pull() {
    _scalar = 1;
    input(0).pull();
  }

  // Whoever is waited for must be able to get the lock.
  // CHECK-LABEL: define {{.*}}Forms4spin
  // CHECK:      {{^[a-z.0-9]+}}:
  // CHECK:      hook_unprotect
  // CHECK:      hook_protect
  // CHECK:      load atomic
  CASE spin() {
    while (_atomic.value() == 0) {
    }
  }

  // This one is not waiting, and its iterator must stay good.
  // CHECK-LABEL: define {{.*}}Forms5evict
  // CHECK-NOT: hook_unprotect
  // CHECK:     {{^}}}
  CASE evict() {
    for (auto entry = _table.begin(); entry.live() && _atomic > 10; --_atomic) entry = _table.erase(entry);
  }
};
EXPORT_ELEMENT(Forms)
