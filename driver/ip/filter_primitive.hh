// One primitive of an IPClassifier pattern, such as `src tcp port > 1023', and the tests that it stands for.
#pragma once
#include <click/etheraddress.hh>
#include <optional>

#include "driver/standard/match_program.hh"

namespace flowkeel::driver {

/// A header field that patterns can compare.
struct FilterField {
  /// What its value is written as.
  enum Kind { number, protocol, port, icmp_type, tcp_flags, host, net, ether };

  const char* name;
  Kind kind;
  MatchProgram::Layer layer;
  uint32_t offset, size;
  uint32_t bits;  // those of the `size` bytes that belong to it
  std::optional<uint32_t> destination_offset = {};
  std::optional<int> implied_protocol = {};

  uint32_t largest() const { return bits >> std::countr_zero(bits); }
  static const FilterField* named(const String& name);
  static Vector<String> names();
};

struct FilterPrimitive {
  enum Direction { unstated, source, destination, either, both };
  enum Relation { equal, unequal, greater, at_most, at_least, less };
  /// Values of `protocol` that stand for several. NameInfo knows them as `tcpudp` and `transp`.
  static constexpr int tcp_or_udp = 256, any_protocol = 257;

  std::optional<int> protocol;
  std::optional<FilterField> field;  // without one, only the protocol is tested
  Direction direction = unstated;
  Relation relation = equal;
  uint32_t mask = ~0U, value = 0;
  EtherAddress ether;

  /// The condition does not hold for a packet that lacks the field, whatever the relation.
  MatchProgram::Condition add_to(MatchProgram& program) const;
};

}  // namespace flowkeel::driver
