#include <flowkeel/dpi/blindbox/referee.hh>

namespace flowkeel::dpi {

std::vector<Verdict> Referee::take(Side side, Bytes tokens) {
  waiting_[side].append(tokens);
  const bool sound = waiting_[side].take_messages([&](Type type, Bytes body) {
    if (type != Type::kHello) return session_.take(lanes_[side], type, body);
    Reader in(body);
    return in.get<uint8_t>() == kChannelVersion && in.get<Block>() == session_.rules().check;
  });
  std::vector<Verdict> verdicts = std::exchange(session_.verdicts, {});
  if (!sound || !std::ranges::all_of(verdicts, &Verdict::known))
    throw Error("an endpoint's tokens are malformed");
  std::erase_if(verdicts, [](const Verdict& verdict) { return verdict.alerts.empty(); });
  return verdicts;
}

}  // namespace flowkeel::dpi
