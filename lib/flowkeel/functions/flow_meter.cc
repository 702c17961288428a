#include <flowkeel/functions/flow_meter.hh>

namespace flowkeel {

inline void FlowMeter::count(Direction direction, const Work& work, size_t length) {
  FlowKey key = oriented(work.flow.key, direction);
  auto entry = flows.look_up(key, work.hash);
  Usage usage = entry ? *entry : Usage{key};
  usage.packets[index(direction)]++;
  usage.bytes[index(direction)] += length;
  if (entry) {
    flows.update(entry, usage, timeout);
  } else {
    flows.insert(usage, timeout);
  }
}

void FlowMeter::process(Direction direction, std::span<Work> batch) {
  uint64_t passed = 0;
  uint64_t passed_bytes = 0;
  for_each_flow(
      flows, batch, [&](const Flow& flow) { return oriented(flow.key, direction); },
      [&](Work& work) {
        // A monitor only watches: it passes whatever is well formed, under a portless key if need be.
        if (work.drop != Drop::kNone && work.drop != Drop::kFragment && work.drop != Drop::kUnsupported) {
          return work.drop;
        }
        size_t length = ip::length(work.ip);
        count(direction, work, length);
        passed++;
        passed_bytes += length;
        work.output = index(direction);
        return Drop::kNone;
      });
  if (passed == 0) return;
  packets.add(passed);
  bytes.add(passed_bytes);
}

}  // namespace flowkeel
