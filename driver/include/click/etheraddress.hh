// An Ethernet address.
#pragma once
#include <click/string.hh>

class EtherAddress {
 public:
  EtherAddress() = default;
  explicit EtherAddress(const unsigned char* bytes) { memcpy(_bytes, bytes, sizeof _bytes); }
  static EtherAddress make_broadcast() {
    EtherAddress result;
    memset(result._bytes, 0xFF, sizeof result._bytes);
    return result;
  }

  unsigned char* data() { return _bytes; }
  const unsigned char* data() const { return _bytes; }
  bool is_group() const { return _bytes[0] & 1; }
  bool is_local() const { return _bytes[0] & 2; }
  bool is_broadcast() const { return *this == make_broadcast(); }
  explicit operator bool() const { return *this != EtherAddress(); }
  bool operator==(const EtherAddress& other) const {
    return memcmp(_bytes, other._bytes, sizeof _bytes) == 0;
  }

  String unparse() const { return unparse_dash(); }
  String unparse_dash() const;
  String unparse_colon() const;

 private:
  unsigned char _bytes[6] = {};
};
