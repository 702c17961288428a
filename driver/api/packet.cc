#include <click/packetbatch.hh>

#include <utility>

#include "driver/api/mbuf.hh"
#include "driver/api/packet_store.hh"

using namespace flowkeel::driver;

namespace {

// A pooled buffer follows a cache line that holds its reference count. Block sizes are odd numbers of cache
// lines, so that the headers of successive packets fall in different cache sets.
constexpr uint32_t count_line = CLICK_CACHE_LINE_SIZE;
constexpr uint32_t standard_buffer = 36 * 64;
constexpr uint32_t jumbo_buffer = 152 * 64;
constexpr uint64_t largest_buffer = 1 << 24;
using StandardBuffers = BlockPool<count_line + standard_buffer>;
using JumboBuffers = BlockPool<count_line + jumbo_buffer>;

/// Set only once a packet is cloned, so that other packets never touch this line.
uint32_t* reference_count(unsigned char* buffer) { return reinterpret_cast<uint32_t*>(buffer - count_line); }

struct Buffer {
  unsigned char* bytes = nullptr;
  uint32_t length = 0;
};

inline Buffer allocate_buffer(uint64_t needed) {
  const auto after_count = [](void* block, uint32_t length) {
    return block ? Buffer{static_cast<unsigned char*>(block) + count_line, length} : Buffer{};
  };
  if (likely(needed <= standard_buffer)) return after_count(StandardBuffers::allocate(), standard_buffer);
  if (needed <= jumbo_buffer) return after_count(JumboBuffers::allocate(), jumbo_buffer);
  if (needed > largest_buffer) return {};
  const auto length = static_cast<uint32_t>((needed + 63) / 64 * 64);
  return after_count(aligned_alloc(64, count_line + length), length);
}

inline void release_buffer(Buffer buffer, bool cloned) {
  if (unlikely(cloned) && __atomic_sub_fetch(reference_count(buffer.bytes), 1, __ATOMIC_ACQ_REL) != 0) return;
  void* block = buffer.bytes - count_line;
  if (likely(buffer.length == standard_buffer))
    StandardBuffers::release(block);
  else if (buffer.length == jumbo_buffer)
    JumboBuffers::release(block);
  else
    free(block);
}

}  // namespace

WritablePacket* Packet::make(uint32_t headroom, const void* data, uint32_t length, uint32_t tailroom) {
  const Buffer buffer = allocate_buffer(uint64_t{headroom} + length + tailroom);
  if (unlikely(!buffer.bytes)) return nullptr;
  WritablePacket* packet = PacketStore::describe(buffer.bytes, buffer.length, headroom, length, nullptr);
  if (unlikely(!packet))
    release_buffer(buffer, false);
  else if (data)
    memcpy(packet->data(), data, length);
  return packet;
}

void Packet::kill() {
  if (_mbuf)
    free_mbufs(&_mbuf, 1);
  else
    release_buffer({_buffer, _buffer_length}, _cloned);
  PacketStore::forget(this);
}

Packet* Packet::clone() {
  Packet* copy = PacketStore::describe(_buffer, _buffer_length, headroom(), _length, _mbuf);
  if (!copy) return nullptr;
  copy->copy_annotations(this);
  copy->_mac = _mac;
  copy->_network = _network;
  copy->_transport = _transport;

  if (_mbuf && !hold_mbuf(_mbuf)) {
    // The mbuf's 16-bit count is full, so the clone gets bytes of its own.
    copy->_mbuf = nullptr;
    const Buffer buffer = allocate_buffer(_buffer_length);
    if (!buffer.bytes) {
      PacketStore::forget(copy);
      return nullptr;
    }
    copy->rebase(buffer.bytes, buffer.length, 0);
    return copy;
  }
  if (!_mbuf && _cloned) __atomic_add_fetch(reference_count(_buffer), 1, __ATOMIC_RELAXED);
  if (!_mbuf && !_cloned) *reference_count(_buffer) = 2;
  _cloned = copy->_cloned = true;
  return copy;
}

bool Packet::other_holders() const {
  return _mbuf ? mbuf_is_shared(_mbuf) : __atomic_load_n(reference_count(_buffer), __ATOMIC_ACQUIRE) > 1;
}

void Packet::rebase(unsigned char* buffer, uint32_t buffer_length, uint32_t shift) {
  // The headroom comes too: it holds the headers that Strip removed and Unstrip may put back.
  unsigned char* start = buffer + shift;
  memcpy(start, _buffer, headroom() + _length);
  if (_network) _network = start + (_network - _buffer);
  if (_transport) _transport = start + (_transport - _buffer);
  if (_mac) _mac += shift;
  _data = start + headroom();
  _buffer = buffer;
  _buffer_length = buffer_length;
}

WritablePacket* Packet::move_bytes(uint32_t front, uint32_t back) {
  // Whoever ran out of room will probably add more, so leave some to spare.
  const uint64_t shift = front > headroom() ? (uint64_t{front} - headroom() + default_headroom) & ~63UL : 0;
  const uint64_t tail = back > tailroom() ? uint64_t{back} + default_headroom : tailroom();
  const uint64_t needed = shift + headroom() + _length + back;
  const Buffer fresh = allocate_buffer(needed <= standard_buffer ? needed : needed - back + tail);
  if (!fresh.bytes) {
    kill();
    return nullptr;
  }

  const Buffer old{_buffer, _buffer_length};
  rebase(fresh.bytes, fresh.length, static_cast<uint32_t>(shift));
  if (_mbuf)
    free_mbufs(&_mbuf, 1);
  else
    release_buffer(old, _cloned);
  _mbuf = nullptr;
  _cloned = false;
  return writable();
}

void Packet::clear_annotations(bool all) {
  memset(_anno, 0, sizeof _anno);
  if (!all) return;
  _timestamp = {};
  _mac = _type = 0;
  _network = _transport = nullptr;
  _next = _prev = nullptr;
}

void Packet::copy_annotations(const Packet* from) {
  memmove(_anno, from->_anno, sizeof _anno);
  _timestamp = from->_timestamp;
  _type = from->_type;
}

void PacketBatch::kill() {
  constexpr unsigned bulk = 64;
  rte_mbuf* mbufs[bulk];
  unsigned held = 0;
  FOR_EACH_PACKET_SAFE (this, packet) {
    if (packet->_mbuf) {
      mbufs[held++] = packet->_mbuf;
      if (unlikely(held == bulk)) free_mbufs(mbufs, std::exchange(held, 0));
    } else {
      release_buffer({packet->_buffer, packet->_buffer_length}, packet->_cloned);
    }
    PacketStore::forget(packet);
  }
  if (held) free_mbufs(mbufs, held);
}

PacketBatch* PacketBatch::split(int keep) {
  if (unsigned(keep) >= count()) return nullptr;
  Packet* last = first();
  for (int i = 1; i < keep; ++i) last = last->next();
  PacketBatch* rest = make_from_simple_list(last->next(), tail(), count() - keep);
  make_tail(last, keep);
  return rest;
}

PacketBatch* PacketBatch::clone_batch() {
  BatchBuilder clones;
  FOR_EACH_PACKET (this, packet) {
    if (Packet* clone = packet->clone()) clones.append(clone);
  }
  return clones.finish();
}
