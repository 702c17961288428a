#include <flowkeel/dpi/gateway/web_cache.hh>

#include <fmt/format.h>
#include <openssl/hmac.h>

#include <ctime>

namespace flowkeel::dpi {
namespace {

constexpr size_t kMostVarying = 1 << 16;
constexpr uint64_t kLongestLife = kLongestTimeout / 1000;
constexpr size_t kObjectHeader = 2 * sizeof(Block) + 8 + 4 + 4;

// The members of a comma-separated field, in lower case.
std::vector<std::string> members_of(const HttpHead& head, std::string_view name) {
  std::vector<std::string> members(1);
  const std::string* value = head.field(name);
  for (char letter : value == nullptr ? "" : *value) {
    if (letter == ',') members.emplace_back();
    if (letter != ',' && letter != ' ' && letter != '\t' && letter != '"') members.back() += folded(letter);
  }
  std::erase(members, "");
  return members;
}

bool has_any(const HttpHead& head, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return head.field(name) != nullptr; });
}

// A Cache-Control directive's argument; 0 if it has none that is a number.
std::optional<uint64_t> directive(const HttpHead& head, std::string_view name) {
  for (std::string_view member : members_of(head, "cache-control")) {
    if (member.substr(0, member.find('=')) == name)
      return parse_number(member.substr(std::min(member.size(), name.size() + 1)), UINT32_MAX).value_or(0);
  }
  return std::nullopt;
}

std::optional<int64_t> date_in(const HttpHead& head, std::string_view name) {
  std::tm parts{};
  const std::string* text = head.field(name);
  if (text == nullptr || strptime(text->c_str(), "%a, %d %b %Y %H:%M:%S GMT", &parts) == nullptr)
    return std::nullopt;
  return timegm(&parts);
}

// Only what the server states: a guess could serve one user's page to another.
uint64_t lifetime_of(const HttpHead& head, uint64_t now) {
  for (std::string_view name : {"private", "no-store", "no-cache"}) {
    if (directive(head, name)) return 0;
  }
  const bool varies_freely = std::ranges::count(members_of(head, "vary"), "*") != 0;
  if (head.status != "200" || varies_freely ||
      has_any(head, {"set-cookie", "set-cookie2", "www-authenticate"}))
    return 0;
  for (std::string_view name : {"s-maxage", "max-age"}) {
    if (std::optional<uint64_t> seconds = directive(head, name)) return *seconds;
  }
  return std::max<int64_t>(date_in(head, "expires").value_or(0) - date_in(head, "date").value_or(now), 0);
}

std::string stored_head(const HttpHead& head) {
  std::vector<std::string> left_out = members_of(head, "connection");
  left_out.insert(left_out.end(), {"connection", "keep-alive", "proxy-connection", "te", "trailer", "upgrade",
                                   "transfer-encoding", "content-length", "age"});
  std::string text = "HTTP/1.1 200 OK\r\n";
  for (const auto& [name, value] : head.fields) {
    if (std::ranges::count(left_out, folded(name)) == 0) text += fmt::format("{}: {}\r\n", name, value);
  }
  return text;
}

}  // namespace

WebCache::WebCache(const privacy::Keys& keys)
    : naming_key_(keys.naming_key("cache names")), seal_(keys.naming_key("cache objects")) {}

Block WebCache::mac(std::string_view text) const {
  std::array<uint8_t, EVP_MAX_MD_SIZE> digest{};
  if (HMAC(EVP_sha256(), naming_key_.bytes.data(), naming_key_.bytes.size(), bytes_of(text).data(),
           text.size(), digest.data(), nullptr) == nullptr) {
    throw Error("OpenSSL has no HMAC");
  }
  return load<Block>(digest.data());
}

Block WebCache::resource_of(std::string_view origin, const HttpHead& request) const {
  const std::string* host = request.field("host");
  return mac(fmt::format("{}\n{}\n{}", origin, host == nullptr ? "" : folded(*host), request.target));
}

Block WebCache::variant_of(Block resource, std::string_view audience, const HttpHead& request) const {
  std::string text = fmt::format("{:x}\n{}\n", resource, audience);
  auto found = varying_.find(resource);
  for (const std::string& name : found == varying_.end() ? std::vector<std::string>() : found->second) {
    const std::string* value = request.field(name);
    text += value == nullptr ? name + "\n" : fmt::format("{}:{}\n", name, *value);
  }
  return mac(text);
}

// A name holds the fields that chose it, so forgetting them can cause only a miss.
void WebCache::learn(Block resource, const HttpHead& response) {
  std::vector<std::string> names = members_of(response, "vary");
  if (response.field("content-encoding") != nullptr && std::ranges::count(names, "accept-encoding") == 0)
    names.emplace_back("accept-encoding");
  if (varying_.size() == kMostVarying) varying_.erase(varying_.begin());
  names.empty() ? void(varying_.erase(resource)) : void(varying_[resource] = std::move(names));
}

void WebCache::post_store(ByteQueue& out, const Object& object, uint64_t now) {
  if (now >= object.born + object.lifetime) return;
  privacy::Gcm::Nonce nonce;
  privacy::fill_random(nonce);
  const size_t size = kObjectHeader + object.head.size() + object.body.size();
  const std::span<uint8_t> sealed =
      out.post(Type::kStore, nonce.size() + size + privacy::Gcm::kTagSize, object.name.resource,
               object.name.variant, static_cast<uint32_t>(object.born + object.lifetime - now));
  Writer text(sealed.data());
  auto put = [&](auto... fields) { (text.put(fields), ...); };
  put(nonce, object.name.resource, object.name.variant, object.born, object.lifetime,
      static_cast<uint32_t>(object.head.size()));
  text.put_bytes(bytes_of(object.head));
  text.put_bytes(bytes_of(object.body));
  seal_.seal(nonce, sealed.subspan(nonce.size(), size), text.position());
}

std::optional<std::string> WebCache::open(const Name& name, Bytes sealed, uint64_t now) {
  constexpr size_t kNonce = sizeof(privacy::Gcm::Nonce);
  if (sealed.size() < kNonce + kObjectHeader + privacy::Gcm::kTagSize) return std::nullopt;
  const Bytes tag = sealed.last(privacy::Gcm::kTagSize);
  std::vector<uint8_t> text(sealed.data() + kNonce, tag.data());
  if (!seal_.open(load<privacy::Gcm::Nonce>(sealed.data()), text, tag.data())) return std::nullopt;
  Reader in(text);
  if (in.get<Block>() != name.resource || in.get<Block>() != name.variant) return std::nullopt;
  const uint64_t age = now - std::min(now, in.get<uint64_t>());
  if (age >= in.get<uint32_t>()) return std::nullopt;
  const std::string_view head = text_of(in.take(in.get<uint32_t>()));
  const std::string_view body = text_of(in.rest());
  return fmt::format(
      "{}Content-Length: {}\r\nAge: {}\r\nCache-Status: flowkeel; hit\r\nConnection: close\r\n\r\n{}", head,
      body.size(), age, body);
}

size_t CacheClient::memory() const {
  size_t size = object_ ? object_->body.size() : 0;
  for (const WebCache::Object& object : finished) size += object.body.size();
  for (const Exchange& exchange : exchanges_)
    size += exchange.request ? 3 * exchange.request->raw_fields.size() : 0;
  return size;
}

void CacheClient::on_line(Side side, const HttpHead& head) {
  if (side == kClient) return void(exchanges_.emplace_back());
  responding_ = true;
  interim_ = head.status.starts_with('1');
  object_.reset();
}

void CacheClient::on_head(Side side, const HttpHead& head) {
  if (exchanges_.empty()) return;
  if (side == kClient) return take_request(head);
  const Exchange& exchange = exchanges_.front();
  if (exchange.changes) changed.push_back(*exchange.changes);
  if (exchange.request) take_response(*exchange.request, head);
}

void CacheClient::take_request(const HttpHead& head) {
  const Block resource = cache_.resource_of(origin_, head);
  if (head.method != "GET" && head.method != "HEAD" && head.method != "OPTIONS")
    exchanges_.back().changes = resource;
  const bool personal = has_any(head, {"authorization", "proxy-authorization", "cookie"});
  const bool special = has_any(head, {"range", "upgrade", "content-length", "transfer-encoding"});
  if (head.method != "GET" || !head.protocol.starts_with("HTTP/1") || personal || special ||
      directive(head, "no-store"))
    return;
  exchanges_.back().request = head;
  const bool insists =
      directive(head, "no-cache") || directive(head, "max-age") || directive(head, "min-fresh") ||
      has_any(head, {"pragma", "if-match", "if-none-match", "if-modified-since", "if-unmodified-since"});
  if (!insists && may_answer()) wanted = {resource, cache_.variant_of(resource, audience_, head)};
}

void CacheClient::take_response(const HttpHead& request, const HttpHead& head) {
  const uint64_t lifetime = std::min(lifetime_of(head, now_), kLongestLife);
  const std::string* length = head.field("content-length");
  const bool chunked = members_of(head, "transfer-encoding") == std::vector<std::string>{"chunked"};
  length_ = length == nullptr ? std::nullopt : parse_number(*length, WebCache::kLargestBody);
  const bool framed = chunked ? length == nullptr : length_ && head.field("transfer-encoding") == nullptr;
  if (lifetime == 0 || !framed) return;
  const std::string* age = head.field("age");
  const Block resource = cache_.resource_of(origin_, request);
  cache_.learn(resource, head);
  object_ =
      WebCache::Object{{resource, cache_.variant_of(resource, audience_, request)},
                       now_ - (age == nullptr ? 0 : parse_number(*age, kLongestLife).value_or(kLongestLife)),
                       static_cast<uint32_t>(lifetime),
                       stored_head(head)};
}

void CacheClient::on_body(Side side, Bytes bytes) {
  if (side == kClient || !object_) return;
  object_->body += text_of(bytes);
  if (object_->body.size() > WebCache::kLargestBody) object_.reset();
}

void CacheClient::on_end(Side side) {
  if (side == kClient || !std::exchange(responding_, false) || interim_) return;
  if (object_ && length_.value_or(object_->body.size()) == object_->body.size())
    finished.push_back(std::move(*object_));
  object_.reset();
  if (!exchanges_.empty()) exchanges_.pop_front();
}

}  // namespace flowkeel::dpi
