#include <flowkeel/dpi/tokens/messages.hh>
#include <flowkeel/state/codec.hh>

namespace flowkeel::dpi {

std::span<uint8_t> ByteQueue::extend(size_t size) {
  if (begin_ > bytes_.size() / 2) bytes_.erase(bytes_.begin(), bytes_.begin() + std::exchange(begin_, 0));
  bytes_.resize(bytes_.size() + size);
  return std::span(bytes_).last(size);
}

void put_list(Writer& out, const Numbers& list) {
  out.put<uint16_t>(list.size());
  for (uint16_t item : list) out.put(item);
}

Numbers get_list(Reader& in) {
  Numbers list;
  for (auto count = in.get<uint16_t>(); count > 0 && in.ok(); count--) list.push_back(in.get<uint16_t>());
  return list;
}

void post_verdict(ByteQueue& out, const Verdict& verdict) {
  const size_t size = size_of(verdict.bits) + verdict.alerts.size() * codec::size<Alert>();
  Writer rest(out.post(Type::kVerdict, size, verdict.flow, verdict.side, verdict.echo, verdict.known).data());
  put_list(rest, verdict.bits);
  for (const Alert& alert : verdict.alerts) codec::write(rest, alert);
}

std::optional<Verdict> read_verdict(Bytes body) {
  Reader in(body);
  Verdict verdict{in.get<uint64_t>(), get_side(in), in.get<uint32_t>(), in.get<uint8_t>() != 0, get_list(in)};
  while (!in.empty()) verdict.alerts.push_back(codec::read<Alert>(in));
  return in.ok() ? std::optional(std::move(verdict)) : std::nullopt;
}

}  // namespace flowkeel::dpi
