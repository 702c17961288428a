#include <flowkeel/policy/reader.hh>
#include <flowkeel/privacy/gateway/setup.hh>

namespace flowkeel::privacy {
namespace {

// The provider keeps the limits. This takes each to be as it must be for the verdict that is sought.
struct Sympathiser {
  const policy::Program& program;
  policy::Action sought;
  bool others_within = true;  // for rules that give no verdict

  void took(uint32_t) {}
  bool within(uint32_t limit, policy::Action action) const {
    if (action > policy::Action::kReject) return others_within;
    return (action == sought) != program.limits()[limit].over;
  }
};

policy::Rejection first_rejection(const policy::Policy& policy) {
  for (const policy::Chain& chain : policy.chains) {
    auto rule = std::ranges::find(chain.rules, policy::Action::kReject, &policy::Rule::action);
    if (rule != chain.rules.end()) return rule->rejection;
  }
  return policy::Rejection::kDefault;
}

}  // namespace

std::shared_ptr<Setup> Setup::make(const Settings& settings, const Keys& keys, std::string_view text,
                                   const std::string& source, bool is_book) {
  if (settings.mode == Mode::kFlow && !settings.rewrites.empty())
    throw Error("a pool or a service needs the mode 'endpoint'");
  LabelBook book = is_book ? LabelBook::parse(text, source, keys) : LabelBook(keys);
  policy::Policy policy = policy::read_policy(is_book ? book.current() : text, source);
  check_policy(policy, settings.revealed, source);
  if (!is_book) book.advance(policy);
  return std::make_shared<Setup>(settings, keys, policy, book);
}

Setup::Setup(Settings settings, Keys keys, const policy::Policy& policy, LabelBook& book)
    : settings(std::move(settings)),
      keys(std::move(keys)),
      labels(book.label(policy)),
      version(book.version()),
      rules_digest(digest_of(book.current())),
      program_(policy),
      first_rejection_(first_rejection(policy)) {}

policy::Facts Setup::facts_of(const Opening& opening, uint16_t detail) const {
  const FlowKey6& key = opening.key;
  policy::Facts facts;
  auto& of = facts.of;
  for (size_t side : {0, 1}) {
    const Ipv6& address = key.addresses[side];
    of[policy::kSource + side] =
        is_ipv4(key) ? narrowed(address).value() : program_.classifier(true).rank(address.value());
  }
  of[policy::kVersion] = is_ipv4(key) ? 0 : 1;
  of[policy::kProtocol] = key.protocol();
  of[policy::kSourcePort] = key.source_port().value();
  of[policy::kDestinationPort] = key.destination_port().value();
  of[key.protocol() == ip::kTcp ? policy::kFlags : policy::kIcmpType] = detail;
  of[policy::kDirection] = index(opening.direction);
  of[policy::kState] = policy::kNew;
  of[policy::kWay] = policy::kOriginal;
  of[policy::kTtl] = opening.ttl;
  of[policy::kDscp] = opening.dscp;
  return facts;
}

bool Setup::admits(const Opening& opening) const {
  uint16_t echo = (is_ipv4(opening.key) ? icmp::kEcho : icmp6::kEcho) << 8;
  policy::Facts facts = facts_of(opening, opening.key.protocol() == ip::kTcp ? tcp::kSyn : echo);
  Sympathiser witness{program_, policy::Action::kAccept};
  return program_.judge(facts, witness).action == policy::Action::kAccept;
}

policy::Rejection Setup::rejection(const Opening& packet, uint16_t detail) const {
  // Only the provider knows how the packet stood to its connections and its limits.
  constexpr std::pair<policy::Standing, policy::Way> kGuesses[] = {
      {policy::kNew, policy::kOriginal},         {policy::kInvalid, policy::kNoWay},
      {policy::kEstablished, policy::kOriginal}, {policy::kEstablished, policy::kReply},
      {policy::kRelated, policy::kReply},        {policy::kRelated, policy::kOriginal}};
  for (bool within : {true, false}) {
    for (auto [standing, way] : kGuesses) {
      policy::Facts facts = facts_of(packet, detail);
      facts.of[policy::kState] = standing;
      facts.of[policy::kWay] = way;
      Sympathiser witness{program_, policy::Action::kReject, within};
      policy::Verdict verdict = program_.judge(facts, witness);
      if (verdict.action == policy::Action::kReject) return verdict.rejection;
    }
  }
  return first_rejection_;
}

size_t Setup::memory() const {
  return labels.memory() + program_.classifier(false).memory() + program_.classifier(true).memory();
}

}  // namespace flowkeel::privacy
