// A TUN or TAP device: a network interface whose other end is this process. Unless it was made persistent
// beforehand, it goes away when the last descriptor is closed.
#pragma once
#include <net/if.h>
#include <netinet/in.h>

#include <click/args.hh>
#include <click/packet.hh>
#include <optional>

#include "driver/runtime/file_descriptor.hh"

namespace flowkeel::driver {

struct Ipv6Prefix {
  in6_addr address;
  uint32_t length;

  static bool parse(const String& text, std::optional<Ipv6Prefix>& result, const ArgContext& args);
};

/// The kernel's side of the device. What is zero or absent is left as it is.
struct TunSettings {
  IPAddress address, mask, gateway;
  std::optional<Ipv6Prefix> address6;
  EtherAddress ether;
  int mtu = 0;

  int check(ErrorHandler* errh) const;
};

class TunDevice {
 public:
  /// With an empty name, the kernel chooses one.
  int open(const String& name, bool ethernet, ErrorHandler* errh);
  /// Uses the device that `other` has open, which goes on working.
  int share(const TunDevice& other, ErrorHandler* errh);
  /// Applies the settings and brings the device up.
  int set_up(const TunSettings& settings, ErrorHandler* errh) const;

  const String& name() const { return _name; }
  int fd() const { return _fd.get(); }
  /// False if the kernel refuses the packet. Any thread may call it.
  bool write(const Packet& packet) const;

 private:
  ifreq request() const;
  int fail(const char* action, ErrorHandler* errh) const;
  bool set_address(int control, unsigned long command, IPAddress address) const;
  bool add_address6(const Ipv6Prefix& prefix) const;
  bool add_default_route(int control, IPAddress gateway) const;

  FileDescriptor _fd;
  String _name;
};

}  // namespace flowkeel::driver
