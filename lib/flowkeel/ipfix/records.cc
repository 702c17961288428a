#include <flowkeel/ipfix/records.hh>

namespace flowkeel::ipfix {
namespace {

// An information element's number in IANA's registry, and the bytes that it takes here.
struct Field {
  uint16_t id;
  uint16_t size;
};

constexpr Field kOctetDeltaCount{1, 8}, kPacketDeltaCount{2, 8}, kProtocol{4, 1}, kTcpControlBits{6, 2},
    kSourcePort{7, 2}, kIngressInterface{10, 4}, kDestinationPort{11, 2}, kEgressInterface{14, 4},
    kFlowEndReason{136, 1}, kFlowStartMs{152, 8}, kFlowEndMs{153, 8}, kPostNatSourcePort{227, 2},
    kPostNatDestinationPort{228, 2}, kNatEvent{230, 1}, kObservationTimeMs{323, 8},
    kNatQuotaExceededEvent{466, 4}, kMaxSessionEntries{471, 4}, kMaxBibEntries{472, 4},
    kMaxEntriesPerUser{473, 4};

// The numbers of the two elements that hold an address.
struct AddressField {
  uint16_t four;
  uint16_t six;
};

constexpr AddressField kSource{8, 27}, kDestination{12, 28}, kPostNatSource{225, 281},
    kPostNatDestination{226, 282};

template <class Address>
Template for_version(Template four, Template six) {
  return std::is_same_v<Address, Ipv6> ? six : four;
}

// natEvent. Each deletion follows its creation.
constexpr uint8_t kSessionCreate = 4, kBibCreate = 8, kPortsExhausted = 12, kQuotaExceeded = 13;
// natQuotaExceededEvent.
constexpr uint32_t kSessionQuota = 1, kBibQuota = 2, kUserQuota = 3;

// Makes a record, or its template: both come from the same code, so they cannot disagree.
class Builder {
 public:
  explicit Builder(std::vector<Field>* fields = nullptr) : fields_(fields) {}

  Builder& begin(Template kind) {
    record.kind = kind;
    return *this;
  }
  Builder& add(Field field, uint64_t number) {
    uint64_t big = __builtin_bswap64(number);
    return put(field, reinterpret_cast<const uint8_t*>(&big) + sizeof big - field.size);
  }
  Builder& add(Field field, Be16 port) { return put(field, &port); }
  Builder& add(AddressField field, Ipv4 address) { return put({field.four, 4}, &address); }
  Builder& add(AddressField field, const Ipv6& address) { return put({field.six, 16}, &address); }

  Record record;

 private:
  Builder& put(Field field, const void* bytes) {
    if (fields_ != nullptr) fields_->push_back(field);
    std::memcpy(&record.data[record.size], bytes, field.size);
    record.size += field.size;
    return *this;
  }

  std::vector<Field>* fields_;
};

template <class Key>
Record build_flow(Builder out, const Key& key, const Delta& delta) {
  out.begin(for_version<typename Key::Address>(Template::kFlow4, Template::kFlow6));
  out.add(kSource, key.source()).add(kDestination, key.destination());
  out.add(kSourcePort, key.source_port()).add(kDestinationPort, key.destination_port());
  out.add(kProtocol, key.protocol()).add(kTcpControlBits, delta.tcp_flags);
  out.add(kPacketDeltaCount, delta.packets).add(kOctetDeltaCount, delta.bytes);
  out.add(kFlowStartMs, delta.start).add(kFlowEndMs, delta.end);
  out.add(kFlowEndReason, static_cast<uint8_t>(delta.reason));
  out.add(kIngressInterface, 1 + index(delta.direction)).add(kEgressInterface, 2 - index(delta.direction));
  return out.record;
}

template <class Key, class Address = typename Key::Address>
Record build_mapping(Builder out, uint64_t time, bool created, bool session, const Key& inside,
                     const typename Key::Address& address, Be16 port) {
  out.begin(session ? for_version<Address>(Template::kNatSession, Template::kNatSession6)
                    : for_version<Address>(Template::kNatBinding, Template::kNatBinding6))
      .add(kObservationTimeMs, time);
  out.add(kNatEvent, (session ? kSessionCreate : kBibCreate) + (created ? 0 : 1));
  out.add(kSource, inside.source()).add(kPostNatSource, address).add(kProtocol, inside.protocol());
  out.add(kSourcePort, inside.source_port()).add(kPostNatSourcePort, port);
  if (!session) return out.record;
  out.add(kDestination, inside.destination()).add(kPostNatDestination, inside.destination());
  out.add(kDestinationPort, inside.destination_port())
      .add(kPostNatDestinationPort, inside.destination_port());
  return out.record;
}

template <class Address>
Record build_exhaustion(Builder out, uint64_t time, const Address& address, uint8_t protocol) {
  out.begin(for_version<Address>(Template::kNatPortsExhausted, Template::kNatPortsExhausted6))
      .add(kObservationTimeMs, time)
      .add(kNatEvent, kPortsExhausted);
  return out.add(kPostNatSource, address).add(kProtocol, protocol).record;
}

Record build_full(Builder out, uint64_t time, bool sessions, uint32_t capacity) {
  out.begin(sessions ? Template::kNatSessionsFull : Template::kNatBindingsFull).add(kObservationTimeMs, time);
  out.add(kNatEvent, kQuotaExceeded).add(kNatQuotaExceededEvent, sessions ? kSessionQuota : kBibQuota);
  return out.add(sessions ? kMaxSessionEntries : kMaxBibEntries, capacity).record;
}

template <class Address>
Record build_host_limit(Builder out, uint64_t time, const Address& host, uint32_t limit) {
  out.begin(for_version<Address>(Template::kNatHostLimit, Template::kNatHostLimit6))
      .add(kObservationTimeMs, time)
      .add(kNatEvent, kQuotaExceeded);
  return out.add(kNatQuotaExceededEvent, kUserQuota).add(kMaxEntriesPerUser, limit).add(kSource, host).record;
}

Record build_blank(const Builder& out, Template kind) {
  switch (kind) {
    case Template::kFlow4:
      return build_flow(out, FlowKey{}, {});
    case Template::kFlow6:
      return build_flow(out, FlowKey6{}, {});
    case Template::kNatBinding:
    case Template::kNatSession:
      return build_mapping(out, 0, true, kind == Template::kNatSession, FlowKey{}, {}, {});
    case Template::kNatBinding6:
    case Template::kNatSession6:
      return build_mapping(out, 0, true, kind == Template::kNatSession6, FlowKey6{}, {}, {});
    case Template::kNatPortsExhausted6:
      return build_exhaustion(out, 0, Ipv6{}, 0);
    case Template::kNatHostLimit6:
      return build_host_limit(out, 0, Ipv6{}, 0);
    case Template::kNatPortsExhausted:
      return build_exhaustion(out, 0, Ipv4{}, 0);
    case Template::kNatBindingsFull:
    case Template::kNatSessionsFull:
      return build_full(out, 0, kind == Template::kNatSessionsFull, 0);
    case Template::kNatHostLimit:
      break;
  }
  return build_host_limit(out, 0, Ipv4{}, 0);
}

}  // namespace

void write_template(Template kind, std::vector<uint8_t>& out) {
  std::vector<Field> fields;
  build_blank(Builder(&fields), kind);
  fields.insert(fields.begin(), {static_cast<uint16_t>(kind), static_cast<uint16_t>(fields.size())});
  for (Field field : fields) {
    for (uint16_t number : {field.id, field.size}) {
      out.push_back(number >> 8);
      out.push_back(number);
    }
  }
}

Record flow_record(const FlowKey& key, const Delta& delta) { return build_flow(Builder(), key, delta); }
Record flow_record(const FlowKey6& key, const Delta& delta) { return build_flow(Builder(), key, delta); }

template <class Key>
Record nat_mapping(uint64_t time, bool created, bool session, const Key& inside,
                   const typename Key::Address& address, Be16 port) {
  return build_mapping(Builder(), time, created, session, inside, address, port);
}

template <class Address>
Record nat_ports_exhausted(uint64_t time, const Address& address, uint8_t protocol) {
  return build_exhaustion(Builder(), time, address, protocol);
}

Record nat_table_full(uint64_t time, bool sessions, uint32_t capacity) {
  return build_full(Builder(), time, sessions, capacity);
}

template <class Address>
Record nat_host_limit(uint64_t time, const Address& host, uint32_t limit) {
  return build_host_limit(Builder(), time, host, limit);
}

template Record nat_mapping(uint64_t, bool, bool, const FlowKey&, const Ipv4&, Be16);
template Record nat_mapping(uint64_t, bool, bool, const FlowKey6&, const Ipv6&, Be16);
template Record nat_ports_exhausted(uint64_t, const Ipv4&, uint8_t);
template Record nat_ports_exhausted(uint64_t, const Ipv6&, uint8_t);
template Record nat_host_limit(uint64_t, const Ipv4&, uint32_t);
template Record nat_host_limit(uint64_t, const Ipv6&, uint32_t);

}  // namespace flowkeel::ipfix
