// The part of FunctionElement that keeps packets whose flow another instance may be about to tell of.
#include "elements/common/ippacket.hh"
#include "elements/functions/functionelement.hh"

namespace flowkeel {
namespace {

constexpr size_t kMostWaiting = 512;

}  // namespace

void FunctionElement::keep_early_ones(int port, std::span<Work> batch) {
  for (Work& work : batch) {
    if (work.drop == Drop::kNone || packet_of(work) == nullptr) continue;
    const std::optional<uint64_t> known = knowledge_of(port, {work.ip, work.size}, work.drop);
    if (!known) continue;
    if (_waiting.size() == kMostWaiting) give_up_on_oldest();
    const auto now = static_cast<Millis>(Timestamp::recent_steady().msecval());
    _waiting.push_back(
        {std::exchange(packet_of(work), nullptr), port, std::exchange(work.drop, Drop::kNone), *known, now});
  }
}

void FunctionElement::give_up_on_oldest() {
  count_drop(_waiting.front().drop);
  _waiting.front().packet->kill();
  _waiting.pop_front();
}

void FunctionElement::retry_waiting(Millis patience, bool news) {
  _patience = patience;
  std::array<PacketList, 2> ready;
  if (news) {
    std::erase_if(_waiting, [&](const Waiting& each) {
      if (knowledge_of(each.port, ip_bytes(each.packet), each.drop) == each.known) return false;
      each.packet->set_next(nullptr);
      ready[each.port].append(each.packet);
      return true;
    });
  }
  const auto now = static_cast<Millis>(Timestamp::recent_steady().msecval());
  while (!_waiting.empty() && now - _waiting.front().since >= patience) give_up_on_oldest();
  for (int port = 0; port < 2; port++) {
    if (ready[port].count != 0) FunctionElement::receive(port, ready[port].first);
  }
}

void FunctionElement::cleanup(CleanupStage) {
  for (const Waiting& each : std::exchange(_waiting, {})) each.packet->kill();
}

}  // namespace flowkeel
