// Unaligned loads and stores, and a bounds-checked reader. Flowkeel's own formats are little-endian.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace flowkeel {

static_assert(std::endian::native == std::endian::little, "Flowkeel needs a little-endian host");

using Bytes = std::span<const uint8_t>;

template <class T>
inline T load(const uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <class T>
inline void store(uint8_t* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

// A 16-bit number as it lies in a packet.
struct Be16 {
  uint16_t raw = 0;

  static constexpr Be16 of(uint16_t value) { return {__builtin_bswap16(value)}; }
  constexpr uint16_t value() const { return __builtin_bswap16(raw); }
  bool operator==(const Be16&) const = default;
};

inline uint32_t load_be32(const uint8_t* at) { return __builtin_bswap32(load<uint32_t>(at)); }
inline void store_be32(uint8_t* at, uint32_t value) { store(at, __builtin_bswap32(value)); }

// Writes into space that the caller has already reserved.
class Writer {
 public:
  explicit Writer(uint8_t* at) : at_(at) {}

  template <class T>
  void put(T value) {
    store(at_, value);
    at_ += sizeof value;
  }
  void put_bytes(Bytes bytes) {
    if (!bytes.empty()) std::memcpy(at_, bytes.data(), bytes.size());
    at_ += bytes.size();
  }
  uint8_t* position() const { return at_; }

 private:
  uint8_t* at_;
};

// Reading past the end yields zeros and clears ok(), so a parser checks once, at its end.
class Reader {
 public:
  explicit Reader(Bytes bytes) : rest_(bytes) {}

  Bytes take(size_t size) {
    if (size > rest_.size()) {
      ok_ = false;
      rest_ = {};
      return {};
    }
    Bytes taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }
  template <class T>
  T get() {
    Bytes bytes = take(sizeof(T));
    return bytes.empty() ? T{} : load<T>(bytes.data());
  }
  Bytes rest() { return take(rest_.size()); }
  bool empty() const { return rest_.empty(); }
  bool ok() const { return ok_; }

 private:
  Bytes rest_;
  bool ok_ = true;
};

}  // namespace flowkeel
