/*
=c
Search(PATTERN [, keywords])

=s basicmod
strips packets up to a string

=d
Removes the front of each packet as far as the first occurrence of PATTERN, and adds the number of bytes removed to
an annotation, so that one UnstripAnno can undo several searches. A packet without the pattern, or with more before
it than the annotation can count, leaves unchanged by output 1 or is freed. The element is FastClick's.

Keywords:

  PATTERN      The bytes to find.
  STRIP_AFTER  Remove the pattern too. Default true.
  ANNO         The two-byte annotation. Default 16, which overlaps the paint.
  SET_ANNO     If false, leave the annotation alone. Default true.

=e
  Idle -> Search("\r\n\r\n") -> Print(body, CONTENTS ASCII) -> UnstripAnno -> Discard;
*/
#include "driver/standard/annotation.hh"
#include "driver/standard/batches.hh"

namespace flowkeel::driver {
namespace {

class Search final : public Screen<Search> {
 public:
  const char* class_name() const override { return "Search"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    if (Args(conf, this, errh)
            .read_mp("PATTERN", _pattern)
            .read("STRIP_AFTER", _strip_after)
            .read("ANNO", WritableAnnoArg{2}, _anno)
            .read("SET_ANNO", _set_anno)
            .complete() < 0)
      return -1;
    return _pattern ? 0 : errh->error("PATTERN: expected at least one byte");
  }

  Packet* screen(Packet* packet, Rejects& rejects) const {
    const auto* found = static_cast<const unsigned char*>(
        memmem(packet->data(), packet->length(), _pattern.data(), _pattern.length()));
    if (!found) return rejects.take(packet);
    const uint32_t skipped = found - packet->data() + (_strip_after ? _pattern.length() : 0);
    if (_set_anno) {
      const uint32_t total = packet->anno_u16(_anno) + skipped;
      if (total > UINT16_MAX) return rejects.take(packet);
      packet->set_anno_u16(_anno, total);
    }
    packet->pull(skipped);
    return packet;
  }

 private:
  String _pattern;
  int _anno = PAINT_ANNO_OFFSET;
  bool _strip_after = true, _set_anno = true;
};

EXPORT_ELEMENT(Search)

}  // namespace
}  // namespace flowkeel::driver
