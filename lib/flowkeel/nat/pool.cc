#include <flowkeel/nat/pool.hh>

namespace flowkeel::nat {

template <class Address>
std::string Pool<Address>::add(std::string_view text) {
  constexpr unsigned kBits = 8 * sizeof(Address);
  std::string quoted = "'" + std::string(text) + "'";
  size_t mark = text.find_first_of("-/");
  bool prefix = mark != text.npos && text[mark] == '/';
  auto first = parse_address<Address>(text.substr(0, mark));
  auto last = mark == text.npos || prefix ? first : parse_address<Address>(text.substr(mark + 1));
  auto length = prefix ? parse_number(text.substr(mark + 1), kBits) : kBits;
  if (!first || !last || !length) return "expected an address, a range or a prefix, not " + quoted;

  Number host_bits = *length == kBits ? 0 : ~Number{0} >> *length;
  if ((first->value() & host_bits) != 0) return quoted + " has bits set beyond its prefix length";
  Block block{first->value(), last->value() | host_bits};
  if (block.first > block.last) return quoted + " ends before it begins";
  if (!first->routable() || !Address::of(block.last).routable())
    return std::string(text) + " is not routable";

  lowest_ = empty() ? block.first : std::min(lowest_, block.first);
  highest_ = std::max(highest_, block.last);
  size_ += block.size();
  // One block fewer to walk, with the same numbering.
  if (!blocks_.empty() && blocks_.back().last + 1 == block.first &&
      block.last - blocks_.back().first < UINT64_MAX) {
    blocks_.back().last = block.last;
  } else {
    blocks_.push_back(block);
  }
  return {};
}

template <class Address>
Address Pool<Address>::at(Count number) const {
  auto block = blocks_.begin();
  for (; number >= block->size(); ++block) number -= block->size();
  return Address::of(block->first + number);
}

template class Pool<Ipv4>;
template class Pool<Ipv6>;

}  // namespace flowkeel::nat
