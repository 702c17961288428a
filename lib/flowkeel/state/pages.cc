#include <flowkeel/state/pages.hh>

#include <sys/mman.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace flowkeel {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kHugePage = size_t{2} << 20;

// With overcommit, mmap succeeds and the process is killed later. Refusing now gives a better error.
size_t available_memory() {
  size_t bytes = SIZE_MAX;
  if (std::FILE* file = std::fopen("/proc/meminfo", "re")) {
    char line[128];
    while (std::fgets(line, sizeof line, file) != nullptr) {
      if (std::strncmp(line, "MemAvailable:", 13) == 0) bytes = std::strtoull(line + 13, nullptr, 10) * 1024;
    }
    std::fclose(file);
  }
  return bytes;
}

}  // namespace

Pages::~Pages() {
  if (data_ != nullptr) munmap(data_, size_);
}

bool Pages::allocate(size_t bytes) {
  bool huge = bytes >= kHugePage;
  if (data_ != nullptr || (huge && bytes > available_memory())) return false;
  size_t unit = huge ? kHugePage : kPage;
  size_t size = (bytes + unit - 1) / unit * unit;
  size_t slack = unit - kPage;
  void* mapped = mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return false;

  size_t before = -reinterpret_cast<uintptr_t>(mapped) % unit;
  char* start = static_cast<char*>(mapped) + before;
  if (before > 0) munmap(mapped, before);
  if (slack > before) munmap(start + size, slack - before);
  if (huge) madvise(start, size, MADV_HUGEPAGE);
  for (size_t at = 0; at < size; at += kPage) static_cast<volatile char*>(start)[at] = 0;
  data_ = start;
  size_ = size;
  return true;
}

}  // namespace flowkeel
