// Parses both directions of an HTTP/1 connection, with libhtp and the settings that Suricata has by default.
#pragma once

#include <flowkeel/dpi/tokens/format.hh>

struct htp_connp_t;
struct htp_tx_t;

namespace flowkeel::dpi {

struct HttpHead {
  bool plausible = false;  // a request line has a known method or version
  std::string line;
  std::string protocol;
  std::string method;
  std::string target;  // as it was sent
  std::string uri;     // normalised
  std::string host;    // in lower case, with no port
  std::string status;
  std::string reason;
  std::string raw_fields;
  std::vector<std::pair<std::string, std::string>> fields;  // those of one name are joined

  // `name` is in lower case. Null if there is none.
  const std::string* field(std::string_view name) const;
};

class HttpListener {
 public:
  virtual ~HttpListener() = default;
  // Only the parts of the first line are filled in.
  virtual void on_line(Side side, const HttpHead& head) = 0;
  virtual void on_head(Side side, const HttpHead& head) = 0;
  // With no chunk framing, but with any content coding.
  virtual void on_body(Side side, Bytes bytes) = 0;
  virtual void on_end(Side side) = 0;
};

class HttpParser {
 public:
  explicit HttpParser(HttpListener& listener);
  ~HttpParser();

  // False if the connection cannot be followed further, or has passed a limit.
  [[nodiscard]] bool feed(Side side, Bytes bytes);
  void finish(Side side);
  // After CONNECT or an upgrade, what follows is not HTTP.
  bool tunnelled() const { return tunnelled_; }
  // What came behind the request that opened the tunnel.
  std::string take_unparsed() { return std::exchange(unparsed_[kClient], {}); }
  // An estimate.
  size_t memory() const;

 private:
  friend struct HttpHooks;

  void restart();
  bool parse(Side side, Bytes bytes);
  bool give(Side side, Bytes bytes);
  void collect();

  HttpListener& listener_;
  htp_connp_t* parser_ = nullptr;
  std::array<std::string, 2> unparsed_;  // waiting for the other side
  std::array<HttpHead, 2> heads_;
  std::vector<htp_tx_t*> finished_;
  size_t open_ = 0;  // transactions
  size_t collected_ = 0;
  size_t field_bytes_ = 0;  // of those that are open
  bool tunnelled_ = false;
  bool owes_return_ = false;
};

}  // namespace flowkeel::dpi
