#include "driver/host/tun_device.hh"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/ipv6.h>
#include <net/if_arp.h>
#include <net/route.h>
#include <sys/ioctl.h>

namespace flowkeel::driver {
namespace {

sockaddr as_socket_address(IPAddress address) {
  return std::bit_cast<sockaddr>(sockaddr_in{AF_INET, 0, address.in_addr(), {}});
}

}  // namespace

bool Ipv6Prefix::parse(const String& text, std::optional<Ipv6Prefix>& result, const ArgContext& args) {
  const int slash = text.find_left('/');
  Ipv6Prefix& prefix = result.emplace();
  return (slash > 0 && inet_pton(AF_INET6, text.substring(0, slash).c_str(), &prefix.address) == 1 &&
          BoundedIntArg(0, 128, 10).parse(text.substring(slash + 1), prefix.length)) ||
         args.expected("an IPv6 address and prefix length", text);
}

int TunSettings::check(ErrorHandler* errh) const {
  if (mask.mask_to_prefix_len() < 0) return errh->error("the mask %s is no prefix", mask.unparse().c_str());
  if (!gateway || !address || gateway.matches_prefix(address, mask)) return 0;
  return errh->error("GATEWAY: %s is not in %s", gateway.unparse().c_str(),
                     address.unparse_with_mask(mask).c_str());
}

ifreq TunDevice::request() const {
  ifreq named{};
  _name.view().copy(named.ifr_name, IFNAMSIZ - 1);
  return named;
}

int TunDevice::fail(const char* action, ErrorHandler* errh) const {
  const int error = errno;
  const char* hint = error == EPERM   ? "; it takes CAP_NET_ADMIN, which `unshare -Urn` gives"
                     : error == EBUSY ? "; another element or program has it"
                                      : "";
  return errh->error("%s: cannot %s: %s%s", _name ? _name.c_str() : "tunnel device", action, strerror(error),
                     hint);
}

int TunDevice::open(const String& name, bool ethernet, ErrorHandler* errh) {
  _name = name;
  _fd = FileDescriptor(::open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!_fd) return fail("open /dev/net/tun", errh);
  ifreq wanted = request();
  wanted.ifr_flags = (ethernet ? IFF_TAP : IFF_TUN) | IFF_NO_PI;
  if (ioctl(fd(), TUNSETIFF, &wanted) < 0) {
    if (errno == EINVAL && if_nametoindex(name.c_str()))
      return errh->error("%s: a device of another kind has this name", name.c_str());
    return fail("make the device", errh);
  }
  _name = wanted.ifr_name;
  return 0;
}

int TunDevice::share(const TunDevice& other, ErrorHandler* errh) {
  _name = other._name;
  _fd = FileDescriptor(fcntl(other.fd(), F_DUPFD_CLOEXEC, 0));
  return _fd ? 0 : fail("keep the device", errh);
}

bool TunDevice::set_address(int control, unsigned long command, IPAddress address) const {
  ifreq change = request();
  change.ifr_addr = as_socket_address(address);
  return ioctl(control, command, &change) == 0;
}

bool TunDevice::add_address6(const Ipv6Prefix& prefix) const {
  const FileDescriptor control(socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  in6_ifreq change{prefix.address, prefix.length, static_cast<int>(if_nametoindex(_name.c_str()))};
  return control && (ioctl(control.get(), SIOCSIFADDR, &change) == 0 || errno == EEXIST);
}

bool TunDevice::add_default_route(int control, IPAddress gateway) const {
  ifreq named = request();
  rtentry route{};
  route.rt_dst = route.rt_genmask = as_socket_address({});
  route.rt_gateway = as_socket_address(gateway);
  route.rt_flags = RTF_UP | RTF_GATEWAY;
  route.rt_dev = named.ifr_name;
  return ioctl(control, SIOCADDRT, &route) == 0 || errno == EEXIST;
}

int TunDevice::set_up(const TunSettings& settings, ErrorHandler* errh) const {
  const FileDescriptor socket_for_ioctls(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const int control = socket_for_ioctls.get();
  ifreq change = request();
  if (settings.ether != EtherAddress()) {
    change.ifr_hwaddr.sa_family = ARPHRD_ETHER;
    memcpy(change.ifr_hwaddr.sa_data, settings.ether.data(), ETH_ALEN);
    if (ioctl(control, SIOCSIFHWADDR, &change) < 0) return fail("set its Ethernet address", errh);
  }
  change.ifr_mtu = settings.mtu;
  if (settings.mtu && ioctl(control, SIOCSIFMTU, &change) < 0) return fail("set its MTU", errh);
  if (settings.address && (!set_address(control, SIOCSIFADDR, settings.address) ||
                           !set_address(control, SIOCSIFNETMASK, settings.mask)))
    return fail("set its address", errh);
  // A device that is up already needs no privilege.
  if (ioctl(control, SIOCGIFFLAGS, &change) < 0) return fail("read its flags", errh);
  if (!(change.ifr_flags & IFF_UP)) {
    change.ifr_flags |= IFF_UP;
    if (ioctl(control, SIOCSIFFLAGS, &change) < 0) return fail("bring it up", errh);
  }
  if (settings.address6 && !add_address6(*settings.address6)) return fail("set its IPv6 address", errh);
  if (settings.gateway && !add_default_route(control, settings.gateway))
    return fail("add a default route", errh);
  return 0;
}

bool TunDevice::write(const Packet& packet) const {
  return ::write(fd(), packet.data(), packet.length()) == ssize_t(packet.length()) && packet.length() > 0;
}

}  // namespace flowkeel::driver
