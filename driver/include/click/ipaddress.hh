// An IPv4 address, held in network byte order.
#pragma once
#include <click/string.hh>

class IPAddress {
 public:
  constexpr IPAddress() = default;
  constexpr IPAddress(uint32_t address) : _address(address) {}
  constexpr explicit IPAddress(int address) : _address(address) {}
  constexpr IPAddress(struct in_addr address) : _address(address.s_addr) {}
  explicit IPAddress(const unsigned char* bytes) { memcpy(&_address, bytes, 4); }
  /// 0.0.0.0 if the text is no address.
  explicit IPAddress(const String& text);

  static IPAddress make_prefix(int length) { return length <= 0 ? 0 : htonl(~0U << (32 - length)); }
  static constexpr IPAddress make_broadcast() { return ~0U; }

  constexpr uint32_t addr() const { return _address; }
  constexpr operator uint32_t() const { return _address; }
  constexpr struct in_addr in_addr() const { return {_address}; }
  constexpr operator struct in_addr() const { return {_address}; }
  unsigned char* data() { return reinterpret_cast<unsigned char*>(&_address); }
  const unsigned char* data() const { return reinterpret_cast<const unsigned char*>(&_address); }
  constexpr bool empty() const { return _address == 0; }
  bool is_multicast() const { return ntohl(_address) >> 28 == 0xE; }
  size_t hashcode() const { return _address; }

  /// -1 unless the address is ones followed by zeros.
  int mask_to_prefix_len() const;
  bool matches_prefix(IPAddress prefix, IPAddress mask) const { return !((_address ^ prefix) & mask.addr()); }
  String unparse() const;
  String unparse_with_mask(IPAddress mask) const;

  friend constexpr IPAddress operator&(IPAddress a, IPAddress b) { return a._address & b._address; }
  friend constexpr IPAddress operator|(IPAddress a, IPAddress b) { return a._address | b._address; }
  constexpr IPAddress operator~() const { return ~_address; }
  IPAddress& operator&=(IPAddress other) { return *this = *this & other; }
  IPAddress& operator|=(IPAddress other) { return *this = *this | other; }

 private:
  uint32_t _address = 0;
};
