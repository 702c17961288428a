#include <flowkeel/nat/nat.hh>

namespace flowkeel::nat {
namespace {

void pass_untranslated(unsigned side, std::span<Work> batch) {
  for (Work& work : batch) {
    Bytes packet(work.ip, work.size);
    work.drop = work.is_ipv6() ? ip6::check_lengths(packet) : ip::check_lengths(packet);
    work.stamp = 0;
    work.output = side;
  }
}

}  // namespace

void Nat::process(unsigned side, std::span<Work> batch) {
  by_version(
      batch, [&](std::span<Work> run) { four ? four->process(side, run) : pass_untranslated(side, run); },
      [&](std::span<Work> run) { six ? process6(side, run) : pass_untranslated(side, run); });
}

void Nat::process6(unsigned side, std::span<Work> batch) {
  if (scope6.length == 0) return six->process(side, batch);
  auto in_scope = [&](const Work& work) {
    return work.size >= ip6::kSize &&
           scope6.contains(load<Ipv6>(work.ip + (side == kInside ? ip6::kSource : ip6::kDestination)));
  };
  while (!batch.empty()) {
    bool ours = in_scope(batch[0]);
    std::span<Work> run(batch.begin(), std::ranges::find(batch, !ours, in_scope));
    ours ? six->process(side, run) : pass_untranslated(side, run);
    batch = batch.subspan(run.size());
  }
}

edge::Datagram Nat::rejection_of(const Work& work) {
  constexpr uint8_t kProhibited = 13, kProhibited6 = 1;
  if (work.drop != Drop::kTableFull && work.drop != Drop::kNoPort && work.drop != Drop::kHostLimit) return {};
  Millis second = (work.is_ipv6() ? six->mappings.partition() : four->mappings.partition()).now() / 1000;
  if (std::exchange(second_, second) != second) rejections_ = 0;
  if (!observed(rejections_ < kRejectionsPerSecond)) return {};
  rejections_++;
  if (work.is_ipv6()) {
    Bytes cause(work.ip, ip6::length(work.ip));
    return edge::icmp_error(cause, six->pool().at(0), icmp6::kUnreachable, kProhibited6, 0);
  }
  return edge::icmp_error(Bytes(work.ip, ip::length(work.ip)), four->pool().at(0), icmp::kUnreachable,
                          kProhibited, 0);
}

}  // namespace flowkeel::nat
