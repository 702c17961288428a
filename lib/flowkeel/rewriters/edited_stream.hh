// One direction of a TCP connection in which a helper has replaced some bytes.
#pragma once

#include <flowkeel/net/flow.hh>

#include <string_view>
#include <vector>

namespace flowkeel {

// How far sequence number `a` lies after `b`.
inline int32_t sequence_distance(uint32_t a, uint32_t b) { return static_cast<int32_t>(a - b); }

// It keeps the replacements themselves until they are acknowledged, so a retransmission gives the receiver the
// same bytes at the same numbers however it is cut into segments. Numbers are the sender's unless they are called
// shifted.
struct EditedStream {
  struct Edit {
    uint32_t start = 0;
    uint8_t removed = 0;  // at least 1, as is `size`
    uint8_t size = 0;
    std::array<char, 23> text{};

    uint32_t end() const { return start + removed; }
    void describe(auto& field) {
      field("start", start);
      field("removed", removed);
      field("size", size);
      field("text", text);
    }
  };

  FlowKey flow;
  uint32_t first = 0;  // the first byte that the helper saw
  uint32_t next = 0;   // the first that it has not seen
  uint32_t acknowledged = 0;
  uint32_t shift = 0;     // what the edits that are no longer kept add up to
  bool mid_line = false;  // whether the byte before `next` was no line feed
  uint8_t count = 0;
  std::array<Edit, 4> edits{};  // oldest first

  // False while every place holds an edit that has not been acknowledged.
  bool has_room() const {
    return count < edits.size() || sequence_distance(acknowledged, edits[0].end()) >= 0;
  }
  // There must be room, and `start` must lie after every earlier edit.
  void add(uint32_t start, uint8_t removed, std::string_view text);
  // False if it is no news.
  bool acknowledge(uint32_t number);

  // Where a byte lies for the receiver.
  uint32_t shifted(uint32_t number) const;
  // The inverse. Inside an edit it may fall between two of the sender's numbers.
  enum class Round : uint8_t { kDown, kUp };
  uint32_t unshifted(uint32_t number, Round round = Round::kDown) const;

  bool overlaps(uint32_t start, size_t size) const;
  // Appends what the receiver gets for the sender's `payload`, which begins at `start`.
  void apply(uint32_t start, Bytes payload, std::vector<uint8_t>& out) const;

  // These take a whole TCP header, and keep its checksum right. One is for the sender's segments.
  void shift_sequence(uint8_t* header) const;
  // The other is for the receiver's, whose SACK blocks it also changes (RFC 2018).
  void unshift_acknowledgments(uint8_t* header) const;

  FlowKey key(unsigned) const { return flow; }
  void describe(auto& field) {
    field("flow", flow);
    field("first", first);
    field("next", next);
    field("acknowledged", acknowledged);
    field("shift", shift);
    field("mid_line", mid_line);
    field("count", count);
    field("edits", edits);
  }

 private:
  std::span<const Edit> kept() const { return {edits.data(), std::min<size_t>(count, edits.size())}; }
  void forget_oldest();
};

}  // namespace flowkeel
