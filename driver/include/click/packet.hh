// A packet: a two-cache-line descriptor that points into a pooled buffer or a DPDK mbuf.
//
// Descriptors are kept apart from buffers. They are reused last in, first out, so they stay in the L1 cache
// even while a device cycles through thousands of buffers.
#pragma once
#include <click/glue.hh>
#include <click/ipaddress.hh>
#include <click/timestamp.hh>

struct click_ether;
struct click_ip;
struct click_icmp;
struct click_tcp;
struct click_udp;
struct rte_mbuf;
class WritablePacket;
namespace flowkeel::driver {
class PacketStore;
}

class alignas(CLICK_CACHE_LINE_SIZE) Packet {
 public:
  enum { default_headroom = 128, anno_size = 48, dst_ip_anno_offset = 0, dst_ip_anno_size = 4 };
  enum PacketType { HOST, BROADCAST, MULTICAST, OTHERHOST, OUTGOING, LOOPBACK, FASTROUTE };

  Packet(const Packet&) = delete;
  Packet& operator=(const Packet&) = delete;

  /// Null if memory is short or the buffer would pass 16 MiB. Null `data` leaves the bytes unset.
  static WritablePacket* make(uint32_t headroom, const void* data, uint32_t length, uint32_t tailroom);
  static WritablePacket* make(const void* data, uint32_t length) {
    return make(default_headroom, data, length, 0);
  }
  static WritablePacket* make(uint32_t length) { return make(default_headroom, nullptr, length, 0); }
  void kill();

  /// A clone shares the bytes and has its own annotations.
  Packet* clone();
  bool shared() const { return _cloned && other_holders(); }
  /// Like push() and put(), this may move the bytes; use only the result. On failure it frees the packet.
  [[nodiscard]] WritablePacket* uniqueify() { return unlikely(shared()) ? move_bytes(0, 0) : writable(); }

  const unsigned char* data() const { return _data; }
  const unsigned char* end_data() const { return _data + _length; }
  uint32_t length() const { return _length; }
  uint32_t headroom() const { return static_cast<uint32_t>(_data - _buffer); }
  uint32_t tailroom() const { return _buffer_length - headroom() - _length; }
  const unsigned char* buffer() const { return _buffer; }
  const unsigned char* end_buffer() const { return _buffer + _buffer_length; }
  uint32_t buffer_length() const { return _buffer_length; }

  /// push() and pull() add and remove bytes at the front; put() and take() at the back.
  [[nodiscard]] WritablePacket* push(uint32_t count) {
    if (unlikely(headroom() < count || shared()) && !move_bytes(count, 0)) return nullptr;
    _data -= count;
    _length += count;
    return writable();
  }
  [[nodiscard]] WritablePacket* put(uint32_t count) {
    if (unlikely(tailroom() < count || shared()) && !move_bytes(0, count)) return nullptr;
    _length += count;
    return writable();
  }
  void pull(uint32_t count) {
    if (unlikely(count > _length)) count = _length;
    _data += count;
    _length -= count;
  }
  void take(uint32_t count) { _length -= count > _length ? _length : count; }
  /// These copy only for want of room, so the result may still be shared.
  [[nodiscard]] Packet* nonunique_push(uint32_t count) {
    if (unlikely(headroom() < count) && !move_bytes(count, 0)) return nullptr;
    _data -= count;
    _length += count;
    return this;
  }
  [[nodiscard]] Packet* nonunique_put(uint32_t count) {
    if (unlikely(tailroom() < count) && !move_bytes(0, count)) return nullptr;
    _length += count;
    return this;
  }
  [[nodiscard]] inline WritablePacket* push_mac_header(uint32_t count);

  bool has_mac_header() const { return _mac != 0; }
  const unsigned char* mac_header() const { return _mac ? _buffer + _mac - 1 : nullptr; }
  int mac_header_offset() const { return static_cast<int>(mac_header() - _data); }
  uint32_t mac_header_length() const { return static_cast<uint32_t>(_network - mac_header()); }
  void set_mac_header(const unsigned char* header) { _mac = header ? header - _buffer + 1 : 0; }
  void set_mac_header(const unsigned char* header, uint32_t length) {
    set_mac_header(header);
    _network = header + length;
  }
  void clear_mac_header() { _mac = 0; }

  bool has_network_header() const { return _network != nullptr; }
  const unsigned char* network_header() const { return _network; }
  int network_header_offset() const { return static_cast<int>(_network - _data); }
  uint32_t network_header_length() const { return static_cast<uint32_t>(_transport - _network); }
  int network_length() const { return static_cast<int>(end_data() - _network); }
  void set_network_header(const unsigned char* header, uint32_t length) {
    _network = header;
    _transport = header + length;
  }
  void set_network_header_length(uint32_t length) { _transport = _network + length; }
  void clear_network_header() { _network = nullptr; }

  bool has_transport_header() const { return _transport != nullptr; }
  const unsigned char* transport_header() const { return _transport; }
  int transport_header_offset() const { return static_cast<int>(_transport - _data); }
  int transport_length() const { return static_cast<int>(end_data() - _transport); }
  void clear_transport_header() { _transport = nullptr; }

  const click_ether* ether_header() const { return reinterpret_cast<const click_ether*>(mac_header()); }
  void set_ether_header(const click_ether* header) {
    set_mac_header(reinterpret_cast<const unsigned char*>(header), 14);
  }
  const click_ip* ip_header() const { return reinterpret_cast<const click_ip*>(_network); }
  int ip_header_offset() const { return network_header_offset(); }
  uint32_t ip_header_length() const { return network_header_length(); }
  void set_ip_header(const click_ip* header, uint32_t length) {
    set_network_header(reinterpret_cast<const unsigned char*>(header), length);
  }
  const click_icmp* icmp_header() const { return reinterpret_cast<const click_icmp*>(_transport); }
  const click_tcp* tcp_header() const { return reinterpret_cast<const click_tcp*>(_transport); }
  const click_udp* udp_header() const { return reinterpret_cast<const click_udp*>(_transport); }

  Packet* next() const { return _next; }
  Packet*& next() { return _next; }
  void set_next(Packet* packet) { _next = packet; }
  /// In a batch's first packet, this is the batch's tail.
  Packet* prev() const { return _prev; }
  Packet*& prev() { return _prev; }
  void set_prev(Packet* packet) { _prev = packet; }

  const Timestamp& timestamp_anno() const { return _timestamp; }
  Timestamp& timestamp_anno() { return _timestamp; }
  void set_timestamp_anno(const Timestamp& time) { _timestamp = time; }
  PacketType packet_type_anno() const { return static_cast<PacketType>(_type); }
  void set_packet_type_anno(PacketType type) { _type = type; }
  IPAddress dst_ip_anno() const { return anno_u32(dst_ip_anno_offset); }
  void set_dst_ip_anno(IPAddress address) { set_anno_u32(dst_ip_anno_offset, address.addr()); }

  /// Offsets are in bytes.
  void* anno() { return _anno; }
  const void* anno() const { return _anno; }
  uint8_t* anno_u8() { return _anno; }
  const uint8_t* anno_u8() const { return _anno; }
  uint8_t anno_u8(int offset) const { return _anno[offset]; }
  uint16_t anno_u16(int offset) const { return load<uint16_t>(offset); }
  uint32_t anno_u32(int offset) const { return load<uint32_t>(offset); }
  int32_t anno_s32(int offset) const { return load<int32_t>(offset); }
  uint64_t anno_u64(int offset) const { return load<uint64_t>(offset); }
  void set_anno_u8(int offset, uint8_t value) { _anno[offset] = value; }
  void set_anno_u16(int offset, uint16_t value) { memcpy(_anno + offset, &value, sizeof value); }
  void set_anno_u32(int offset, uint32_t value) { memcpy(_anno + offset, &value, sizeof value); }
  void set_anno_s32(int offset, int32_t value) { memcpy(_anno + offset, &value, sizeof value); }
  void set_anno_u64(int offset, uint64_t value) { memcpy(_anno + offset, &value, sizeof value); }
  /// With `all`, also the timestamp, the packet type, the header positions and the links.
  void clear_annotations(bool all = true);
  void copy_annotations(const Packet* from);

 protected:
  Packet() = default;

 private:
  friend class PacketBatch;
  friend class flowkeel::driver::PacketStore;

  template <typename T>
  T load(int offset) const {
    T value;
    memcpy(&value, _anno + offset, sizeof value);
    return value;
  }
  inline WritablePacket* writable();
  bool other_holders() const;
  /// Gives this descriptor a buffer of its own with at least that much room.
  WritablePacket* move_bytes(uint32_t front, uint32_t back);
  /// Copies the bytes to `shift` bytes into another buffer, and points there.
  void rebase(unsigned char* buffer, uint32_t buffer_length, uint32_t shift);

  Packet* _next;
  unsigned char* _data;
  unsigned char* _buffer;
  rte_mbuf* _mbuf;  // null for a pooled buffer
  const unsigned char* _network;
  const unsigned char* _transport;
  uint32_t _length;
  uint32_t _buffer_length;
  uint32_t _batch_count;
  uint32_t _mac : 28;  // offset in the buffer, plus one
  uint32_t _type : 3;
  uint32_t _cloned : 1;  // unless set, the buffer's reference count need not be read

  uint8_t _anno[anno_size];
  Timestamp _timestamp;
  Packet* _prev;
};

/// A packet whose bytes are not shared.
class WritablePacket : public Packet {
 public:
  unsigned char* data() const { return unlock(Packet::data()); }
  unsigned char* end_data() const { return unlock(Packet::end_data()); }
  unsigned char* buffer() const { return unlock(Packet::buffer()); }
  unsigned char* end_buffer() const { return unlock(Packet::end_buffer()); }
  unsigned char* mac_header() const { return unlock(Packet::mac_header()); }
  unsigned char* network_header() const { return unlock(Packet::network_header()); }
  unsigned char* transport_header() const { return unlock(Packet::transport_header()); }
  click_ether* ether_header() const { return unlock(Packet::ether_header()); }
  click_ip* ip_header() const { return unlock(Packet::ip_header()); }
  click_icmp* icmp_header() const { return unlock(Packet::icmp_header()); }
  click_tcp* tcp_header() const { return unlock(Packet::tcp_header()); }
  click_udp* udp_header() const { return unlock(Packet::udp_header()); }

 private:
  friend class flowkeel::driver::PacketStore;
  WritablePacket() = default;
  template <typename T>
  static T* unlock(const T* pointer) {
    return const_cast<T*>(pointer);
  }
};

inline WritablePacket* Packet::writable() { return static_cast<WritablePacket*>(this); }

inline WritablePacket* Packet::push_mac_header(uint32_t count) {
  WritablePacket* result = push(count);
  if (result) result->set_mac_header(result->data(), count);
  return result;
}
