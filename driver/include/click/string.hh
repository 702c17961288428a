// Click's byte string.
#pragma once
#include <click/glue.hh>

#include <string>
#include <string_view>

class String {
 public:
  using const_iterator = const char*;
  using iterator = const char*;

  String() = default;
  String(const char* text) : _text(text ? text : "") {}
  /// A negative length means up to the NUL.
  String(const char* text, int length) : _text(text, length < 0 ? strlen(text) : size_t(length)) {}
  String(const unsigned char* text, int length) : String(reinterpret_cast<const char*>(text), length) {}
  String(const char* first, const char* last) : _text(first, first < last ? last : first) {}
  explicit String(bool value) : _text(value ? "true" : "false") {}
  explicit String(char value) : _text(1, value) {}
  explicit String(int value) : String(static_cast<long long>(value)) {}
  explicit String(long value) : String(static_cast<long long>(value)) {}
  explicit String(long long value);
  explicit String(unsigned value) : String(static_cast<unsigned long long>(value)) {}
  explicit String(unsigned long value) : String(static_cast<unsigned long long>(value)) {}
  explicit String(unsigned long long value);
  explicit String(double value);

  static String make_empty() { return {}; }
  static String make_stable(const char* text, int length = -1) { return {text, length}; }

  const char* data() const { return _text.data(); }
  const unsigned char* udata() const { return reinterpret_cast<const unsigned char*>(data()); }
  const char* c_str() const { return _text.c_str(); }
  char* mutable_data() { return _text.data(); }
  int length() const { return static_cast<int>(_text.size()); }
  bool empty() const { return _text.empty(); }
  const char* begin() const { return data(); }
  const char* end() const { return data() + _text.size(); }
  const char& operator[](int index) const { return _text[index]; }
  char front() const { return _text.front(); }
  char back() const { return _text.back(); }

  /// True unless empty. A member pointer converts to bool, as in `bool given = text`, but not to int.
  using Truth = int (String::*)() const;
  operator Truth() const { return empty() ? nullptr : &String::length; }

  /// A negative position counts from the end; a negative length leaves that much off the end.
  String substring(int position, int length) const;
  String substring(int position) const { return substring(position, length()); }
  String substring(const char* first, const char* last) const { return {first, last}; }
  String trim_space() const;
  String lower() const;
  String upper() const;
  String printable() const;
  String quoted_hex() const;

  int find_left(char c, int start = 0) const { return static_cast<int>(_text.find(c, start)); }
  int find_left(const String& text, int start = 0) const {
    return static_cast<int>(_text.find(text._text, start));
  }
  int find_right(char c, int start = 0x7FFFFFFF) const { return static_cast<int>(_text.rfind(c, start)); }
  bool starts_with(const String& prefix) const { return _text.starts_with(prefix._text); }
  bool equals(const String& other) const { return _text == other._text; }
  bool equals(const char* text, int length) const { return equals(String(text, length)); }
  int compare(const String& other) const { return _text.compare(other._text); }
  size_t hashcode() const { return std::hash<std::string>()(_text); }

  void append(const String& text) { _text += text._text; }
  void append(const char* text, int length) { _text.append(text, length < 0 ? strlen(text) : length); }
  void append(const char* first, const char* last) { _text.append(first, last); }
  void append(char c) { _text += c; }
  void append_fill(int c, int count) { _text.append(count, static_cast<char>(c)); }
  String& operator+=(const String& text) { return append(text), *this; }
  String& operator+=(const char* text) { return append(text, -1), *this; }
  String& operator+=(char c) { return append(c), *this; }

  // Only in this driver.
  explicit String(std::string_view text) : _text(text) {}
  std::string_view view() const { return _text; }

 private:
  friend class StringAccum;
  std::string _text;
};

String operator+(String left, const String& right);
String operator+(String left, const char* right);
String operator+(const char* left, const String& right);
String operator+(String left, char right);
inline bool operator==(const String& a, const String& b) { return a.equals(b); }
inline bool operator==(const String& a, const char* b) { return a.view() == b; }
inline bool operator<(const String& a, const String& b) { return a.compare(b) < 0; }
inline bool operator>(const String& a, const String& b) { return b < a; }
inline bool operator<=(const String& a, const String& b) { return !(b < a); }
inline bool operator>=(const String& a, const String& b) { return !(a < b); }
