#include "elements/chain/fabricdevice.hh"

#include <click/args.hh>
#include <click/error.hh>

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

namespace flowkeel {

int FabricDevice::configure(Vector<String>& conf, ErrorHandler* errh) {
  int mtu = 1500;
  if (Args(conf, this, errh)
          .read_mp("DEVNAME", _device)
          .read_p("MTU", BoundedIntArg(68, 65535), mtu)
          .complete() < 0) {
    return -1;
  }
  _longest = ETH_HLEN + mtu;
  _buffers.resize(kBatch * _longest);
  return 0;
}

int FabricDevice::initialize(ErrorHandler* errh) {
  sockaddr_ll address{};
  address.sll_family = AF_PACKET;
  address.sll_protocol = htons(ETH_P_ALL);
  address.sll_ifindex = static_cast<int>(if_nametoindex(_device.c_str()));
  if (address.sll_ifindex == 0) return errh->error("DEVNAME: there is no interface %s", _device.c_str());
  _fd = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const int yes = 1;
  if (_fd < 0 || setsockopt(_fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, &yes, sizeof yes) < 0 ||
      bind(_fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0) {
    return errh->error("cannot open %s: %s", _device.c_str(), strerror(errno));
  }
  // Only the machine's root may pass net.core.wmem_max.
  if (setsockopt(_fd, SOL_SOCKET, SO_SNDBUFFORCE, &kSendBuffer, sizeof kSendBuffer) < 0)
    setsockopt(_fd, SOL_SOCKET, SO_SNDBUF, &kSendBuffer, sizeof kSendBuffer);
  return add_select(_fd, SELECT_READ);
}

void FabricDevice::cleanup(CleanupStage) {
  if (_fd < 0) return;
  remove_select(_fd, SELECT_READ);
  close(std::exchange(_fd, -1));
}

void FabricDevice::receive(int, Packet* first) {
  while (first != nullptr) {
    Packet* frame = std::exchange(first, first->next());
    if (::send(_fd, frame->data(), frame->length(), 0) < 0) _refused++;
    frame->kill();
  }
}

void FabricDevice::selected(int, int) {
  size_t batches = 0;
  while (batches < kBatchesInARow && read_batch()) batches++;
}

bool FabricDevice::read_batch() {
  std::array<iovec, kBatch> places{};
  std::array<mmsghdr, kBatch> messages{};
  for (size_t i = 0; i < kBatch; i++) {
    places[i] = {&_buffers[i * _longest], _longest};
    messages[i].msg_hdr.msg_iov = &places[i];
    messages[i].msg_hdr.msg_iovlen = 1;
  }
  const int count = recvmmsg(_fd, messages.data(), kBatch, 0, nullptr);
  PacketList frames;
  for (int i = 0; i < count; i++) {
    if ((messages[i].msg_hdr.msg_flags & MSG_TRUNC) != 0) {
      _too_long++;
    } else if (Packet* frame = Packet::make(places[i].iov_base, messages[i].msg_len)) {
      frames.append(frame);
    }
  }
  send(0, frames);
  return count == kBatch;
}

std::string FabricDevice::drops() const {
  return "refused " + std::to_string(_refused) + "\ntoo_long " + std::to_string(_too_long) + "\n";
}

void FabricDevice::add_handlers() { add_reader<FabricDevice, &FabricDevice::drops>("drops"); }

EXPORT_ELEMENT(FabricDevice)

}  // namespace flowkeel
