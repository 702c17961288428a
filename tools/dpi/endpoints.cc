// BlindBox's client and server proxies. One long TLS connection gives the token key, for which both garble the same
// circuits. Each proxied connection then has TLS of its own, and salts from that.
#include "tools/dpi/tls.hh"

#include <flowkeel/dpi/blindbox/peer.hh>
#include <flowkeel/dpi/exchange/garbling.hh>

#include <mutex>
#include <thread>

namespace flowkeel::dpi::tool {
namespace {

constexpr size_t kLargestOffer = 128 << 20;
constexpr size_t kTokensInFrame = 256 << 10;
constexpr int kShortWait = 30, kLongWait = 3600;

struct Agreement {
  std::shared_ptr<const Profile> profile;
  RuleKeys keys;
};

class Endpoint {
 public:
  Endpoint(Side side, TlsSettings tls, const Options& options)
      : side_(side),
        tls_(std::move(tls)),
        signer_(signer_in(options.text("signer"))),
        opens_(options.flag("probable_cause")) {}

  // Calls ready(agreement) before it lets the middlebox go on.
  void agree(Link& wire, const std::function<void(const Agreement&)>& ready) const {
    const Tls tls(tls_, wire);
    std::string text;
    for (std::string part; !(part = wire.expect(Frame::kOffer, kShortWait)).empty(); text += part) {
      if (text.size() > kLargestOffer) throw Failure("the middlebox's offer is larger than 128 MiB");
    }
    const Document offer = Document::parse(text, "offer", &signer_);
    const std::shared_ptr<const Profile> profile = Profile::of(offer);
    const bool opens = (profile->all_wants(kClient).copies | profile->all_wants(kServer).copies).any();
    if (opens && !opens_)
      throw Error("the rules let the middlebox open flows, so they need --probable-cause");

    const Block token_key = tls.secret("token key");
    Garbler garbler(offer, token_key, tls.secret("garbling"));
    Digest digest;
    for (std::vector<uint8_t> part; !(part = garbler.next()).empty();)
      side_ == kClient ? wire.send(Frame::kCircuit, part) : digest.add(part);
    ready({profile, RuleKeys(token_key, profile->id)});
    if (side_ == kServer) wire.send(Frame::kDigest, bytes_of(digest.finish()));
    wire.expect(Frame::kReady, kLongWait);
  }

  // A server connects to its application only once TLS is up.
  void carry(const Agreement& agreement, Link& wire, const std::function<Link&()>& application) const {
    Tls tls(tls_, wire);
    Peer peer(side_, *agreement.profile, agreement.keys,
              {tls.secret("client salts"), tls.secret("server salts")});
    Link& plain = application();
    peer.take_records(bytes_of(tls.read({})));
    while (true) {
      const bool sound = wire.in.take_messages<Frame>([&](Frame type, Bytes body) {
        if (type == Frame::kRefusal) throw Failure("cut off by the middlebox or the other endpoint");
        type == Frame::kTls ? peer.take_records(bytes_of(tls.read(body))) : peer.take_tokens(body);
        return type == Frame::kTls || type == Frame::kTokens;
      });
      if (!sound || (wire.ended && !peer.received_end())) throw Failure("the connection was cut short");
      plain.out.append(peer.checked.bytes());
      peer.checked.drop(peer.checked.size());
      forward(peer, tls, plain, wire);
      plain.closing = peer.received_end();
      wire.closing = peer.received_end() && peer.sent_end();
      if (plain.done() && wire.done()) return;
      plain.reading = plain.in.size() == 0;
      wire.reading = plain.out.size() < Link::kBacklog;
      Link::transfer({&plain, &wire});
    }
  }

 private:
  static void forward(Peer& peer, Tls& tls, Link& plain, Link& wire) {
    while (true) {
      while (peer.records.size() != 0 && peer.tokens.size() != 0) {
        const size_t size = std::min(peer.tokens.size(), kTokensInFrame);
        wire.out.post_with(Frame::kTokens, peer.tokens.bytes().first(size));
        peer.tokens.drop(size);
      }
      tls.write(peer.records.bytes());
      peer.records.drop(peer.records.size());
      if (!peer.may_send() || wire.out.size() > Link::kBacklog || (plain.in.size() == 0 && !plain.ended))
        return;
      const size_t size = std::min(plain.in.size(), Peer::kLongestRecord);
      peer.send(plain.in.bytes().first(size));
      plain.in.drop(size);
    }
  }

  const Side side_;
  const TlsSettings tls_;
  const Signer signer_;
  const bool opens_;
};

void await_close(Link& wire) {
  try {
    wire.receive(-1);
  } catch (const Failure&) {
    return;
  }
}

// If `work` throws, the peer is told why.
void explaining(Link& wire, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::runtime_error& error) {
    wire.refuse(error.what());
    throw;
  }
}

}  // namespace

void run_client(const Options& options) {
  const Endpoint endpoint(kClient, TlsSettings::for_client(options.text("ca"), options.text("name")),
                          options);
  const std::string host = options.text("to_host");
  const std::string port = options.text("to_port");
  std::mutex mutex;
  std::weak_ptr<const Agreement> standing;
  auto current = [&] {
    const std::lock_guard lock(mutex);
    std::shared_ptr<const Agreement> agreement = standing.lock();
    if (agreement) return agreement;
    auto wire = std::make_shared<Link>(host, port);
    wire->out.post(Frame::kSetUp, 0, kChannelVersion);
    explaining(*wire, [&] {
      endpoint.agree(*wire, [&](const Agreement& made) { agreement = std::make_shared<Agreement>(made); });
    });
    standing = agreement;
    std::thread([wire, agreement] { await_close(*wire); }).detach();
    return agreement;
  };
  current();
  listen_for_links(options, [&](Link& plain) {
    const Agreement agreement = *current();
    Link wire(host, port);
    wire.out.post(Frame::kJoin, 0, agreement.keys.check());
    endpoint.carry(agreement, wire, [&]() -> Link& { return plain; });
  });
}

void run_server(const Options& options) {
  const Endpoint endpoint(kServer, TlsSettings::for_server(options.text("cert"), options.text("key")),
                          options);
  std::mutex mutex;
  std::map<Block, std::weak_ptr<const Agreement>> agreements;
  listen_for_links(options, [&](Link& wire) {
    const auto [type, body] = wire.receive(kShortWait);
    std::shared_ptr<const Agreement> agreement;
    if (type == Frame::kSetUp && body == std::string(1, kChannelVersion)) {
      explaining(wire, [&] {
        endpoint.agree(wire, [&](const Agreement& made) {
          const std::lock_guard lock(mutex);
          std::erase_if(agreements, [](const auto& entry) { return entry.second.expired(); });
          agreements[made.keys.check()] = agreement = std::make_shared<Agreement>(made);
        });
      });
      return await_close(wire);
    }
    {
      const std::lock_guard lock(mutex);
      auto found = agreements.find(Reader(bytes_of(body)).get<Block>());
      if (type == Frame::kJoin && found != agreements.end()) agreement = found->second.lock();
    }
    if (!agreement) throw Failure("no token key has been agreed with it");
    std::optional<Link> plain;
    endpoint.carry(*agreement, wire, [&]() -> Link& {
      return plain.emplace(options.text("to_host"), options.text("to_port"));
    });
  });
}

}  // namespace flowkeel::dpi::tool
