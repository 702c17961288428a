// Walks the options of an IPv4 header (RFC 791, 3.1).
#pragma once
#include <clicknet/ip.h>

#include <flowkeel/net/headers.hh>

namespace flowkeel::driver {

class IpOptions {
 public:
  explicit IpOptions(Bytes header) : _header(header) {}

  /// Moves to the next option, past any padding. False at the end, and at an option with an impossible length.
  bool next() {
    _at += _size;
    _size = 0;
    while (_at < _header.size() && _header[_at] == IPOPT_NOP) ++_at;
    if (_at >= _header.size() || _header[_at] == IPOPT_EOL) return false;
    const size_t left = _header.size() - _at;
    _malformed = left < 2 || _header[_at + 1] < 2 || _header[_at + 1] > left;
    if (!_malformed) _size = _header[_at + 1];
    return !_malformed;
  }
  bool malformed() const { return _malformed; }

  size_t offset() const { return _at; }
  /// At least the type and the length.
  Bytes bytes() const { return _header.subspan(_at, _size); }
  uint8_t type() const { return _header[_at]; }
  bool is_source_route() const { return type() == IPOPT_LSRR || type() == IPOPT_SSRR; }

 private:
  Bytes _header;
  size_t _at = ip::kSize, _size = 0;
  bool _malformed = false;
};

}  // namespace flowkeel::driver
