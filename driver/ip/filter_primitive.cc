#include "driver/ip/filter_primitive.hh"

#include <flowkeel/net/headers.hh>

namespace flowkeel::driver {
namespace {

using Condition = MatchProgram::Condition;

constexpr FilterField protocol_field{"proto", FilterField::protocol, MatchProgram::network, 9, 1, 0xFF};
constexpr FilterField fragment_offset_field{"", FilterField::number, MatchProgram::network, 6, 2, 0x1FFF};
constexpr FilterField filter_fields[] = {
    protocol_field,
    {"vers", FilterField::number, MatchProgram::network, 0, 1, 0xF0},
    {"hl", FilterField::number, MatchProgram::network, 0, 1, 0x0F},
    {"tos", FilterField::number, MatchProgram::network, 1, 1, 0xFF},
    {"dscp", FilterField::number, MatchProgram::network, 1, 1, 0xFC},
    {"len", FilterField::number, MatchProgram::network, 2, 2, 0xFFFF},
    {"id", FilterField::number, MatchProgram::network, 4, 2, 0xFFFF},
    {"ttl", FilterField::number, MatchProgram::network, 8, 1, 0xFF},
    {"host", FilterField::host, MatchProgram::network, 12, 4, ~0U, 16},
    {"net", FilterField::net, MatchProgram::network, 12, 4, ~0U, 16},
    {"ether", FilterField::ether, MatchProgram::link, 6, 6, ~0U, 0},
    {"port", FilterField::port, MatchProgram::transport, 0, 2, 0xFFFF, 2, FilterPrimitive::tcp_or_udp},
    {"opt", FilterField::tcp_flags, MatchProgram::transport, 13, 1, 0xFF, {}, ip::kTcp},
    {"win", FilterField::number, MatchProgram::transport, 14, 2, 0xFFFF, {}, ip::kTcp},
    {"type", FilterField::icmp_type, MatchProgram::transport, 0, 1, 0xFF, {}, ip::kIcmp},
};

/// A test for equality of the field at `offset`. `mask` and `value` count from the field's lowest bit.
MatchProgram::Test field_test(const FilterField& field, uint32_t offset, uint32_t mask, uint32_t value) {
  // Fields that share an aligned word are read through it, so that one test can settle another.
  const uint32_t word = offset % 4 + field.size <= 4 ? offset / 4 * 4 : offset, end = offset + field.size;
  const int shift = 8 * (word + 4 - end) + std::countr_zero(field.bits);
  return {field.layer, false, false, word, end, (mask & field.largest()) << shift, value << shift};
}

Condition protocol_is(MatchProgram& program, int protocol) {
  const auto is = [&](int number) {
    return program.test(field_test(protocol_field, ip::kProtocol, ~0U, number));
  };
  if (protocol == FilterPrimitive::any_protocol) return program.always();
  if (protocol != FilterPrimitive::tcp_or_udp) return is(protocol);
  return program.either(is(ip::kTcp), [&] { return is(ip::kUdp); });
}

/// The relation, or its opposite if that is one of `==`, `>` and `>=`, for the field at `offset`.
Condition compare_field(MatchProgram& program, const FilterPrimitive& primitive, uint32_t offset,
                        bool opposite) {
  const auto add = [&](MatchProgram::Test test) {
    test.if_absent = opposite;
    return program.test(test);
  };
  const FilterField& field = *primitive.field;
  if (field.kind == FilterField::ether) {
    const auto part = [&](uint32_t at, uint32_t size) {
      const FilterField bytes{"", field.kind, field.layer, 0, size, ~0U >> (32 - 8 * size)};
      uint32_t value = 0;
      for (uint32_t i = at; i < at + size; ++i) value = value << 8 | primitive.ether.data()[i];
      return add(field_test(bytes, offset + at, ~0U, value));
    };
    return program.both(part(4, 2), [&] { return part(0, 4); });
  }

  const FilterPrimitive::Relation relation = primitive.relation;
  if (relation == FilterPrimitive::equal || relation == FilterPrimitive::unequal)
    return add(field_test(field, offset, primitive.mask, primitive.value & primitive.mask));
  const bool inclusive = relation == FilterPrimitive::at_least || relation == FilterPrimitive::less;
  if (inclusive && primitive.value == 0) return add(field_test(field, offset, 0, 0));
  MatchProgram::Test test = field_test(field, offset, primitive.mask, primitive.value - inclusive);
  test.greater = true;
  return add(test);
}

/// As in Click, `!=`, `<=` and `<` deny the whole of `==`, `>` and `>=`: `port != 80` means that neither is 80.
Condition compare_both_ends(MatchProgram& program, const FilterPrimitive& primitive) {
  const bool opposite = primitive.relation == FilterPrimitive::unequal ||
                        primitive.relation == FilterPrimitive::at_most ||
                        primitive.relation == FilterPrimitive::less;
  const FilterField& field = *primitive.field;
  const auto source = [&] { return compare_field(program, primitive, field.offset, opposite); };
  const auto destination = [&] {
    return compare_field(program, primitive, *field.destination_offset, opposite);
  };
  Condition result;
  if (!field.destination_offset || primitive.direction == FilterPrimitive::source)
    result = source();
  else if (primitive.direction == FilterPrimitive::destination)
    result = destination();
  else if (primitive.direction == FilterPrimitive::both)
    result = program.both(source(), destination);
  else
    result = program.either(source(), destination);
  return opposite ? std::move(result).negated() : std::move(result);
}

}  // namespace

const FilterField* FilterField::named(const String& name) {
  for (const FilterField& field : filter_fields)
    if (name == field.name) return &field;
  return nullptr;
}

Vector<String> FilterField::names() {
  Vector<String> names;
  for (const FilterField& field : filter_fields) names.emplace_back(field.name);
  return names;
}

Condition FilterPrimitive::add_to(MatchProgram& program) const {
  Condition result = protocol_is(program, protocol.value_or(any_protocol));
  if (!field) return result;
  if (field->layer == MatchProgram::transport)
    result = program.both(std::move(result), [&] {
      return program.test(field_test(fragment_offset_field, ip::kFragment, ~0U, 0));
    });
  return program.both(std::move(result), [&] { return compare_both_ends(program, *this); });
}

}  // namespace flowkeel::driver
