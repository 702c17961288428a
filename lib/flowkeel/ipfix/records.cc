#include <flowkeel/ipfix/records.hh>

namespace flowkeel::ipfix {
namespace {

// An information element's number in IANA's registry, and the bytes that it takes here.
struct Field {
  uint16_t id;
  uint16_t size;
};

constexpr Field kOctetDeltaCount{1, 8}, kPacketDeltaCount{2, 8}, kProtocol{4, 1}, kTcpControlBits{6, 2},
    kSourcePort{7, 2}, kSource4{8, 4}, kIngressInterface{10, 4}, kDestinationPort{11, 2},
    kDestination4{12, 4}, kEgressInterface{14, 4}, kSource6{27, 16}, kDestination6{28, 16},
    kFlowEndReason{136, 1}, kFlowStartMs{152, 8}, kFlowEndMs{153, 8}, kPostNatSource4{225, 4},
    kPostNatDestination4{226, 4}, kPostNatSourcePort{227, 2}, kPostNatDestinationPort{228, 2},
    kNatEvent{230, 1}, kObservationTimeMs{323, 8}, kNatQuotaExceededEvent{466, 4}, kMaxSessionEntries{471, 4},
    kMaxBibEntries{472, 4}, kMaxEntriesPerUser{473, 4};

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
  Builder& add(Field field, Ipv4 address) { return put(field, &address); }
  Builder& add(Field field, const Ipv6& address) { return put(field, &address); }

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
  constexpr bool kSix = std::is_same_v<Key, FlowKey6>;
  out.begin(kSix ? Template::kFlow6 : Template::kFlow4);
  out.add(kSix ? kSource6 : kSource4, key.source())
      .add(kSix ? kDestination6 : kDestination4, key.destination());
  out.add(kSourcePort, key.source_port()).add(kDestinationPort, key.destination_port());
  out.add(kProtocol, key.protocol()).add(kTcpControlBits, delta.tcp_flags);
  out.add(kPacketDeltaCount, delta.packets).add(kOctetDeltaCount, delta.bytes);
  out.add(kFlowStartMs, delta.start).add(kFlowEndMs, delta.end);
  out.add(kFlowEndReason, static_cast<uint8_t>(delta.reason));
  out.add(kIngressInterface, 1 + index(delta.direction)).add(kEgressInterface, 2 - index(delta.direction));
  return out.record;
}

Record build_mapping(Builder out, uint64_t time, bool created, bool session, const FlowKey& inside,
                     Ipv4 address, Be16 port) {
  out.begin(session ? Template::kNatSession : Template::kNatBinding).add(kObservationTimeMs, time);
  out.add(kNatEvent, (session ? kSessionCreate : kBibCreate) + (created ? 0 : 1));
  out.add(kSource4, inside.source()).add(kPostNatSource4, address).add(kProtocol, inside.protocol());
  out.add(kSourcePort, inside.source_port()).add(kPostNatSourcePort, port);
  if (!session) return out.record;
  out.add(kDestination4, inside.destination()).add(kPostNatDestination4, inside.destination());
  out.add(kDestinationPort, inside.destination_port())
      .add(kPostNatDestinationPort, inside.destination_port());
  return out.record;
}

Record build_exhaustion(Builder out, uint64_t time, Ipv4 address, uint8_t protocol) {
  out.begin(Template::kNatPortsExhausted).add(kObservationTimeMs, time).add(kNatEvent, kPortsExhausted);
  return out.add(kPostNatSource4, address).add(kProtocol, protocol).record;
}

Record build_full(Builder out, uint64_t time, bool sessions, uint32_t capacity) {
  out.begin(sessions ? Template::kNatSessionsFull : Template::kNatBindingsFull).add(kObservationTimeMs, time);
  out.add(kNatEvent, kQuotaExceeded).add(kNatQuotaExceededEvent, sessions ? kSessionQuota : kBibQuota);
  return out.add(sessions ? kMaxSessionEntries : kMaxBibEntries, capacity).record;
}

Record build_host_limit(Builder out, uint64_t time, Ipv4 host, uint32_t limit) {
  out.begin(Template::kNatHostLimit).add(kObservationTimeMs, time).add(kNatEvent, kQuotaExceeded);
  return out.add(kNatQuotaExceededEvent, kUserQuota)
      .add(kMaxEntriesPerUser, limit)
      .add(kSource4, host)
      .record;
}

Record build_blank(const Builder& out, Template kind) {
  switch (kind) {
    case Template::kFlow4:
      return build_flow(out, FlowKey{}, {});
    case Template::kFlow6:
      return build_flow(out, FlowKey6{}, {});
    case Template::kNatBinding:
    case Template::kNatSession:
      return build_mapping(out, 0, true, kind == Template::kNatSession, {}, {}, {});
    case Template::kNatPortsExhausted:
      return build_exhaustion(out, 0, {}, 0);
    case Template::kNatBindingsFull:
    case Template::kNatSessionsFull:
      return build_full(out, 0, kind == Template::kNatSessionsFull, 0);
    case Template::kNatHostLimit:
      break;
  }
  return build_host_limit(out, 0, {}, 0);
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

Record nat_mapping(uint64_t time, bool created, bool session, const FlowKey& inside, Ipv4 address,
                   Be16 port) {
  return build_mapping(Builder(), time, created, session, inside, address, port);
}

Record nat_ports_exhausted(uint64_t time, Ipv4 address, uint8_t protocol) {
  return build_exhaustion(Builder(), time, address, protocol);
}

Record nat_table_full(uint64_t time, bool sessions, uint32_t capacity) {
  return build_full(Builder(), time, sessions, capacity);
}

Record nat_host_limit(uint64_t time, Ipv4 host, uint32_t limit) {
  return build_host_limit(Builder(), time, host, limit);
}

}  // namespace flowkeel::ipfix
