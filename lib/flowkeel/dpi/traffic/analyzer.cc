#include <flowkeel/dpi/traffic/analyzer.hh>
#include <flowkeel/dpi/traffic/client_hello.hh>

namespace flowkeel::dpi {
namespace {

constexpr size_t kLongestStart = 64 << 10;
constexpr char kTlsHandshake = 22;

constexpr std::pair<std::string_view, Buffer> kFieldBuffers[] = {{"host", Buffer::kRawHost},
                                                                 {"user-agent", Buffer::kUserAgent},
                                                                 {"referer", Buffer::kReferer},
                                                                 {"accept", Buffer::kAccept},
                                                                 {"accept-encoding", Buffer::kAcceptEncoding},
                                                                 {"accept-language", Buffer::kAcceptLanguage},
                                                                 {"connection", Buffer::kConnection},
                                                                 {"content-length", Buffer::kContentLength},
                                                                 {"content-type", Buffer::kContentType},
                                                                 {"location", Buffer::kLocation},
                                                                 {"server", Buffer::kServerHeader}};

Buffer body_of(Side side) { return side == kClient ? Buffer::kRequestBody : Buffer::kResponseBody; }

}  // namespace

bool Analyzer::feed(Side side, Bytes bytes) {
  if (bytes.empty()) return true;
  const bool turn = std::exchange(speaker_, side) != side;
  if (wanted[side][number(Buffer::kPayload)]) {
    if (turn && sizes_[side] != 0)
      entries[side].push_back({Entry::kTurn, Buffer::kPayload, false, sizes_[side]});
    entries[side].push_back(
        {Entry::kData, Buffer::kPayload, false, sizes_[side], std::string(text_of(bytes))});
  }
  sizes_[side] += bytes.size();
  parse(side, bytes);
  return !broken_;
}

// A server that speaks first is neither HTTP's nor TLS's, but one may answer a request that it has only begun to get.
void Analyzer::recognise(Side side, Bytes bytes) {
  if (side == kServer) {
    if (sizes_[kClient] == 0) protocol_ = Protocol::kOther;
    return;
  }
  start_ += text_of(bytes);
  const size_t first = start_.find_first_not_of(" \t\r\n");
  if (first == std::string::npos) return start_.clear();
  const char letter = folded(start_[first]);
  protocol_ = letter >= 'a' && letter <= 'z' ? Protocol::kHttp
              : letter == kTlsHandshake      ? Protocol::kTls
                                             : Protocol::kOther;
  if (protocol_ == Protocol::kHttp) http_ = std::make_unique<HttpParser>(static_cast<HttpListener&>(*this));
  const std::string start = std::exchange(start_, {});
  parse(side, bytes_of(start).subspan(first));
}

void Analyzer::parse(Side side, Bytes bytes) {
  if (protocol_ == Protocol::kUnknown) return recognise(side, bytes);
  if (protocol_ == Protocol::kHttp) {
    const bool sound = http_->feed(side, bytes) && !foreign_;
    broken_ = broken_ || (!sound && is_http_);
    if (sound && !http_->tunnelled()) return;
    // A tunnel may carry TLS, whose name counts too.
    start_ = http_->take_unparsed();
    protocol_ = sound ? Protocol::kTls : Protocol::kOther;
    http_.reset();
    if (!start_.empty()) parse(kClient, {});
  } else if (protocol_ == Protocol::kTls && side == kClient) {
    const std::optional<std::string> name = server_name_in(bytes_of(start_ += text_of(bytes)));
    broken_ = broken_ || (!name && start_.size() > kLongestStart);
    if (!name) return;
    protocol_ = Protocol::kOther;
    start_ = {};
    if (name->empty()) return;
    begin_message(kClient);
    add_whole(kClient, Buffer::kServerName, *name);
    add_site(*name, "/");
  }
}

void Analyzer::skip(Side side, uint64_t bytes) {
  sizes_[side] += bytes;
  protocol_ = Protocol::kOther;
  http_.reset();
}

void Analyzer::finish(Side side) {
  if (http_) http_->finish(side);
}

size_t Analyzer::memory() const {
  size_t size = start_.size() + (http_ ? http_->memory() : 0);
  for (const Body& body : bodies_) size += body.inflater ? Inflater::kMemory : 0;
  return size;
}

void Analyzer::add_whole(Side side, Buffer buffer, std::string bytes) {
  if (wanted[side][number(buffer)])
    entries[side].push_back({Entry::kData, buffer, true, 0, std::move(bytes)});
}

// With no line break but the one that ends the host, a keyword that has one can match only there.
void Analyzer::add_site(std::string_view host, std::string uri) {
  while (host.ends_with('.')) host.remove_suffix(1);
  std::erase(uri, '\n');
  add_whole(kClient, Buffer::kSite, "." + folded(host) + "\n" + (uri.starts_with('/') ? "" : "/") + uri);
}

void Analyzer::begin_message(Side side) {
  if ((wanted[side] >> 1).any()) entries[side].push_back({Entry::kMessage});
  bodies_[side] = {wanted[side][number(body_of(side))], 0, nullptr};
}

void Analyzer::on_line(Side side, const HttpHead& head) {
  if (side == kClient && !is_http_ && !foreign_) (head.plausible ? is_http_ : foreign_) = true;
  if (foreign_) return;
  begin_message(side);
  add_whole(side, Buffer::kProtocol, head.protocol);
  if (side == kClient) {
    add_whole(side, Buffer::kRequestLine, head.line);
    add_whole(side, Buffer::kMethod, head.method);
    add_whole(side, Buffer::kRawUri, head.target);
    add_whole(side, Buffer::kUri, head.uri);
  } else {
    add_whole(side, Buffer::kResponseLine, head.line);
    add_whole(side, Buffer::kStatusCode, head.status);
    add_whole(side, Buffer::kStatusText, head.reason);
  }
  if (observer_ != nullptr) observer_->on_line(side, head);
}

void Analyzer::on_head(Side side, const HttpHead& head) {
  if (foreign_) return;
  const std::string_view cookie = side == kClient ? "cookie" : "set-cookie";
  std::string lines;
  std::string names = "\r\n";
  for (const auto& [name, value] : head.fields) {
    const std::string lower = folded(name);
    names.append(name).append("\r\n");
    if (lower == cookie) add_whole(side, Buffer::kCookie, value);
    if (lower != cookie) lines.append(name).append(": ").append(value).append("\r\n");
    for (auto [known, buffer] : kFieldBuffers) {
      if (lower == known) add_whole(side, buffer, value);
    }
  }
  if (!lines.empty()) add_whole(side, Buffer::kHeader, lines);
  add_whole(side, Buffer::kRawHeader, head.raw_fields);
  add_whole(side, Buffer::kHeaderNames, names + "\r\n");
  if (!head.host.empty()) add_whole(side, Buffer::kHost, head.host);
  if (side == kClient) add_site(head.host, head.uri);
  const std::string* coding = head.field("content-encoding");
  if (bodies_[side].wanted && coding != nullptr && Inflater::knows(*coding))
    bodies_[side].inflater = std::make_unique<Inflater>();
  if (observer_ != nullptr) observer_->on_head(side, head);
}

void Analyzer::on_body(Side side, Bytes bytes) {
  if (observer_ != nullptr) observer_->on_body(side, bytes);
  Body& body = bodies_[side];
  if (!body.wanted || broken_) return;
  std::optional<std::string> plain = body.inflater ? body.inflater->take(bytes) : std::string(text_of(bytes));
  broken_ = !plain;
  if (!plain || plain->empty()) return;
  const uint64_t offset = std::exchange(body.size, body.size + plain->size());
  entries[side].push_back({Entry::kData, body_of(side), false, offset, std::move(*plain)});
}

void Analyzer::on_end(Side side) {
  Body& body = bodies_[side];
  if (body.size != 0) entries[side].push_back({Entry::kData, body_of(side), true, body.size});
  body.inflater.reset();
  if (observer_ != nullptr) observer_->on_end(side);
}

}  // namespace flowkeel::dpi
