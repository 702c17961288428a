// The provider's half of the web cache: sealed objects by opaque names, of which the least recently used go first.
#pragma once

#include <flowkeel/dpi/tokens/format.hh>
#include <flowkeel/state/partition.hh>

#include <list>

namespace flowkeel::dpi {

class ObjectStore {
 public:
  using Name = std::pair<Block, Block>;  // resource and variant

  void set_limit(size_t bytes);
  void store(const Name& name, Bytes object, uint32_t seconds, Millis now);
  // Empty on a miss. Valid until the next change.
  Bytes fetch(const Name& name, Millis now);
  void purge(Block resource);

  size_t size() const { return objects_.size(); }
  size_t bytes() const { return bytes_; }

  uint64_t hits = 0;
  uint64_t misses = 0;

 private:
  struct Stored {
    std::vector<uint8_t> object;
    Millis since;
    Millis lifetime;
    std::list<Name>::iterator recency;
  };
  using Objects = std::map<Name, Stored>;

  Objects::iterator erase(Objects::iterator entry);

  Objects objects_;
  std::list<Name> by_recency_;
  size_t bytes_ = 0;
  size_t limit_ = 0;
};

}  // namespace flowkeel::dpi
