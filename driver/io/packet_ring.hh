// An AF_PACKET socket on one device, with a TPACKET_V2 ring that it shares with the kernel.
// Unlike V3, V2 hands over each frame at once and not after a block's timeout.
#pragma once
#include <linux/if_packet.h>

#include <click/args.hh>

#include "driver/runtime/file_descriptor.hh"

namespace flowkeel::driver {

class PacketRing {
 public:
  PacketRing() = default;
  PacketRing(const PacketRing&) = delete;
  ~PacketRing();
  void swap(PacketRing& other);

  /// In this order. Frames carry an OffloadHeader. Nothing is received before bind(), or with protocol 0.
  int open(const String& device, ErrorHandler* errh);
  /// `which` is PACKET_RX_RING or PACKET_TX_RING. Gives at least `frames` slots for frames of `frame_length`.
  int map(int which, unsigned frames, unsigned frame_length, ErrorHandler* errh);
  int bind(uint16_t protocol, ErrorHandler* errh);

  int fd() const { return _socket.get(); }
  int device_index() const { return _device_index; }
  /// Whether it is open on the device that now has this name.
  bool is_on(const String& device) const;
  /// As it is now. 0 if the device is gone.
  unsigned read_mtu() const;
  bool set_option(int level, int name, int value) const;
  /// Reports errno for `action` on this device.
  int fail(const char* action, ErrorHandler* errh) const;

  unsigned size() const { return _slots.size(); }
  tpacket2_hdr* slot(unsigned index) const { return _slots[index]; }
  unsigned after(unsigned index) const { return index + 1 == size() ? 0 : index + 1; }
  uint32_t status(unsigned index) const { return __atomic_load_n(&slot(index)->tp_status, __ATOMIC_ACQUIRE); }
  void set_status(unsigned index, uint32_t status) {
    __atomic_store_n(&slot(index)->tp_status, status, __ATOMIC_RELEASE);
  }

 private:
  String _device;
  int _device_index = 0;
  FileDescriptor _socket;
  void* _memory = nullptr;
  size_t _memory_size = 0;
  Vector<tpacket2_hdr*> _slots;
};

/// An Ethernet header and two VLAN tags.
constexpr unsigned link_overhead = 22;

constexpr char no_netmap[] =
    "the bundled driver does not support netmap; use packet sockets or DPDK, or run the graph on a Click or "
    "FastClick that was configured --with-netmap";

struct DeviceNameArg {
  static bool parse(const String& text, String& name, const ArgContext& args);
};

/// Accepts the METHODs that mean a packet socket.
struct DeviceMethodArg {
  static bool parse(const String& text, String& method, const ArgContext& args);
};

}  // namespace flowkeel::driver
