#include <flowkeel/net/headers6.hh>

namespace flowkeel::ip6 {

Drop walk(Bytes packet, Layers& layers) {
  constexpr size_t kSegmentsLeft = 3;
  layers = {};
  for (size_t named_at = kNextHeader, walked = 0;; walked++) {
    uint8_t kind = layers.protocol = packet[named_at];
    bool extension =
        kind == kHopByHop || kind == kRouting || kind == kFragment || kind == kDestinationOptions;
    if (!extension || (layers.fragment_field & kOffsetMask) != 0) return Drop::kNone;
    // RFC 8200, 4.1: Hop-by-Hop Options come first or not at all.
    if (walked == kMostExtensions || (kind == kHopByHop && walked > 0)) return Drop::kMalformed;

    size_t at = layers.transport;
    if (at + 8 > packet.size()) return Drop::kTruncated;
    size_t size = kind == kFragment ? kFragmentSize : (packet[at + 1] + size_t{1}) * 8;
    if (at + size > packet.size()) return Drop::kTruncated;
    if (kind == kFragment) {
      if (layers.fragment != 0) return Drop::kMalformed;
      layers.fragment = at;
      layers.before_fragment = named_at;
      layers.fragment_field =
          load<Be16>(&packet[at + kFragmentField]).value() & (kOffsetMask | kMoreFragments);
    }
    if (kind == kRouting && packet[at + kSegmentsLeft] != 0) layers.source_routed = true;
    named_at = at;
    layers.transport = at + size;
  }
}

}  // namespace flowkeel::ip6
