// A record of a log. A plain one is a Partition's record. A linked one is its length with the top bit set, the
// LinkId before it, its own, a record of the shared partition, and a record of the shard's.
#pragma once

#include <flowkeel/chain/log.hh>

namespace flowkeel::chain {

struct Record {
  static constexpr uint32_t kLinked = 1U << 31;
  static constexpr size_t kLinkHeader = sizeof(uint32_t) + 2 * sizeof(LinkId);

  // The length of the record at `at`, whether or not all of it is there; 0 if not even the length is.
  static size_t size_at(const Log& log, Position at) {
    return Reader(log.read(at, 4)).get<uint32_t>() & ~kLinked;
  }

  // The whole record must be in the log.
  Record(const Log& log, Position at) : size(size_at(log, at)), own(log.read(at, size)) {
    Reader in(own);
    linked = (in.get<uint32_t>() & kLinked) != 0;
    if (!linked) return;
    previous = in.get<LinkId>();
    id = in.get<LinkId>();
    shared = in.take(Reader(in).get<uint32_t>());
    own = in.rest();
  }

  size_t size;
  Bytes own;
  Bytes shared;
  bool linked = false;
  LinkId previous = 0;
  LinkId id = 0;
};

}  // namespace flowkeel::chain
