#include "driver/io/packet_ring.hh"

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <bit>

namespace flowkeel::driver {

PacketRing::~PacketRing() {
  if (_memory) munmap(_memory, _memory_size);
}

void PacketRing::swap(PacketRing& other) {
  std::swap(_device, other._device);
  std::swap(_device_index, other._device_index);
  std::swap(_socket, other._socket);
  std::swap(_memory, other._memory);
  std::swap(_memory_size, other._memory_size);
  _slots.swap(other._slots);
}

bool PacketRing::is_on(const String& device) const {
  // The kernel unbinds a socket whose device goes away, even if it comes back under the same number.
  sockaddr_ll address{};
  socklen_t length = sizeof address;
  return device == _device && getsockname(fd(), reinterpret_cast<sockaddr*>(&address), &length) == 0 &&
         address.sll_ifindex == static_cast<int>(if_nametoindex(device.c_str()));
}

int PacketRing::fail(const char* action, ErrorHandler* errh) const {
  const char* hint = errno == EPERM ? " (this needs CAP_NET_RAW: run as root, or inside `unshare -Urn`)" : "";
  return errh->error("%s: cannot %s: %s%s", _device.c_str(), action, strerror(errno), hint);
}

bool PacketRing::set_option(int level, int name, int value) const {
  return setsockopt(fd(), level, name, &value, sizeof value) == 0;
}

int PacketRing::open(const String& device, ErrorHandler* errh) {
  _device = device;
  _device_index = static_cast<int>(if_nametoindex(device.c_str()));
  if (!_device_index) return errh->error("no network device is named '%s'", device.c_str());
  _socket = FileDescriptor(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!_socket || !set_option(SOL_PACKET, PACKET_VERSION, TPACKET_V2) ||
      !set_option(SOL_PACKET, PACKET_VNET_HDR, 1))
    return fail("open a packet socket", errh);
  return 0;
}

unsigned PacketRing::read_mtu() const {
  ifreq request{};
  memcpy(request.ifr_name, _device.data(), _device.length());
  return ioctl(fd(), SIOCGIFMTU, &request) == 0 ? request.ifr_mtu : 0;
}

int PacketRing::map(int which, unsigned frames, unsigned frame_length, ErrorHandler* errh) {
  constexpr unsigned slot_headers = 128;  // tpacket2_hdr, sockaddr_ll, OffloadHeader and padding
  const unsigned slot_size = (slot_headers + frame_length + 63) / 64 * 64;
  // A block is physically contiguous, so it should be small; slots cannot span blocks, so not too small.
  const unsigned block_size = std::max(1U << 16, std::bit_ceil(slot_size));
  const unsigned per_block = block_size / slot_size, blocks = (frames + per_block - 1) / per_block;
  const tpacket_req request{block_size, blocks, slot_size, blocks * per_block};
  if (setsockopt(fd(), SOL_PACKET, which, &request, sizeof request) < 0)
    return fail("make a packet ring", errh);

  _memory_size = size_t{block_size} * blocks;
  void* memory = mmap(nullptr, _memory_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd(), 0);
  if (memory == MAP_FAILED) return fail("map its packet ring", errh);
  _memory = memory;
  for (size_t i = 0; i < request.tp_frame_nr; ++i)
    _slots.push_back(reinterpret_cast<tpacket2_hdr*>(static_cast<char*>(memory) + i / per_block * block_size +
                                                     i % per_block * slot_size));
  return 0;
}

int PacketRing::bind(uint16_t protocol, ErrorHandler* errh) {
  const sockaddr_ll address{AF_PACKET, htons(protocol), _device_index, 0, 0, 0, {}};
  return ::bind(fd(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0
             ? fail("bind to it", errh)
             : 0;
}

bool DeviceNameArg::parse(const String& text, String& name, const ArgContext& args) {
  if (const String device = cp_unquote(text);
      device.starts_with("netmap:") || (device.starts_with("vale") && device.find_left(':') >= 0)) {
    args.error("'%s': %s", device.c_str(), no_netmap);
    return false;
  }
  return (WordArg::parse(text, name) && name.length() < IFNAMSIZ) ||
         args.expected("a device name of at most 15 characters", text);
}

bool DeviceMethodArg::parse(const String& text, String& method, const ArgContext& args) {
  method = cp_unquote(text);
  if (method == "LINUX" || method == "PCAP") return true;
  if (method.upper() == "NETMAP")
    args.error("NETMAP: %s", no_netmap);
  else
    args.error("'%s' is not supported; LINUX and PCAP both mean a packet socket", method.c_str());
  return false;
}

}  // namespace flowkeel::driver
