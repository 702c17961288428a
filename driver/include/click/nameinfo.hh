// Names that stand for values in configuration strings: addresses, ports, protocols, annotations.
#pragma once
#include <click/args.hh>

/// A name belongs to the compound of the element that defined it, and hides the same name further out.
/// Protocols, ports, ICMP types and codes, and annotations also have built-in names.
class NameInfo {
 public:
  enum DBType {
    T_NONE = 0,
    T_SCHEDULEINFO = 0x00000001,
    T_ANNOTATION = 0x00000002,  // the offset, plus the size times 65536
    T_ETHERNET_ADDR = 0x01000001,
    T_IP_ADDR = 0x04000001,
    T_IP_PREFIX = 0x04000002,  // an address, then a mask
    T_IP_PROTO = 0x04000003,
    T_IPREWRITER_PATTERN = 0x04000006,
    T_ICMP_TYPE = 0x04010000,
    T_ICMP_CODE = 0x04010100,  // plus the ICMP type
    T_IP_PORT = 0x04020000,    // plus the protocol
    T_TCP_PORT = T_IP_PORT + IPPROTO_TCP,
    T_UDP_PORT = T_IP_PORT + IPPROTO_UDP,
    T_IP6_ADDR = 0x06000001,
    T_IP6_PREFIX = 0x06000002,
  };

  /// Replaces any earlier value in the same compound. False without a context.
  static bool define(uint32_t type, const Element* context, const String& name, const void* value,
                     size_t size);
  static bool define_int(uint32_t type, const Element* context, const String& name, int32_t value) {
    return define(type, context, name, &value, sizeof value);
  }

  /// With no context, only built-in names are found. Their values have four bytes.
  static bool query(uint32_t type, const Element* context, const String& name, void* value, size_t size);
  /// These also take an integer.
  static bool query_int(uint32_t type, const Element* context, const String& name, int32_t* value);
  static bool query_int(uint32_t type, const Element* context, const String& name, uint32_t* value);
  /// The built-in name of a value, or nothing.
  static String revquery_int(uint32_t type, const Element* context, int32_t value);

  // Only in this driver.

  /// What is defined in exactly that compound, whose prefix is empty or ends with a slash. May be null.
  static const String* defined(uint32_t type, const Element* context, const String& prefix,
                               const String& name);
};

/// An integer, or a name of that NameInfo type.
struct NamedIntArg {
  explicit NamedIntArg(uint32_t type) : type(type) {}
  bool parse(const String& text, int& result, const ArgContext& args = {}) const;
  uint32_t type;
};
