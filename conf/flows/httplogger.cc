// HttpLogger
//
// Prints the client and the first line of each HTTP request to port 80, or to whatever FILTER says. It skips bodies by
// their Content-Length, and gives up on a connection with a chunked one, or with a head of more than 8 KiB.
#include "elements/tcp/flowelement.hh"

using namespace flowkeel;

// A connection's context is the offset of its next request.
class HttpLogger : public FlowElement<uint64_t> {
 public:
  const char* class_name() const override { return "HttpLogger"; }

  int set_up(Args&, ErrorHandler*) override {
    _settings.buffer[tcp::kServer] = 0;
    _settings.history = kLongestHead;
    const tcp::Event request =
        define(tcp::kNewData, [](Stream& stream) { return !next_head(stream).empty(); });
    on(request, [](Stream& stream) {
      for (std::string head; !(head = next_head(stream)).empty();) log(stream, head);
    });
    return _settings.syn_filter.compile("tcp port 80").empty() ? 0 : -1;
  }

 private:
  static constexpr size_t kLongestHead = 8 << 10;

  // Empty until it is whole.
  static std::string next_head(Stream& stream) {
    std::array<uint8_t, kLongestHead> bytes;
    const std::string text(bytes.data(), bytes.data() + stream.peek(tcp::kClient, context(stream), bytes));
    const size_t end = text.find("\r\n\r\n");
    if (end == std::string::npos && text.size() == kLongestHead) stream.stop();
    return end == std::string::npos ? "" : text.substr(0, end + 4);
  }

  static void log(Stream& stream, const std::string& head) {
    const String line = String(head.data(), head.find('\r')).printable();
    if (!replaying()) click_chatter("%s %s", stream.endpoint(tcp::kClient).c_str(), line.c_str());
    const String lower = String(head.data(), head.size()).lower();
    const int field = lower.find_left("\r\ncontent-length:");
    const uint64_t body = field < 0 ? 0 : strtoull(&head[field + 17], nullptr, 10);
    context(stream) += head.size() + body;
    if (lower.find_left("\r\ntransfer-encoding:") >= 0 || body > UINT64_MAX / 2) stream.stop();
  }
};

EXPORT_ELEMENT(HttpLogger)
