#include <flowkeel/privacy/gateway/gateway.hh>

#include <fmt/format.h>

namespace flowkeel::privacy {

std::optional<edge::Reassembler::Whole> Fragments::add(Bytes fragment, Direction direction, Time time) {
  std::lock_guard lock(mutex_);
  return reassembler_.add(fragment, time.steady, index(direction));
}

void Fragments::expire(edge::Reassembler::Clock now) {
  std::lock_guard lock(mutex_);
  reassembler_.expire(now);
}

DropCounters Fragments::drops() const {
  std::lock_guard lock(mutex_);
  return drops_;
}

Gateway::Gateway(std::shared_ptr<const Setup> setup, bool threaded, uint32_t now)
    : threaded(threaded),
      capture(setup->settings.capture),
      started(now),
      pins(setup->settings.capacity, threaded),
      aliases(setup->settings.mode == Mode::kEndpoint
                  ? std::make_unique<SharedTable<Alias>>(setup->settings.capacity, threaded)
                  : nullptr),
      setup_(std::move(setup)) {}

void Gateway::install(std::shared_ptr<const Setup> setup) {
  std::lock_guard lock(mutex_);
  const Settings &was = setup_->settings, &now = setup->settings;
  for (auto [keyword, same] : {std::pair{"MODE", was.mode == now.mode},
                               {"CAPACITY", was.capacity == now.capacity},
                               {"GATEWAY", was.gateway == now.gateway},
                               {"CAPTURE", was.capture == now.capture}}) {
    if (!same) throw Error(fmt::format("{} cannot be changed by a reload", keyword));
  }
  if (!setup->keys.names_alike(setup_->keys))
    throw Error(
        "this is another key file, which would rename every connection; use 'flowkeel private rotate'");
  if (setup->version < setup_->version)
    throw Error(fmt::format("these rules are version {}, and version {} is in force", setup->version,
                            setup_->version));
  if (setup->version == setup_->version && setup->rules_digest != setup_->rules_digest)
    throw Error(
        "the rules have changed but not their version; a live update needs 'flowkeel private rules "
        "--labels'");
  setup_.swap(setup);
  generation_++;
}

Gateway::Current Gateway::current() const {
  std::lock_guard lock(mutex_);
  return {setup_, generation_};
}

bool Half::begin(Time time) {
  offspring.clear();
  if (time.seconds != time_.seconds) answers_ = 0;
  time_ = time;
  if (current_.generation == gateway_.generation()) [[likely]]
    return false;
  current_ = gateway_.current();
  return true;
}

void Half::beget(size_t cause, Direction direction, edge::Datagram datagram, size_t mtu) {
  if (datagram.size() <= mtu) return offspring.push_back({cause, direction, false, std::move(datagram)});
  std::vector<edge::Datagram> pieces = edge::fragments(datagram, mtu);
  if (pieces.empty()) drops.count(Drop::kTooBig);
  for (edge::Datagram& piece : pieces) offspring.push_back({cause, direction, false, std::move(piece)});
}

void Half::answer(size_t cause, Direction direction, edge::Datagram datagram) {
  constexpr uint32_t kMostAnswers = 1000;  // RFC 4443, 2.4 (f)
  if (datagram.empty() || ++answers_ > kMostAnswers) return;
  offspring.push_back({cause, Direction(1 - index(direction)), true, std::move(datagram)});
}

}  // namespace flowkeel::privacy
