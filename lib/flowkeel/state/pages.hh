// Memory for tables.
#pragma once

#include <cstddef>
#include <utility>

namespace flowkeel {

// Zeroed, on huge pages where the kernel has them, and touched at once, so that no packet takes a page fault.
class Pages {
 public:
  Pages() = default;
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  // False if the machine does not have that much memory free.
  [[nodiscard]] bool allocate(size_t bytes);
  void* data() const { return data_; }
  size_t size() const { return size_; }
  void swap(Pages& other) {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

 private:
  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace flowkeel
