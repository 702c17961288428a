// Integers that threads may change at once. As in Click, they have no constructor: assign before use.
#pragma once
#include <click/glue.hh>

namespace flowkeel::driver {

template <typename T>
class Atomic {
 public:
  T value() const { return __atomic_load_n(&_value, __ATOMIC_SEQ_CST); }
  operator T() const { return value(); }
  Atomic& operator=(T value) { return swap(value), *this; }

  Atomic& operator+=(T delta) { return fetch_and_add(delta), *this; }
  Atomic& operator-=(T delta) { return fetch_and_add(-delta), *this; }
  Atomic& operator|=(T mask) { return __atomic_fetch_or(&_value, mask, __ATOMIC_SEQ_CST), *this; }
  Atomic& operator&=(T mask) { return __atomic_fetch_and(&_value, mask, __ATOMIC_SEQ_CST), *this; }
  void operator++() { *this += 1; }
  void operator++(int) { *this += 1; }
  void operator--() { *this -= 1; }
  void operator--(int) { *this -= 1; }

  // These three return the former value.
  T swap(T desired) { return swap(_value, desired); }
  T fetch_and_add(T delta) { return __atomic_fetch_add(&_value, delta, __ATOMIC_SEQ_CST); }
  T compare_swap(T expected, T desired) { return compare_swap(_value, expected, desired); }
  /// True if it is now zero.
  bool dec_and_test() { return dec_and_test(_value); }

  static T swap(volatile T& word, T desired) { return __atomic_exchange_n(&word, desired, __ATOMIC_SEQ_CST); }
  static void inc(volatile T& word) { __atomic_add_fetch(&word, 1, __ATOMIC_SEQ_CST); }
  static bool dec_and_test(volatile T& word) { return __atomic_sub_fetch(&word, 1, __ATOMIC_SEQ_CST) == 0; }
  static T compare_swap(volatile T& word, T expected, T desired) {
    __atomic_compare_exchange_n(&word, &expected, desired, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    return expected;
  }

 private:
  T _value;
};

}  // namespace flowkeel::driver

class atomic_uint32_t : public flowkeel::driver::Atomic<uint32_t> {
 public:
  using Atomic::operator=;
};

class atomic_uint64_t : public flowkeel::driver::Atomic<uint64_t> {
 public:
  using Atomic::operator=;
};
