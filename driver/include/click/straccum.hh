// Builds a String piece by piece.
#pragma once
#include <click/string.hh>

#include <type_traits>
#include <utility>

class StringAccum {
 public:
  StringAccum() = default;
  explicit StringAccum(int capacity) { _string._text.reserve(capacity); }

  const char* data() const { return _string.data(); }
  char* data() { return _string.mutable_data(); }
  const char* c_str() const { return _string.c_str(); }
  int length() const { return _string.length(); }
  bool empty() const { return _string.empty(); }
  explicit operator bool() const { return !empty(); }
  const char* begin() const { return _string.begin(); }
  const char* end() const { return _string.end(); }
  char back() const { return _string.back(); }

  void clear() { _string._text.clear(); }
  void pop_back(int count = 1) { _string._text.resize(length() - count); }
  void append(char c) { _string.append(c); }
  void append(const char* text, int length = -1) { _string.append(text, length); }
  void append(const unsigned char* text, int length) { append(reinterpret_cast<const char*>(text), length); }
  void append(const char* first, const char* last) { _string.append(first, last); }
  void append_fill(int c, int count) { _string.append_fill(c, count); }
  /// Grows by `count` bytes and returns the first of them.
  char* extend(int count) {
    append_fill(0, count);
    return data() + length() - count;
  }
  /// Appends at most `limit` characters.
  StringAccum& snprintf(int limit, const char* format, ...) __attribute__((format(printf, 3, 4)));
  String take_string() { return std::exchange(_string, String()); }

  StringAccum& operator<<(const String& text) { return _string.append(text), *this; }
  StringAccum& operator<<(const StringAccum& text) { return *this << text._string; }
  StringAccum& operator<<(const char* text) { return append(text), *this; }
  StringAccum& operator<<(unsigned char c) { return append(static_cast<char>(c)), *this; }
  template <typename T>
    requires std::is_arithmetic_v<T>
  StringAccum& operator<<(T value) {
    return *this << String(value);
  }
  /// Addresses and timestamps.
  template <typename T>
    requires requires(const T& value) { value.unparse(); }
  StringAccum& operator<<(const T& value) {
    return *this << value.unparse();
  }

 private:
  String _string;
};
