// Argument parsers that several elements use.
#pragma once

#include <click/config.h>

#include <click/args.hh>
#include <click/etheraddress.hh>
#include <click/ipaddress.hh>

#include <flowkeel/net/address.hh>
#include <flowkeel/state/partition.hh>

#include <algorithm>

namespace flowkeel {

// A Click time, such as "90" or "5min", as a timeout that a table accepts.
struct TimeoutArg {
  static bool parse(const String& text, Millis& result, const ArgContext& args);
};

// A number of bytes, such as "4096", "64KiB" or "2 GiB".
struct SizeArg {
  static bool parse(const String& text, uint64_t& result, const ArgContext& args);
};

// Reads a whole file of at most `most` bytes. Returns why it could not; empty on success.
std::string read_file(const String& path, size_t most, std::string& contents);

inline Ipv4 to_ipv4(IPAddress address) { return {address.addr()}; }
inline Mac to_mac(const EtherAddress& address) { return load<Mac>(address.data()); }

// `words` are in the order of the enumeration.
template <class Enum>
bool choose_word(const String& word, std::initializer_list<std::string_view> words, Enum& chosen) {
  const auto* found = std::ranges::find(words, std::string_view(word.data(), word.length()));
  if (found != words.end()) chosen = static_cast<Enum>(found - words.begin());
  return found != words.end();
}

}  // namespace flowkeel
