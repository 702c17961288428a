// The gateway's half of the web cache (RFC 9111): what may be stored, under which name, and the seal.
#pragma once

#include <flowkeel/dpi/tokens/messages.hh>
#include <flowkeel/dpi/traffic/http.hh>
#include <flowkeel/state/partition.hh>

#include <deque>

namespace flowkeel::dpi {

class WebCache {
 public:
  static constexpr size_t kLargestBody = 4 << 20;

  struct Name {
    Block resource = 0;
    Block variant = 0;
  };

  struct Object {
    Name name;
    uint64_t born = 0;  // Unix time at which its age was 0
    uint32_t lifetime = 0;
    std::string head{};  // with no Age, Connection or Content-Length
    std::string body{};
  };

  explicit WebCache(const privacy::Keys& keys);

  // `origin` tells apart servers, whatever Host a client names.
  Block resource_of(std::string_view origin, const HttpHead& request) const;
  // `audience` tells apart clients whose responses meet other rules.
  Block variant_of(Block resource, std::string_view audience, const HttpHead& request) const;
  // Notes the fields that a resource's responses depend on.
  void learn(Block resource, const HttpHead& response);

  void post_store(ByteQueue& out, const Object& object, uint64_t now);
  // The whole response; nothing if the object is not genuine, has another name, or is stale.
  std::optional<std::string> open(const Name& name, Bytes sealed, uint64_t now);

 private:
  Block mac(std::string_view text) const;

  privacy::AesKey naming_key_;
  privacy::Gcm seal_;
  std::map<Block, std::vector<std::string>> varying_;
};

// Follows one connection's requests and responses.
class CacheClient : public HttpListener {
 public:
  // `now` is Unix time, and is kept up to date by the caller.
  CacheClient(WebCache& cache, std::string origin, std::string audience, const uint64_t& now)
      : cache_(cache), origin_(std::move(origin)), audience_(std::move(audience)), now_(now) {}

  // Whether the request for `wanted` is the only one that has had no response.
  bool may_answer() const { return exchanges_.size() == 1 && !responding_; }
  size_t memory() const;

  // For the caller to take.
  std::optional<WebCache::Name> wanted;
  std::vector<Block> changed;
  std::vector<WebCache::Object> finished;

 private:
  struct Exchange {
    std::optional<HttpHead> request;  // if its response may be stored
    std::optional<Block> changes;
  };

  void on_line(Side side, const HttpHead& head) override;
  void on_head(Side side, const HttpHead& head) override;
  void on_body(Side side, Bytes bytes) override;
  void on_end(Side side) override;
  void take_request(const HttpHead& head);
  void take_response(const HttpHead& request, const HttpHead& head);

  WebCache& cache_;
  const std::string origin_;
  const std::string audience_;
  const uint64_t& now_;
  std::deque<Exchange> exchanges_;
  std::optional<WebCache::Object> object_;
  std::optional<uint64_t> length_;  // none if it is chunked
  bool responding_ = false;
  bool interim_ = false;
};

}  // namespace flowkeel::dpi
