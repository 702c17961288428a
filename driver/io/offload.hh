// Does the work that a sender's kernel left to its network card: checksums and TCP or UDP segmentation.
// Virtual devices never do it, and receive offload undoes it, so a packet socket sees unfinished frames.
#pragma once
#include <click/packetbatch.hh>

#include <span>

namespace flowkeel::driver {

/// The kernel's struct virtio_net_hdr, whose own header is not valid C++.
struct OffloadHeader {
  enum : uint8_t { needs_checksum = 1 };
  enum : uint8_t { gso_none = 0, gso_tcp4 = 1, gso_tcp6 = 4, gso_udp = 5, gso_ecn = 0x80 };

  uint8_t flags;
  uint8_t gso_type;
  uint16_t header_length;
  uint16_t segment_size;
  uint16_t checksum_start;
  uint16_t checksum_offset;
};

/// Appends the frames that a wire would carry. False if the frame does not match its offload header, is
/// tunnelled and needs segmenting, or memory is short.
bool make_wire_frames(std::span<const unsigned char> frame, const OffloadHeader& offload, uint32_t headroom,
                      BatchBuilder& frames);

}  // namespace flowkeel::driver
