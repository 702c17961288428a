// Looks up the names that AddressInfo defines, and those of network devices. Addresses are in network order.
#pragma once
#include <click/string.hh>

class Element;

class AddressInfo {
 public:
  /// NAME, NAME:ip, NAME:bcast or NAME:gw.
  static bool query_ip(const String& name, unsigned char* address, const Element* context);
  /// NAME or NAME:ipnet.
  static bool query_ip_prefix(const String& name, unsigned char* address, unsigned char* mask,
                              const Element* context);
  /// NAME or NAME:eth.
  static bool query_ethernet(const String& name, unsigned char* address, const Element* context);
};
