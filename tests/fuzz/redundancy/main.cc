// Whatever else the two ends are sent, a packet that one encodes comes out of the other whole or not at all.
#include <flowkeel/redundancy/link_end.hh>

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace flowkeel;
  using redundancy::Buffer;
  FuzzedDataProvider script(data, size);
  std::array<redundancy::LinkEnd, 2> ends;
  if (!ends[0].allocate(redundancy::kLeastBits, 1) || !ends[1].allocate(redundancy::kLeastBits, 2)) return 0;
  auto deliver = [&](size_t to, Bytes bytes) {
    Buffer wire(bytes.begin(), bytes.end());
    const bool damaged = script.ConsumeBool();
    if (damaged) wire[script.ConsumeIntegral<uint8_t>() % wire.size()] = script.ConsumeIntegral<uint8_t>();
    const Bytes out = ends[to].receive(wire).packet;
    return damaged ? Buffer() : Buffer(out.begin(), out.end());
  };
  while (script.remaining_bytes() > 0) {
    const size_t from = script.ConsumeIntegralInRange<size_t>(0, 1);
    Buffer packet(ip::kSize + script.ConsumeIntegralInRange<size_t>(0, 30'000));
    const auto start = script.ConsumeIntegral<uint16_t>();
    for (size_t at = ip::kSize; at < packet.size(); at++) packet[at] = (start + at) * (start + at) >> 7;
    ip::write_header(packet.data(), packet.size(), script.ConsumeIntegral<uint8_t>(), {1}, {2});
    if (const Buffer out = deliver(1 - from, ends[from].send(packet)); !out.empty() && out != packet)
      std::abort();
    if (script.ConsumeBool()) deliver(from, ends[1 - from].acknowledge({2}, {1}));
  }
  return 0;
}
