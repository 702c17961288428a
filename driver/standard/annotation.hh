// The argument that names an annotation for an element to write.
#pragma once
#include <click/args.hh>
#include <click/packet_anno.hh>

namespace flowkeel::driver {

/// A chain keeps each packet's place in its log from this byte on. A packet whose place was half overwritten
/// could leave before its state is safe.
inline constexpr int chain_anno_offset = 40;

struct WritableAnnoArg {
  bool parse(const String& text, int& result, const ArgContext& args) const {
    if (!AnnoArg(size).parse(text, result, args)) return false;
    return result + size <= chain_anno_offset ||
           args.expected("an annotation within bytes 0 to 39 (40 to 47 belong to the chain)", text);
  }
  int size;
};

}  // namespace flowkeel::driver
