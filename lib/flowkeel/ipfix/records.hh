// The records that are exported, and their templates (RFC 7011, RFC 7012 and RFC 8158).
#pragma once

#include <flowkeel/net/flow6.hh>

#include <vector>

namespace flowkeel::ipfix {

// A template's identifier is also that of its records' sets.
enum class Template : uint16_t {
  kFlow4 = 256,
  kFlow6,
  kNatBinding,
  kNatSession,
  kNatPortsExhausted,
  kNatBindingsFull,
  kNatSessionsFull,
  kNatHostLimit,
  kNatBinding6,
  kNatSession6,
  kNatPortsExhausted6,
  kNatHostLimit6,
};

inline constexpr Template kFlowTemplates[] = {Template::kFlow4, Template::kFlow6};
inline constexpr Template kNatTemplates[] = {Template::kNatBinding,         Template::kNatSession,
                                             Template::kNatPortsExhausted,  Template::kNatBindingsFull,
                                             Template::kNatSessionsFull,    Template::kNatHostLimit,
                                             Template::kNatBinding6,        Template::kNatSession6,
                                             Template::kNatPortsExhausted6, Template::kNatHostLimit6};

// A data record, as it lies in a message.
struct Record {
  Template kind{};
  uint8_t size = 0;
  std::array<uint8_t, 89> data{};

  Bytes bytes() const { return {data.data(), size}; }
};

// Appends a template record.
void write_template(Template kind, std::vector<uint8_t>& out);

// flowEndReason.
enum class EndReason : uint8_t { kIdle = 1, kActive, kEnded, kForced };

// What one direction of a flow carried since its last record. Times are milliseconds since 1970.
struct Delta {
  Direction direction;
  uint32_t packets;
  uint32_t bytes;
  uint8_t tcp_flags;
  uint64_t start;
  uint64_t end;
  EndReason reason;
};

// `key` is that of the packets that were counted.
Record flow_record(const FlowKey& key, const Delta& delta);
Record flow_record(const FlowKey6& key, const Delta& delta);

// `inside` is the key of an outbound packet before translation. A binding serves any peer, and a session one.
template <class Key>
Record nat_mapping(uint64_t time, bool created, bool session, const Key& inside,
                   const typename Key::Address& address, Be16 port);
template <class Address>
Record nat_ports_exhausted(uint64_t time, const Address& address, uint8_t protocol);
Record nat_table_full(uint64_t time, bool sessions, uint32_t capacity);
template <class Address>
Record nat_host_limit(uint64_t time, const Address& host, uint32_t limit);

}  // namespace flowkeel::ipfix
