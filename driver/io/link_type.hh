// Link-layer types, by libpcap's DLT numbers and Click's ENCAP names.
#pragma once
#include <click/args.hh>
#include <click/packet.hh>

namespace flowkeel::driver {

/// ETHER, IP, SLL, NULL, or any of libpcap's names.
struct LinkTypeArg {
  static bool parse(const String& text, int& link_type, const ArgContext& args = {});
  static String unparse(int link_type);
};

bool can_find_ip(int link_type);
/// If the frame holds a whole IPv4 or IPv6 header, marks it and the destination, and returns true.
bool mark_ip_header(Packet* frame, int link_type);

}  // namespace flowkeel::driver
