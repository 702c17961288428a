// Packs records into messages for one collector (RFC 7011, sections 3 and 10.3). It does no I/O and reads no clock.
#pragma once

#include <flowkeel/ipfix/records.hh>

#include <functional>
#include <utility>

namespace flowkeel::ipfix {

class Session {
 public:
  struct Settings {
    uint32_t domain = 0;
    size_t message_size = 1452;  // at least kSmallestMessage
    uint32_t template_interval_ms = 30'000;
  };
  static constexpr size_t kSmallestMessage = 512;

  struct Counts {
    uint64_t messages = 0;
    uint64_t records = 0;
    uint64_t lost = 0;  // records whose message could not be sent
  };

  // Sends a message, or returns false at once.
  using Send = std::function<bool(Bytes)>;

  Session(std::span<const Template> templates, Send send);

  void configure(const Settings& settings);
  // Sends the templates if they are due, and then all of `records`. `now` is in milliseconds since 1970.
  void send(std::span<const Record> records, uint64_t now);
  const Counts& counts() const { return counts_; }

 private:
  void begin_set(uint16_t id);
  void append(Bytes bytes);
  bool flush(uint64_t now);

  Settings settings_;
  Send send_;
  std::vector<uint8_t> templates_;
  std::optional<uint64_t> templates_sent_;
  std::vector<uint8_t> message_;
  size_t set_ = 0;  // where the last set of the message begins
  uint32_t in_message_ = 0;
  uint32_t sequence_ = 0;
  Counts counts_;
};

}  // namespace flowkeel::ipfix
