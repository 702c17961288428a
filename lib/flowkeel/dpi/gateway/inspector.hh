// KeywordMatch at a gateway. It stands where both directions of a connection have the inside's addresses, sends a
// detector their tokens, and lets no byte go before a verdict covers it.
#pragma once

#include <flowkeel/dpi/gateway/responder.hh>
#include <flowkeel/dpi/gateway/transcript.hh>
#include <flowkeel/dpi/gateway/web_cache.hh>
#include <flowkeel/dpi/tokens/pipe.hh>
#include <flowkeel/dpi/traffic/analyzer.hh>
#include <flowkeel/dpi/traffic/profile.hh>
#include <flowkeel/dpi/traffic/reporter.hh>
#include <flowkeel/tcp/tracker.hh>

#include <list>
#include <unordered_map>

namespace flowkeel::dpi {

Block token_key_of(const privacy::Keys& keys);

class Inspector {
 public:
  struct Settings {
    Ipv6 address;
    Ipv6 detector;
    size_t mtu = ip6::kLeastMtu;
    size_t memory = 256 << 20;
    bool capture = false;  // nothing is held, dropped or cached
  };

  struct Counters {
    uint64_t inspected = 0;  // bytes
    uint64_t tokens = 0;
    uint64_t channel_bytes = 0;
    uint64_t channels = 0;
    uint64_t blocked = 0;  // flows, as are the next two
    uint64_t unparsed = 0;
    uint64_t evictions = 0;
    uint64_t cache_hits = 0;
    uint64_t cache_stores = 0;
  };

  enum class Channel : uint8_t { kConnecting, kUp, kRefused };

  // A connection's context in the tracker: whether it has had a flow here.
  using Tracker = tcp::TrackerOf<bool>;

  // Subscribes to `events`. The tracker that attach() gives must have those, and must enforce unless it is a capture.
  explicit Inspector(tcp::Events& events);
  void attach(tcp::Tracker& tracker) { tracker_ = &tracker; }
  // Open flows go on under the new rules. Throws Error, and then changes nothing.
  void install(const Settings& settings, const privacy::Keys& keys, std::shared_ptr<const Profile> profile);

  void set_time(Millis steady, uint64_t microseconds);
  // Before the tracker gets a packet. True if it was for the cache.
  bool intercept(Direction port, Bytes packet);
  Drop take_channel(Bytes packet);
  // After any packets, and every few milliseconds. It adds to `datagrams` and to the tracker's outbox.
  void flush();

  Channel channel() const { return channel_; }
  size_t flows() const { return flows_.size(); }
  size_t memory() const { return memory_; }
  size_t held() const;

  std::vector<edge::Datagram> datagrams;  // for the detector; the caller empties it
  Reporter reporter;
  Counters counters;

 private:
  struct Half {
    Cursor cursor;
    Transcript transcript;
    Gate gate;
    uint64_t fed = 0;  // a position, as a gate counts
    uint64_t judged = 0;
    uint64_t channel = 0;  // the one on which it is open
    bool queued = false;
  };

  struct Watched {
    FlowKey6 key;
    uint64_t id = 0;
    Direction client_port = Direction::kForward;
    std::unique_ptr<CacheClient> cache;
    std::unique_ptr<Analyzer> analyzer;
    std::array<Half, 2> halves;
    Numbers bits;
    std::optional<WebCache::Name> fetching;
    std::optional<std::string> cached;  // the answer to that, waiting for the request's verdict
    bool alerted = false;
    bool ended = false;
    size_t memory = 0;
    std::list<uint64_t>::iterator recency;

    FlowKey6 key_from(Side side) const { return side == kClient ? key : key.reversed(); }
    Direction port_of(Side side) const { return Direction(index(client_port) ^ side); }
  };

  // In inspector.cc: the connections.
  bool concerns(const FlowKey6& key, bool client_is_inside) const;
  Watched* flow_of(tcp::Stream& stream, bool create);
  void choose_wants(Watched& flow) const;
  void on_sent(tcp::Stream& stream);
  void on_data(tcp::Stream& stream);
  void on_received(tcp::Stream& stream);
  void on_end(tcp::Stream& stream);
  void on_orphan(tcp::Stream& stream);
  void finish(Watched& flow, Side side);
  void transcribe(Watched& flow);
  void release(Watched& flow);
  void cut(Watched& flow, tcp::Stream& stream, Action action);
  void stop(Watched& flow, Action action);
  void settle(Watched& flow);
  void erase(Watched& flow);

  // In inspector_channel.cc: the detector.
  void reconnect();
  void enqueue(Watched& flow, Side side);
  void pump();
  bool take_message(Type type, Bytes body);
  void take_verdict(const Verdict& verdict);
  void go_on(Watched& flow);

  // In inspector_cache.cc.
  std::unique_ptr<CacheClient> cache_client(const Watched& flow);
  void ask_cache(Watched& flow);
  void take_object(Bytes body);
  bool answer_from_cache(Watched& flow);
  void flush_responders();

  Settings settings_;
  std::shared_ptr<const Profile> profile_;
  std::optional<RuleKeys> keys_;
  tcp::Tracker* tracker_ = nullptr;
  Millis now_ = 0;
  uint64_t microseconds_ = 0;
  uint64_t seconds_ = 0;

  std::unordered_map<uint64_t, Watched> flows_;
  std::list<uint64_t> by_recency_;  // the quietest first
  size_t memory_ = 0;
  std::vector<uint8_t> scratch_;

  std::optional<Pipe> pipe_;
  std::optional<Encoder> encoder_;
  Channel channel_ = Channel::kConnecting;
  std::optional<Millis> refused_at_;
  size_t owed_ = 0;  // answers
  std::deque<std::pair<uint64_t, Side>> queue_;

  struct Answering {
    Direction port;  // the client's
    Responder responder;
  };
  struct KeyHash {
    size_t operator()(const FlowKey6& key) const { return hash_key(key, seed); }
    uint64_t seed;
  };
  std::optional<WebCache> cache_;
  size_t responding_ = 0;  // bytes
  std::unordered_map<FlowKey6, Answering, KeyHash> responders_{0, KeyHash{random_seed()}};
};

}  // namespace flowkeel::dpi
