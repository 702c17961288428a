#include <flowkeel/firewall/messages.hh>
#include <flowkeel/privacy/gateway/format.hh>

namespace flowkeel::privacy {
namespace {

constexpr uint8_t kMssOption = 2, kScaleOption = 3;
constexpr size_t kUrgent = 18, kQuotedTransport = icmp::kSize + ip6::kSize;
constexpr uint8_t kPadN = 1;

// As sum_words(), two lanes at a time. A lane's sum wraps, but that of its upper halves tells how.
uint64_t sum_quickly(Bytes bytes) {
  using Lanes = uint64_t __attribute__((vector_size(16)));
  Lanes whole{};
  Lanes upper{};
  const uint8_t* at = bytes.data();
  size_t left = bytes.size();
  for (; left >= 4 * sizeof(Lanes); left -= 4 * sizeof(Lanes), at += 4 * sizeof(Lanes)) {
    auto a = load<Lanes>(at), b = load<Lanes>(at + 16), c = load<Lanes>(at + 32), d = load<Lanes>(at + 48);
    whole += a + b + (c + d);
    upper += (a >> 32) + (b >> 32) + ((c >> 32) + (d >> 32));
  }
  for (; left >= sizeof(Lanes); left -= sizeof(Lanes), at += sizeof(Lanes)) {
    whole += load<Lanes>(at);
    upper += load<Lanes>(at) >> 32;
  }
  Lanes sum = whole - (upper << 32) + upper;
  return sum[0] + sum[1] + sum_words({at, left});
}

uint64_t pseudo_header_sum(const Ipv6& source, const Ipv6& destination, uint8_t protocol, size_t size) {
  uint64_t sum = Be16::of(size).raw + Be16::of(protocol).raw;
  for (uint64_t word : {source.raw[0], source.raw[1], destination.raw[0], destination.raw[1]})
    sum += (word >> 32) + static_cast<uint32_t>(word);
  return sum;
}

size_t checksum_place(uint8_t protocol) {
  return protocol == ip::kTcp ? tcp::kChecksum : protocol == ip::kUdp ? udp::kChecksum : icmp::kChecksum;
}

// The first option of that kind and size; null if there is none.
uint8_t* find_tcp_option(uint8_t* header, uint8_t kind, uint8_t size) {
  const size_t end = tcp::header_size(header);
  for (size_t at = tcp::kSize; at + size <= end && header[at] != tcp::kEndOfOptions;) {
    if (header[at] == kind && header[at + 1] == size) return header + at;
    if (header[at] != tcp::kNoOperation && header[at + 1] < 2) break;
    at += header[at] == tcp::kNoOperation ? 1 : header[at + 1];
  }
  return nullptr;
}

// These would be taken for extension headers, or for the other version's ICMP.
bool has_no_disguise(uint8_t protocol, bool ipv4) {
  if (!ipv4) return protocol == ip::kIcmp;
  return protocol == ip6::kHopByHop || protocol == ip6::kRouting || protocol == ip6::kFragment ||
         protocol == ip6::kIcmp || protocol == ip6::kDestinationOptions;
}

template <class Key>
Drop parse_with_queries(Bytes packet, BasicFlow<Key>& flow) {
  Drop drop = parse_flow(packet, flow);
  if (flow.key.protocol() != Key::kIcmp) [[likely]]
    return drop;
  return firewall::key_query(packet, flow, drop);
}

// Takes over from read_clear() for all but sound TCP and UDP.
Drop read_uncommon(Clear& clear, Drop drop) {
  if (clear.is_icmp()) {
    if (clear.bytes.size() < clear.flow.transport + icmp::kSize) return Drop::kTruncated;
    uint8_t type = clear.transport()[0];
    if (drop != Drop::kNone && !(clear.ipv4() ? icmp::is_error(type) : icmp6::is_error(type))) return drop;
  } else if (drop != Drop::kNone) {
    return drop;
  }
  if (has_no_disguise(clear.protocol, clear.ipv4())) return Drop::kUnsupported;
  clear.carried = std::min(clear.flow.transport + (clear.is_icmp() ? icmp::kSize : 0), kMostCarried);
  return Drop::kNone;
}

uint8_t disguised_protocol(uint8_t protocol) { return protocol == ip::kIcmp ? ip6::kIcmp : protocol; }
// One of a ping's ports is its identifier, and the other is zero.
Be16 identifier_in(const FlowKey6& names) {
  return {static_cast<uint16_t>(names.source_port().raw | names.destination_port().raw)};
}

// Its type, code and identifier. Only a ping shows one: any other query's is bound by the names.
void disguise_message(const uint8_t* from, bool ipv4, const FlowKey6& names, uint8_t* to) {
  to[0] = ipv4 ? outer_type(from[0]) : from[0];
  to[1] = ipv4 ? outer_code(from[0], from[1]) : from[1];
  if (to[0] == icmp6::kEcho || to[0] == icmp6::kEchoReply)
    store(to + icmp::kIdentifier, identifier_in(names));
}

// The quote names the flow as the provider knows it, so that conntrack and a NAT find it.
void disguise_quote(const Clear& error, const FlowKey6& quoted, uint8_t* message) {
  const uint8_t protocol = error.flow.key.protocol();
  const uint8_t* from = firewall::quoted_transport(error.bytes.subspan(error.flow.transport + icmp::kSize));
  uint8_t* to = message + kQuotedTransport;
  ip6::write_header(message + icmp::kSize, ip6::kSize + tcp::kSize, disguised_protocol(protocol),
                    quoted.source(), quoted.destination());
  if (protocol == ip::kTcp || protocol == ip::kUdp) store(to, quoted.ports());
  if (protocol == ip::kTcp) store(to + tcp::kSequence, load<uint32_t>(from + tcp::kSequence));
  if (protocol == ip::kUdp) store(to + udp::kLength, Be16::of(tcp::kSize));
  if (protocol == error.protocol) disguise_message(from, error.ipv4(), quoted, to);
}

void disguise_icmp(const Clear& clear, const FlowKey6& names, OuterTransport& outer) {
  outer.bytes = {};
  disguise_message(clear.transport(), clear.ipv4(), names, outer.bytes.data());
  outer.size = icmp6::is_error(outer.bytes[0]) ? OuterTransport::kErrorSize : icmp::kSize;
  if (clear.flow.kind == Flow::kIcmpError) disguise_quote(clear, names.reversed(), outer.bytes.data());
}

uint64_t ports_in(const uint8_t* transport, uint8_t protocol) {
  if (protocol == ip::kTcp || protocol == ip::kUdp) return load<uint32_t>(transport);
  bool echo = protocol == ip6::kIcmp && (transport[0] == icmp6::kEcho || transport[0] == icmp6::kEchoReply);
  return echo ? echo_ports(transport, transport[0] == icmp6::kEcho) : 0;
}

// Where a datagram's fragment offset is, and how many bytes every fragment repeats. Zeros if it has none.
std::pair<size_t, size_t> fragment_place(Bytes datagram) {
  if (!is_ipv6(datagram)) return {ip::kFragment, ip::header_size(datagram.data())};
  ip6::Layers layers;
  ip6::walk(datagram, layers);
  if (layers.fragment == 0) return {0, 0};
  return {layers.fragment + ip6::kFragmentField, layers.fragment + ip6::kFragmentSize};
}

}  // namespace

Endpoint Clear::sender() const {
  Ipv6 address = ipv4() ? widened(load<Ipv4>(&bytes[ip::kSource])) : load<Ipv6>(&bytes[ip6::kSource]);
  return {address, {}, protocol, ipv4()};
}

Drop read_clear(std::span<uint8_t> packet, Clear& clear) {
  if (Drop drop = check_ip_lengths(packet); drop != Drop::kNone) [[unlikely]]
    return drop;
  clear.bytes = packet.first(ip_length(packet.data()));
  Flow6& flow = clear.flow;
  Drop drop = Drop::kNone;
  if (is_ipv6(packet)) {
    flow.tcp_flags = 0;
    drop = parse_with_queries(clear.bytes, flow);
    clear.protocol = flow.kind == Flow::kIcmpError ? ip6::kIcmp : flow.key.protocol();
  } else {
    Flow narrow;
    drop = parse_with_queries(clear.bytes, narrow);
    flow = {{}, widened(narrow.key), narrow.kind, narrow.tcp_flags, narrow.has_payload, narrow.transport};
    clear.protocol = packet[ip::kProtocol];
  }
  if (drop != Drop::kNone || flow.kind > Flow::kUdp) [[unlikely]]
    return read_uncommon(clear, drop);
  size_t headers =
      flow.transport + (flow.kind == Flow::kTcp ? tcp::header_size(clear.transport()) : udp::kSize);
  clear.carried = std::min(headers, kMostCarried);
  // Headers that spilt into a segment's payload would falsify its length.
  return headers > kMostCarried && flow.kind == Flow::kTcp ? Drop::kUnsupported : Drop::kNone;
}

bool checksums_hold(const Clear& clear) {
  const Flow6& flow = clear.flow;
  if (clear.ipv4() && fold(sum_quickly(clear.bytes.first(flow.transport))) != 0xffff) return false;
  Bytes message = clear.bytes.subspan(flow.transport);
  if (flow.kind == Flow::kUdp) {
    if (load<uint16_t>(&message[udp::kChecksum]) == 0) return true;
    message = message.first(load<Be16>(&message[udp::kLength]).value());
  } else if (flow.kind != Flow::kTcp) {
    if (!clear.is_icmp()) return true;
    return (clear.ipv4() ? checksum(message)
                         : ip6::transport_checksum(clear.bytes.data(), ip6::kIcmp, message)) == 0;
  }
  uint64_t pseudo =
      pseudo_header_sum(flow.key.source(), flow.key.destination(), clear.protocol, message.size());
  return fold(pseudo + sum_quickly(message)) == 0xffff;
}

void clamp_mss(const Clear& clear, size_t mtu) {
  uint8_t* header = clear.transport();
  uint8_t* option = find_tcp_option(header, kMssOption, 4);
  const Be16 most = Be16::of(mtu - (clear.ipv4() ? ip::kSize : ip6::kSize) - tcp::kSize);
  if (option == nullptr || load<Be16>(option + 2).value() <= most.value()) return;
  int shift = (option - header) % 2 * 8;
  adjust_checksum(header + tcp::kChecksum,
                  difference(load<uint16_t>(option + 2) << shift, most.raw << shift));
  store(option + 2, most);
}

void disguise(const Clear& clear, const FlowKey6& names, OuterTransport& outer) {
  const uint8_t* from = clear.transport();
  uint8_t* to = outer.bytes.data();
  outer.protocol = disguised_protocol(clear.protocol);
  if (clear.flow.kind == Flow::kTcp) {
    store(to, names.ports());
    store(to + tcp::kSequence, load<uint64_t>(from + tcp::kSequence));
    store(to + tcp::kOffset, load<uint32_t>(from + tcp::kOffset));
    store<uint32_t>(to + tcp::kChecksum, 0);
    outer.size = tcp::kSize;
    // Conntrack needs the scale to follow the window. Timestamps would link a host's connections.
    if ((clear.flow.tcp_flags & tcp::kSyn) != 0) [[unlikely]] {
      if (const uint8_t* scale = find_tcp_option(clear.transport(), kScaleOption, 3)) {
        store(to + tcp::kSize, std::array<uint8_t, 4>{tcp::kNoOperation, kScaleOption, 3, scale[2]});
        outer.size += 4;
      }
    }
    to[tcp::kOffset] = outer.size / 4 << 4;
  } else if (clear.flow.kind == Flow::kUdp) {
    store(to, names.ports() | uint64_t{Be16::of(udp::kSize + clear.bytes.size() - clear.carried).raw} << 32);
    outer.size = udp::kSize;
  } else if (clear.is_icmp()) {
    disguise_icmp(clear, names, outer);
  } else {
    outer.size = 0;
  }
}

FlowKey6 names_in(const uint8_t* header, const OuterTransport& outer, const Clear& clear) {
  auto read = [](const uint8_t* fixed, const uint8_t* transport, uint8_t protocol) {
    return FlowKey6{load<std::array<Ipv6, 2>>(fixed + ip6::kSource), ports_in(transport, protocol)};
  };
  if (clear.flow.kind != Flow::kIcmpError) [[likely]]
    return read(header, outer.bytes.data(), outer.protocol);
  const uint8_t* quote = &outer.bytes[icmp::kSize];
  return read(quote, quote + ip6::kSize, quote[ip6::kNextHeader]).reversed();
}

bool disguises(const OuterTransport& outer, const Clear& clear, const FlowKey6& names) {
  OuterTransport due;
  disguise(clear, names, due);
  if (outer.protocol != due.protocol || outer.size != due.size) return false;
  auto same = [&]<class Word>(Word, size_t at) {
    return load<Word>(&outer.bytes[at]) == load<Word>(&due.bytes[at]);
  };
  if (clear.flow.kind == Flow::kTcp) {
    return same(uint64_t{}, tcp::kSequence) && same(uint32_t{}, tcp::kOffset) && same(uint16_t{}, kUrgent) &&
           (due.size == tcp::kSize || same(uint32_t{}, tcp::kSize));
  }
  if (clear.flow.kind == Flow::kUdp) return same(uint16_t{}, udp::kLength);
  if (due.size == 0) return true;
  // A NAT may adjust a quoted packet's checksum, as it does the message's own.
  auto adopt = [&](size_t at) { store(&due.bytes[at], load<uint16_t>(&outer.bytes[at])); };
  adopt(icmp::kChecksum);
  if (clear.flow.kind == Flow::kIcmpError)
    adopt(kQuotedTransport + checksum_place(clear.flow.key.protocol()));
  return std::memcmp(outer.bytes.data(), due.bytes.data(), due.size) == 0;
}

std::span<uint8_t> seal_packet(const Clear& clear, const OuterTransport& outer, const Ipv6& source,
                               const Ipv6& destination, Revealed revealed, Sealer& sealer) {
  const size_t overhead = overhead_of(clear, outer);
  const size_t size = clear.bytes.size() + overhead;
  const size_t options = options_size(clear.carried);
  uint8_t* header = clear.bytes.data() - overhead;
  uint8_t* transport = header + ip6::kSize + options;

  ip6::write_header(header, size, ip6::kDestinationOptions, source, destination);
  if (revealed.ttl) header[ip6::kHopLimit] = clear.ttl();
  if (revealed.dscp) store_be32(header, 6U << 28 | clear.dscp() << 22);
  store(header + ip6::kSize,
        std::array<uint8_t, 4>{outer.protocol, static_cast<uint8_t>(options / 8 - 1), kSealOption,
                               static_cast<uint8_t>(Sealer::kSize + clear.carried)});
  sealer.seal(clear.bytes, header + kSealAt);
  std::memmove(header + kCarriedAt, clear.bytes.data(), clear.carried);
  // IP and TCP headers come in fours, so four bytes are missing or none.
  if (clear.carried % 8 == 0) store(transport - 4, std::array<uint8_t, 4>{kPadN, 2});
  if (outer.size == 0) return {header, size};

  if (outer.size == tcp::kSize) {
    std::memcpy(transport, outer.bytes.data(), tcp::kSize);
  } else {
    std::memcpy(transport, outer.bytes.data(), outer.size);
  }
  Bytes message(transport, header + size);
  uint16_t sum =
      ~fold(pseudo_header_sum(source, destination, outer.protocol, message.size()) + sum_quickly(message));
  store<uint16_t>(transport + checksum_place(outer.protocol),
                  sum == 0 && outer.protocol == ip::kUdp ? 0xffff : sum);
  return {header, size};
}

Drop read_sealed(std::span<uint8_t> packet, Sealed& sealed) {
  if (!is_ipv6(packet)) return Drop::kNotSealed;
  if (Drop drop = ip6::check_lengths(packet); drop != Drop::kNone) return drop;
  sealed.bytes = packet = packet.first(ip6::length(packet.data()));
  const uint8_t* options = packet.data() + ip6::kSize;
  // Linux cuts a packet up after the option, and repeats that in every fragment.
  if (packet.size() < kCarriedAt || packet[ip6::kNextHeader] != ip6::kDestinationOptions ||
      options[0] == ip6::kFragment || options[2] != kSealOption || options[3] < Sealer::kSize + ip::kSize) {
    return Drop::kNotSealed;
  }
  sealed.carried = options[3] - Sealer::kSize;
  const size_t at = ip6::kSize + options_size(sealed.carried);
  if (at > packet.size() || sealed.carried % 4 != 0 || options[1] != (at - ip6::kSize) / 8 - 1)
    return Drop::kAltered;
  if (sealed.carried % 8 == 0 && load_be32(&packet[at - 4]) != (kPadN << 24 | 2 << 16)) return Drop::kAltered;

  Bytes rest = packet.subspan(at);
  OuterTransport& outer = sealed.transport;
  outer.protocol = options[0];
  if (outer.protocol == ip::kTcp) {
    outer.size =
        rest.size() < tcp::kSize || rest[tcp::kOffset] >> 4 == tcp::kSize / 4 ? tcp::kSize : tcp::kSize + 4;
  } else if (outer.protocol == ip6::kIcmp) {
    outer.size = !rest.empty() && icmp6::is_error(rest[0]) ? OuterTransport::kErrorSize : icmp::kSize;
  } else {
    outer.size = outer.protocol == ip::kUdp ? udp::kSize : 0;
  }
  if (outer.size > rest.size()) return Drop::kAltered;
  if (outer.size == tcp::kSize) {
    std::memcpy(outer.bytes.data(), rest.data(), tcp::kSize);
  } else {
    outer.bytes = {};
    std::memcpy(outer.bytes.data(), rest.data(), outer.size);
  }
  return Drop::kNone;
}

std::span<uint8_t> open_packet(const Sealed& sealed, Gcm& gcm) {
  size_t payload = ip6::kSize + options_size(sealed.carried) + sealed.transport.size;
  std::span<uint8_t> text = sealed.bytes.subspan(payload - sealed.carried);
  std::memmove(text.data(), &sealed.bytes[kCarriedAt], sealed.carried);
  bool genuine = gcm.open(nonce_of(sealed.counter()), text, &sealed.bytes[kSealAt + Sealer::kTag]);
  return genuine ? text : std::span<uint8_t>();
}

void note_fragment_size(std::span<uint8_t> datagram, size_t largest) {
  auto [field, repeated] = fragment_place(datagram);
  size_t units = std::clamp<size_t>((std::max(largest, repeated) - repeated + 7) / 8, 1, ip::kOffsetMask);
  store(&datagram[field], Be16::of(is_ipv6(datagram) ? units * 8 : units));
}

size_t take_fragment_size(std::span<uint8_t> datagram) {
  if (check_ip_lengths(datagram) != Drop::kNone) return 0;
  auto [field, repeated] = fragment_place(datagram);
  size_t note = field == 0 ? 0 : load<Be16>(&datagram[field]).value();
  size_t data = is_ipv6(datagram) ? note & ip6::kOffsetMask : (note & ip::kOffsetMask) * 8;
  if (data == 0) return 0;
  store(&datagram[field], Be16{});
  return repeated + data;
}

}  // namespace flowkeel::privacy
