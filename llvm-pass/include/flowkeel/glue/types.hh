// The types that each host lays out in its own way, and those that the user saves and loads.
#pragma once

#include <click/config.h>

#include <click/string.hh>
#include <click/timestamp.hh>
#include <click/vector.hh>

#include <flowkeel/annotated/type.hh>

namespace flowkeel::glue {

class TimestampType final : public annotated::Type {
 public:
  TimestampType() : Type("Timestamp", sizeof(Timestamp), sizeof(int64_t)) {}

  void save(const void* value, Writer& out) const override {
    out.put<int64_t>(static_cast<const Timestamp*>(value)->nsecval());
  }
  void load(void* value, Reader& in) const override {
    *static_cast<Timestamp*>(value) = Timestamp::make_nsec(Timestamp::value_type{in.get<int64_t>()});
  }
};

// A type that is logged whole, as a string. `Text` has to_text() and from_text().
template <class T, class Text>
class TextType final : public annotated::Type {
 public:
  explicit TextType(const char* name) : Type(name, sizeof(T), 0) {}

  void save(const void* value, Writer& out) const override {
    const auto& text = Text::to_text(*static_cast<const T*>(value));
    out.put<uint32_t>(text.length());
    out.put_bytes({reinterpret_cast<const uint8_t*>(text.data()), static_cast<size_t>(text.length())});
  }
  void load(void* value, Reader& in) const override {
    Bytes bytes = in.take(in.get<uint32_t>());
    if (in.ok()) Text::from_text(*static_cast<T*>(value), String(bytes.data(), bytes.size()));
  }

 private:
  size_t measure(const void* value) const override {
    return sizeof(uint32_t) + Text::to_text(*static_cast<const T*>(value)).length();
  }
};

struct AsItIs {
  template <class T>
  static const T& to_text(const T& value) {
    return value;
  }
  template <class T>
  static void from_text(T& value, const String& text) {
    value = T(text.data(), text.length());
  }
};

// One host packs a Vector<bool>, so its items have no addresses.
struct AsFlags {
  static std::string to_text(const auto& flags) { return {flags.begin(), flags.end()}; }
  static void from_text(auto& flags, const String& text) {
    flags.clear();
    for (char flag : text) flags.push_back(flag != 0);
  }
};

struct AsSaved {
  static String to_text(const auto& value) { return value.flowkeel_save(); }
  static void from_text(auto& value, const String& text) { value.flowkeel_load(text); }
};

template <class List>
class VectorType final : public annotated::SequenceType {
 public:
  explicit VectorType(const Type& item) : SequenceType("Vector", sizeof(List), item) {}

  Items items(const void* value) const override {
    auto& list = *static_cast<List*>(const_cast<void*>(value));
    return {reinterpret_cast<uint8_t*>(list.data()), static_cast<size_t>(list.size())};
  }
  void resize(void* value, size_t count) const override { static_cast<List*>(value)->resize(count); }
};

}  // namespace flowkeel::glue
