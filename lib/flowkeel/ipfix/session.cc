#include <flowkeel/ipfix/session.hh>

namespace flowkeel::ipfix {
namespace {

constexpr size_t kMessageHeader = 16, kSetHeader = 4;
constexpr uint16_t kVersion = 10, kTemplateSet = 2;

}  // namespace

Session::Session(std::span<const Template> templates, Send send)
    : send_(std::move(send)), message_(kMessageHeader) {
  for (Template kind : templates) write_template(kind, templates_);
}

// Templates and sequence numbers belong to an observation domain.
void Session::configure(const Settings& settings) {
  if (settings.domain != settings_.domain) {
    sequence_ = 0;
    templates_sent_.reset();
  }
  settings_ = settings;
}

void Session::send(std::span<const Record> records, uint64_t now) {
  // Unsigned, so they are also due when the clock has been set back.
  if (!templates_sent_ || now - *templates_sent_ >= settings_.template_interval_ms) {
    begin_set(kTemplateSet);
    append(templates_);
    if (flush(now)) templates_sent_ = now;
  }
  for (const Record& record : records) {
    auto id = static_cast<uint16_t>(record.kind);
    bool same_set = in_message_ != 0 && load<Be16>(&message_[set_]).value() == id;
    if (message_.size() + (same_set ? 0 : kSetHeader) + record.size > settings_.message_size) flush(now);
    if (!same_set || in_message_ == 0) begin_set(id);
    append(record.bytes());
    in_message_++;
  }
  if (in_message_ != 0) flush(now);
}

void Session::begin_set(uint16_t id) {
  set_ = message_.size();
  message_.resize(set_ + kSetHeader);
  store(&message_[set_], Be16::of(id));
}

void Session::append(Bytes bytes) {
  message_.insert(message_.end(), bytes.begin(), bytes.end());
  store(&message_[set_ + 2], Be16::of(message_.size() - set_));
}

// Records that could not be sent use up their numbers, so that the collector sees the gap.
bool Session::flush(uint64_t now) {
  store(message_.data(), Be16::of(kVersion));
  store(&message_[2], Be16::of(message_.size()));
  store_be32(&message_[4], now / 1000);
  store_be32(&message_[8], sequence_);
  store_be32(&message_[12], settings_.domain);
  bool sent = send_(message_);
  counts_.messages += sent ? 1 : 0;
  (sent ? counts_.records : counts_.lost) += in_message_;
  sequence_ += std::exchange(in_message_, 0);
  message_.resize(kMessageHeader);
  return sent;
}

}  // namespace flowkeel::ipfix
