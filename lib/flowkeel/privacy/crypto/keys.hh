// A gateway's key file, and the keys that are derived from it.
#pragma once

#include <flowkeel/net/bytes.hh>
#include <flowkeel/privacy/error.hh>

#include <array>
#include <map>
#include <string>

namespace flowkeel::privacy {

void wipe(void* data, size_t size);
void fill_random(std::span<uint8_t> bytes);

template <size_t Size>
struct Secret {
  std::array<uint8_t, Size> bytes{};

  Secret() = default;
  Secret(const Secret&) = default;
  Secret& operator=(const Secret&) = default;
  ~Secret() { wipe(bytes.data(), Size); }
};

using AesKey = Secret<16>;

class Keys {
 public:
  // Refuses a file that others may read. Both throw Error.
  static Keys read(const std::string& path);
  static Keys parse(std::string_view text, const std::string& source);

  // The master key that seals. Any in the file opens.
  uint8_t sealing_id() const { return sealing_id_; }
  bool has(uint8_t id) const { return masters_.contains(id); }
  AesKey context_key(uint8_t id, Bytes context) const;
  // Labels and addresses come from a secret of their own, so that a rotation renames no connection.
  AesKey naming_key(std::string_view purpose) const;
  bool names_alike(const Keys& other) const;

 private:
  using Master = Secret<32>;

  Master names_;
  std::map<uint8_t, Master> masters_;
  uint8_t sealing_id_ = 0;
};

// SHA-256, in hexadecimal.
std::string digest_of(std::string_view text);

}  // namespace flowkeel::privacy
