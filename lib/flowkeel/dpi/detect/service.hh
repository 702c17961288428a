// The detector at a provider. It answers gateways' datagrams, and sends none of its own accord.
//
// All its state is soft. A gateway holds each packet until it has a verdict, and tells a detector that does not know it
// what that needs, so a failover can lose nothing.
#pragma once

#include <flowkeel/dpi/detect/object_store.hh>
#include <flowkeel/dpi/detect/session.hh>
#include <flowkeel/dpi/tokens/pipe.hh>

namespace flowkeel::dpi {

class Service {
 public:
  struct Settings {
    Ipv6 address;
    size_t mtu = ip6::kLeastMtu;
    size_t memory = 256 << 20;  // for each gateway's flows
    size_t cache = 0;
  };

  static constexpr size_t kMostChannels = 64;

  // The rules before these stay, for gateways that have not yet switched.
  void install(const Settings& settings, std::shared_ptr<const Rules> rules);
  bool is_for_me(Bytes packet) const;
  Drop take(Bytes packet, Millis now, uint64_t microseconds);
  // Adds the answers to all that has been taken.
  void flush(Millis now, std::vector<edge::Datagram>& made);

  size_t channels() const { return channels_.size(); }
  size_t flows() const;

  EveLog eve;
  ObjectStore objects;
  DetectorCounters counters;

 private:
  struct Channel {
    explicit Channel(Pipe own) : pipe(std::move(own)) {}

    Pipe pipe;
    Millis heard = 0;
    bool touched = false;
    std::optional<Session> session{};
    Session::Lane lane{};
  };

  Channel* find(const Pipe::Arrival& arrival, Millis now);
  bool take_message(Channel& channel, Type type, Bytes body, Millis now, uint64_t microseconds);
  bool greet(Channel& channel, Bytes body);
  bool serve_cache(Channel& channel, Type type, Bytes body, Millis now);

  Settings settings_;
  std::array<std::shared_ptr<const Rules>, 2> rules_;  // the newest first
  std::map<uint64_t, Channel> channels_;
  std::vector<edge::Datagram> refusals_;
};

}  // namespace flowkeel::dpi
