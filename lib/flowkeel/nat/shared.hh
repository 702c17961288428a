// How instances of a NAT share mappings. Each hands out only the ports that are leased to it.
#pragma once

#include <flowkeel/geo/flow_table.hh>
#include <flowkeel/nat/translator.hh>

namespace flowkeel::nat {

template <class Key>
class SharedMappings : public geo::FlowTable<Mapping<Key>, 2> {
  using Record = Mapping<Key>;

 public:
  explicit SharedMappings(Translator<Key>& translator)
      : geo::FlowTable<Record, 2>(
            translator.mappings, {.join = join,
                                  .timeout =
                                      [&timeouts = translator.behaviour().timeouts](const Record& record) {
                                        return record.shared
                                                   ? timeouts.tcp
                                                   : timeout_of(record.protocol(), record.progress, timeouts);
                                      }}),
        translator_(translator) {
    translator.lessee = this;
  }

  // Changes when another instance tells of the packet's flow. Nothing if that could not save the packet.
  std::optional<uint64_t> knowledge_of(unsigned side, Bytes packet, Drop drop) const {
    BasicFlow<Key> flow;
    if ((drop != Drop::kNoFlow && drop != Drop::kFiltered) || parse_flow(packet, flow) != Drop::kNone)
      return std::nullopt;
    return translator_.entries_for(flow.key, side);
  }

 private:
  // Two differ in their public port only if both instances had the flow's first packets.
  static Record join(const Record& one, const Record& other) {
    if (one.keys != other.keys || one.peer != other.peer) {
      auto rank = [](const Record& record) {
        return geo::rank_of(Record{record.keys, record.peer, record.role, false, {}});
      };
      return rank(one) < rank(other) ? other : one;
    }
    Record record = one;
    record.shared = one.shared || other.shared;
    record.progress.bits |= other.progress.bits;
    return record;
  }

  const Translator<Key>& translator_;
};

}  // namespace flowkeel::nat
