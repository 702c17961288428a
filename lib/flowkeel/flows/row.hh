// One flow as an operator sees it, whichever function keeps it, and filters on that.
#pragma once

#include <flowkeel/net/flow6.hh>

namespace flowkeel::flows {

// An IPv4 address is kept as the IPv6 address that maps it.
struct End {
  End() = default;
  End(Ipv4 host, Be16 number) : address(mapped(host)), port(number), ipv4(true) {}
  End(const Ipv6& host, Be16 number) : address(host), port(number) {}

  static Ipv6 mapped(Ipv4 host) { return {{0, uint64_t{host.raw} << 32 | 0xffff0000}}; }
  Ipv4 unmapped() const { return {static_cast<uint32_t>(address.raw[1] >> 32)}; }

  Ipv6 address;
  Be16 port;
  bool ipv4 = false;
};

struct Counts {
  std::array<uint64_t, 2> packets{};  // by Direction
  std::array<uint64_t, 2> bytes{};
  std::array<uint8_t, 2> tcp_flags{};
  uint64_t first_ms = 0;  // since 1970
  uint64_t last_ms = 0;
};

struct Row {
  // `key` is that of a packet from the inside.
  template <class Key>
  void set_key(const Key& key) {
    protocol = key.protocol();
    inside = End(key.source(), key.source_port());
    outside = End(key.destination(), key.destination_port());
  }

  uint8_t protocol = 0;
  std::optional<End> inside;
  std::optional<End> outside;
  std::optional<End> translated;    // the inside end, as the outside knows it
  const char* state = nullptr;      // a literal that needs no escaping
  std::array<uint16_t, 2> vlans{};  // outer and inner, or zero
  std::optional<Counts> counts;
  std::optional<uint32_t> expires_ms;
};

// Appends the members of a JSON object, without its braces.
void write_json(const Row& row, std::string& out);

// A row matches if it meets each condition that is set, at any of its ends.
class Filter {
 public:
  // These return false if the text is not valid.
  bool set_protocol(std::string_view text);
  bool set_address(std::string_view text);
  bool set_port(std::string_view text);

  bool empty() const { return !protocol_ && !prefix_ && !ports_; }
  bool matches(const Row& row) const;

 private:
  std::optional<uint8_t> protocol_;
  std::optional<Prefix6> prefix_;
  bool ipv4_ = false;
  std::optional<PortRange> ports_;
};

}  // namespace flowkeel::flows
