// How instances of a firewall share connections. Each may see only one direction, so none checks windows.
#pragma once

#include <flowkeel/firewall/filter.hh>
#include <flowkeel/geo/flow_table.hh>

namespace flowkeel::firewall {

// All that either has seen.
inline Course joined(const Course& one, const Course& other) {
  auto rank = [](const Course& course) { return std::pair(course.origin(), geo::rank_of(course.opening)); };
  const bool alike = one.origin() == other.origin() && one.opening == other.opening;
  Course course = alike || rank(one) < rank(other) ? one : other;
  course.marks |= (one.marks | other.marks) & Course::kAnswered;
  course.tcp.sent = one.tcp.sent | other.tcp.sent;
  course.tcp.doubts = std::max(one.tcp.doubts, other.tcp.doubts);
  for (const unsigned end : {0, 1})
    course.tcp.offer(end, std::min(one.tcp.scales >> 4 * end & 15, other.tcp.scales >> 4 * end & 15));
  return course;
}

template <class Key>
class SharedConnections : public geo::FlowTable<Connection<Key>> {
  using Record = Connection<Key>;

 public:
  SharedConnections(Connections<Key>& table, const CurrentRegime& current)
      : geo::FlowTable<Record>(table, {.join = join,
                                       .timeout =
                                           [&current](const Record& record) {
                                             return timeout_in(current.regime()->settings, record);
                                           }}),
        table_(table) {}

  // Changes when another instance tells of the packet's connection. Nothing if that could not save the packet.
  std::optional<uint64_t> knowledge_of(Direction direction, Bytes packet, Drop drop) const {
    BasicFlow<Key> flow;
    if (parse_flow(packet, flow) != Drop::kNone || table_.capacity() == 0) return std::nullopt;
    const bool judged =
        drop == Drop::kPolicy && !(flow.kind == Flow::kTcp && TcpProgress::opens(flow.tcp_flags));
    if (!judged && drop != Drop::kNoFlow && drop != Drop::kBadState) return std::nullopt;
    const Record* record = table_.peek(oriented(flow.key, direction));
    return record != nullptr ? codec::hash(record->course, 0) : 0;
  }

 private:
  static Record join(const Record& one, const Record& other) {
    return {one.flow, joined(one.course, other.course), 0, {}, {}};
  }

  // Until its next packet, when the rules have their say.
  static Millis timeout_in(const Settings& settings, const Record& record) {
    const uint8_t protocol = record.flow.protocol();
    if (protocol != ip::kTcp) return timeout_of(protocol, {}, settings.timeouts);
    return record.course.alive(protocol) ? settings.timeouts.tcp : settings.timeouts.tcp_opening;
  }

  const Connections<Key>& table_;
};

}  // namespace flowkeel::firewall
