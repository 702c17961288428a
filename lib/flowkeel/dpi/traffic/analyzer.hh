// Sorts a connection's bytes into the buffers that rules look at.
#pragma once

#include <flowkeel/dpi/traffic/http.hh>
#include <flowkeel/dpi/traffic/inflater.hh>

namespace flowkeel::dpi {

class Analyzer : private HttpListener {
 public:
  // `observer` is told of HTTP too.
  explicit Analyzer(HttpListener* observer = nullptr) : observer_(observer) {}

  // False if the connection can no longer be inspected.
  [[nodiscard]] bool feed(Side side, Bytes bytes);
  // For a capture that lacks some bytes. Only the payload is followed afterwards.
  void skip(Side side, uint64_t bytes);
  void finish(Side side);
  size_t memory() const;

  std::array<BufferSet, 2> wanted;
  std::array<std::vector<Entry>, 2> entries;  // for the caller to empty

 private:
  enum class Protocol : uint8_t { kUnknown, kHttp, kTls, kOther };

  struct Body {
    bool wanted = false;
    uint64_t size = 0;
    std::unique_ptr<Inflater> inflater;
  };

  void recognise(Side side, Bytes bytes);
  void parse(Side side, Bytes bytes);
  void begin_message(Side side);
  void add_whole(Side side, Buffer buffer, std::string bytes);
  void add_site(std::string_view host, std::string uri);
  void on_line(Side side, const HttpHead& head) override;
  void on_head(Side side, const HttpHead& head) override;
  void on_body(Side side, Bytes bytes) override;
  void on_end(Side side) override;

  HttpListener* observer_;
  Protocol protocol_ = Protocol::kUnknown;
  std::optional<Side> speaker_;
  std::array<uint64_t, 2> sizes_{};
  std::string start_;  // of the client's bytes, until the protocol or the server's name is known
  std::unique_ptr<HttpParser> http_;
  std::array<Body, 2> bodies_;
  // By the first line, which may be of another protocol.
  bool is_http_ = false;
  bool foreign_ = false;
  bool broken_ = false;
};

}  // namespace flowkeel::dpi
