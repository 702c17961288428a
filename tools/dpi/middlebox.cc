// BlindBox's middlebox. It passes a frame on only once it has judged every token up to there.
#include "tools/dpi/link.hh"

#include <flowkeel/dpi/blindbox/referee.hh>
#include <flowkeel/dpi/exchange/garbling.hh>
#include <flowkeel/dpi/traffic/reporter.hh>

#include <chrono>
#include <mutex>

namespace flowkeel::dpi::tool {
namespace {

constexpr size_t kOfferInFrame = 1 << 20;
constexpr int kFramePatience = 30, kGarblingPatience = 3600;

class Middlebox {
 public:
  explicit Middlebox(const Options& options)
      : options_(options),
        offer_(contents_of(options.text("offer"))),
        secret_(document_in(options.text("secret"), "secret")) {
    if (document_in(options.text("offer"), "offer").body.value("id", "") != secret_.body.value("id", "?"))
      throw Error(options.text("offer") + " and " + options.text("secret") + " are of different rules");
    Rules::without_keys(secret_);
    reporter_.eve.open(options.text("eve"));
  }

  void serve(Link& client) {
    const auto [type, body] = client.receive(kFramePatience);
    const bool sets_up = type == Frame::kSetUp;
    const std::shared_ptr<const Rules> rules =
        type == Frame::kJoin ? find(Reader(bytes_of(body)).get<Block>()) : nullptr;
    if (!sets_up && !rules) throw Failure("no token key has been agreed with it");
    std::optional<Link> server;
    try {
      server.emplace(options_.text("to_host"), options_.text("to_port"));
      server->out.post_with(type, bytes_of(body));
      sets_up ? set_up(client, *server) : relay(rules, client, *server);
    } catch (const std::runtime_error& error) {
      if (sets_up) client.refuse(error.what());
      throw;
    }
  }

 private:
  std::shared_ptr<const Rules> find(Block check) {
    const std::lock_guard lock(mutex_);
    auto found = agreed_.find(check);
    return found == agreed_.end() ? nullptr : found->second.lock();
  }

  // With both endpoints' circuits equal, one honest endpoint makes them right.
  void set_up(Link& client, Link& server) {
    for (auto [from, to] : {std::pair{&client, &server}, {&server, &client}, {&client, &server}})
      to->send(Frame::kTls, bytes_of(from->expect(Frame::kTls, kFramePatience)));
    for (Link* link : {&server, &client}) {
      for (size_t at = 0; at < offer_.size(); at += kOfferInFrame)
        link->send(Frame::kOffer, bytes_of(std::string_view(offer_).substr(at, kOfferInFrame)));
      link->send(Frame::kOffer, {});
    }
    Evaluator evaluator(secret_);
    Digest digest;
    while (evaluator.next_size() != 0) {
      const std::string part = client.expect(Frame::kCircuit, kFramePatience);
      digest.add(bytes_of(part));
      evaluator.take(bytes_of(part));
    }
    if (server.expect(Frame::kDigest, kGarblingPatience) != digest.finish())
      throw Failure("the two endpoints have garbled different circuits");
    const std::shared_ptr<const Rules> rules = evaluator.rules();
    {
      const std::lock_guard lock(mutex_);
      std::erase_if(agreed_, [](const auto& entry) { return entry.second.expired(); });
      if (!agreed_.try_emplace(rules->check, rules).second) throw Failure("that token key is in use");
    }
    for (Link* link : {&server, &client}) link->send(Frame::kReady, {});
    try {
      while (!client.ended && !server.ended && client.in.size() + server.in.size() == 0)
        Link::transfer({&client, &server});
    } catch (const Failure&) {
      return;
    }
  }

  void relay(const std::shared_ptr<const Rules>& rules, Link& client, Link& server) {
    Referee referee(rules);
    const FlowKey6 key = FlowKey6::of(client.key().source(), client.key().source_port(),
                                      server.key().source(), server.key().source_port(), ip::kTcp);
    const uint64_t flow = ++flows_;
    while (!client.done() || !server.done()) {
      for (Side side : kSides) {
        Link& from = side == kClient ? client : server;
        Link& to = side == kClient ? server : client;
        const bool sound = from.in.take_messages<Frame>([&](Frame type, Bytes body) {
          for (Verdict& verdict :
               type == Frame::kTokens ? referee.take(side, body) : std::vector<Verdict>()) {
            verdict.flow = flow;
            if (blocks(verdict, side == kClient ? key : key.reversed(), *rules))
              throw Failure("cut off by a rule");
          }
          to.out.post_with(type, body);
          return type == Frame::kTokens || type == Frame::kTls;
        });
        if (!sound) throw Failure("an endpoint does not speak BlindBox");
        from.reading = to.out.size() < Link::kBacklog;
        to.closing = from.ended;
      }
      Link::transfer({&client, &server});
    }
  }

  bool blocks(const Verdict& verdict, const FlowKey6& key, const Rules& rules) {
    using namespace std::chrono;
    const auto now = duration_cast<microseconds>(system_clock::now().time_since_epoch());
    const std::lock_guard lock(mutex_);
    return reporter_.report(verdict, key, rules.descriptions, now.count()) != Action::kAlert;
  }

  const Options& options_;
  const std::string offer_;
  const Document secret_;
  std::atomic<uint64_t> flows_ = 0;
  std::mutex mutex_;
  std::map<Block, std::weak_ptr<const Rules>> agreed_;
  Reporter reporter_;
};

}  // namespace

void run_middlebox(const Options& options) {
  Middlebox middlebox(options);
  listen_for_links(options, [&](Link& client) { middlebox.serve(client); });
}

}  // namespace flowkeel::dpi::tool
