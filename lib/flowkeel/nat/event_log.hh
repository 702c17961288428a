// Turns what one shard of a NAT does into IPFIX records (RFC 8158). See docs/monitor.md.
#pragma once

#include <flowkeel/ipfix/outbox.hh>
#include <flowkeel/nat/nat.hh>

namespace flowkeel::nat {

// It changes no state, so a replay need not repeat what it does.
class EventLog : public ipfix::Outbox {
 public:
  static constexpr Millis kRefusalGap = 100;

  // The limits are the whole NAT's, as they were configured.
  struct Limits {
    uint32_t capacity;
    uint32_t capacity6;
    uint32_t host_limit;
  };

  // `nat` must have its translators. The clock gives milliseconds since 1970.
  EventLog(Nat& nat, Limits limits, std::function<uint64_t()> clock);

  // For a batch that the NAT has processed. Each kind of refusal is reported once in kRefusalGap.
  void note_refusals(unsigned side, std::span<const Work> batch);

 private:
  template <class Key>
  void note_refusal(const Translator<Key>& translator, const Work& work, uint32_t capacity);

  Nat& nat_;
  Limits limits_;
  std::function<uint64_t()> clock_;
  std::array<std::optional<Millis>, static_cast<size_t>(Drop::kCount)> reported_at_;
};

}  // namespace flowkeel::nat
