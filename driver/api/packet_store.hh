// Makes and frees packet descriptors. For Packet itself and for devices that lend their own buffers.
#pragma once
#include <click/packet.hh>

#include <new>

#include "driver/api/block_pool.hh"

namespace flowkeel::driver {

class PacketStore {
 public:
  /// A descriptor with clear annotations, which takes over one reference to the buffer. Null if memory is short.
  static WritablePacket* describe(unsigned char* buffer, uint32_t buffer_length, uint32_t headroom,
                                  uint32_t length, rte_mbuf* mbuf) {
    void* block = Descriptors::allocate();
    if (unlikely(!block)) return nullptr;
    auto* packet = new (block) WritablePacket;
    packet->_next = nullptr;
    packet->_data = buffer + headroom;
    packet->_buffer = buffer;
    packet->_mbuf = mbuf;
    packet->_network = packet->_transport = nullptr;
    packet->_length = length;
    packet->_buffer_length = buffer_length;
    packet->_batch_count = 0;
    packet->_mac = packet->_type = packet->_cloned = 0;
    memset(packet->_anno, 0, sizeof packet->_anno);
    packet->_prev = nullptr;
    return packet;
  }

  /// Frees the descriptor alone. The caller has taken over its reference to the buffer.
  static void forget(Packet* packet) { Descriptors::release(packet); }
  /// Null for a packet in a pooled buffer.
  static rte_mbuf* mbuf(const Packet* packet) { return packet->_mbuf; }

 private:
  static_assert(sizeof(WritablePacket) == 2 * CLICK_CACHE_LINE_SIZE);
  using Descriptors = BlockPool<sizeof(WritablePacket)>;
};

}  // namespace flowkeel::driver
