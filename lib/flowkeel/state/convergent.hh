// State that several active instances change at once. docs/convergent.md is the manual, and geo.hh has the objects.
#pragma once

#include <flowkeel/state/codec.hh>
#include <flowkeel/state/partition.hh>

namespace flowkeel {

// What an instance knows of its place among the others.
struct Seat {
  static constexpr uint8_t kNone = 0xff;
  static constexpr unsigned kMost = 16;

  // Ports are leased in 64 blocks, each made of every 64th run of 16 ports.
  static uint64_t block_of(uint16_t port) { return uint64_t{1} << port / 16 % 64; }

  uint8_t number = kNone;
  uint64_t blocks = 0;  // those that it may hand out now
  uint64_t time = 0;    // milliseconds, on a clock that the instances keep together
  uint32_t round = 0;   // see Convergent::collect()
};

// Changes on their way to other instances. Merging one twice, or two in either order, comes to the same.
class Deltas {
 public:
  // Begins one, which the caller must fill.
  Writer add(size_t size) {
    bytes.resize(bytes.size() + sizeof object + size);
    Writer out(&bytes[bytes.size() - sizeof object - size]);
    out.put(object);
    return out;
  }

  uint16_t object = 0;
  std::vector<uint8_t> bytes;
};

class Convergent {
 public:
  using Declare = std::function<void(const std::string& suffix, Object&)>;

  Convergent() = default;
  Convergent(const Convergent&) = delete;
  Convergent& operator=(const Convergent&) = delete;
  virtual ~Convergent() = default;

  // Null unless it is being shared.
  const Seat* seat = nullptr;
  // Changes, its own or others', for which it had no room. Soft.
  uint64_t refusals = 0;

  // Names the ordinary objects that hold it, so that a chain can protect them.
  virtual void declare(const Declare& declare) = 0;
  virtual uint64_t kind() const = 0;
  // This copy has begun to serve.
  virtual void wake() {}
  // About how many bytes flush() would add.
  virtual size_t unsent() const = 0;
  // Adds the latest value of all that has changed here.
  virtual void flush(Deltas& out) = 0;
  // Adds about `bytes` of the whole state, from `cursor` on. True when none is left.
  virtual bool scan(uint64_t& cursor, Deltas& out, size_t bytes) = 0;
  virtual bool merge(Reader& in) = 0;

  // A bounded step of forgetting what was deleted before `round`, of which all instances now know.
  virtual void collect(uint32_t /*round*/) {}
  virtual size_t tombstones() const { return 0; }
  // New entries get this generation, which is above that of any that has been forgotten.
  virtual uint64_t generation() const { return 0; }
  virtual void raise_generation(uint64_t) {}
};

}  // namespace flowkeel
