// Keeps a value beside an object of the user's, such as a lock or a timer, whose layout cannot be changed.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace flowkeel::annotated {

// Any thread may use it at any time, because nothing is ever removed.
template <class Value>
class AddressMap {
 public:
  Value& operator[](const void* address) {
    std::atomic<Node*>& bucket =
        buckets_[reinterpret_cast<uintptr_t>(address) * 0x9E3779B97F4A7C15 >> (64 - kBits)];
    for (Node* first = bucket.load(std::memory_order_acquire);;) {
      for (Node* node = first; node != nullptr; node = node->next) {
        if (node->address == address) return node->value;
      }
      auto* node = new Node{address, first};
      if (bucket.compare_exchange_strong(first, node, std::memory_order_acq_rel)) return node->value;
      delete node;
    }
  }

 private:
  static constexpr int kBits = 12;

  struct Node {
    const void* address;
    Node* next;
    Value value{};
  };

  std::array<std::atomic<Node*>, 1 << kBits> buckets_{};
};

}  // namespace flowkeel::annotated
