#include <flowkeel/rewriters/edited_stream.hh>

#include <algorithm>

namespace flowkeel {
namespace {

// No window is larger (RFC 7323, 2.3), and at twice this an old edit would seem to lie ahead.
constexpr int32_t kLargestWindow = 1 << 30;

// SACK blocks need not be aligned, so the whole header is summed.
template <class Change>
void change_header(uint8_t* header, Change change) {
  Bytes bytes(header, tcp::header_size(header));
  uint16_t before = fold(sum_words(bytes));
  change();
  if (uint16_t after = fold(sum_words(bytes)); after != before)
    adjust_checksum(header + tcp::kChecksum, difference(before, after));
}

}  // namespace

void EditedStream::forget_oldest() {
  shift += edits[0].size - edits[0].removed;
  std::shift_left(edits.begin(), edits.end(), 1);
  count--;
}

void EditedStream::add(uint32_t start, uint8_t removed, std::string_view text) {
  if (count == edits.size()) forget_oldest();
  Edit& edit = edits[count++] = {start, removed};
  edit.size = text.copy(edit.text.data(), edit.text.size());
}

bool EditedStream::acknowledge(uint32_t number) {
  if (sequence_distance(number, acknowledged) <= 0) return false;
  acknowledged = number;
  while (count > 0 && sequence_distance(number, edits[0].end()) > kLargestWindow) forget_oldest();
  return true;
}

// An edit's last byte goes with the last byte that it replaces, so that neither end counts it complete alone.
uint32_t EditedStream::shifted(uint32_t number) const {
  uint32_t sum = shift;
  for (const Edit& edit : kept()) {
    int32_t offset = sequence_distance(number, edit.start);
    if (offset <= 0) break;
    if (offset < edit.removed) return edit.start + sum + std::min(offset, edit.size - 1);
    sum += edit.size - edit.removed;
  }
  return number + sum;
}

uint32_t EditedStream::unshifted(uint32_t number, Round round) const {
  uint32_t sum = shift;
  for (const Edit& edit : kept()) {
    int32_t offset = sequence_distance(number, edit.start + sum);
    if (offset <= 0) break;
    if (offset < edit.size)
      return edit.start + std::min(offset, edit.removed - (round == Round::kUp ? 0 : 1));
    sum += edit.size - edit.removed;
  }
  return number - sum;
}

bool EditedStream::overlaps(uint32_t start, size_t size) const {
  return std::ranges::any_of(kept(), [&](const Edit& edit) {
    return sequence_distance(edit.end(), start) > 0 && sequence_distance(start + size, edit.start) > 0;
  });
}

void EditedStream::apply(uint32_t start, Bytes payload, std::vector<uint8_t>& out) const {
  auto within = [&](uint32_t number) {
    return std::clamp<int32_t>(sequence_distance(number, start), 0, payload.size());
  };
  int32_t done = 0;
  for (const Edit& edit : kept()) {
    int32_t from = within(edit.start);
    int32_t to = within(edit.end());
    if (from >= to) continue;
    out.insert(out.end(), payload.begin() + done, payload.begin() + from);
    uint32_t base = shifted(edit.start);
    out.insert(out.end(), edit.text.begin() + (shifted(start + from) - base),
               edit.text.begin() + (shifted(start + to) - base));
    done = to;
  }
  out.insert(out.end(), payload.begin() + done, payload.end());
}

void EditedStream::shift_sequence(uint8_t* header) const {
  uint8_t* field = header + tcp::kSequence;
  change_header(header, [&] { store_be32(field, shifted(load_be32(field))); });
}

void EditedStream::unshift_acknowledgments(uint8_t* header) const {
  auto unshift = [&](size_t at, Round round) {
    store_be32(header + at, unshifted(load_be32(header + at), round));
  };
  change_header(header, [&] {
    unshift(tcp::kAcknowledgment, Round::kDown);
    size_t end = tcp::header_size(header);
    for (size_t at = tcp::kSize, size = 0; at + 1 < end && header[at] != tcp::kEndOfOptions; at += size) {
      size = header[at] == tcp::kNoOperation ? 1 : header[at + 1];
      if (size == 0 || at + size > end) break;
      for (size_t block = at + 2; header[at] == tcp::kSack && block + 8 <= at + size; block += 8) {
        unshift(block, Round::kUp);
        unshift(block + 4, Round::kDown);
      }
    }
  });
}

}  // namespace flowkeel
