#include <flowkeel/flows/browser.hh>

#include <chrono>

namespace flowkeel::flows {
namespace {

constexpr uint32_t kMostDeletions = 1024;

}  // namespace

uint64_t wall_clock_ms() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

Browser::Step Browser::walk(const Filter& filter, Cursor from, uint32_t limit,
                            const std::function<void(uint32_t, const Row&)>& take) {
  Step step;
  uint64_t table = from >> 32;
  if (table >= sources_.size()) return step;
  Source& source = *sources_[table];
  auto slot = static_cast<uint32_t>(from);
  uint32_t slots = source.slots();
  for (; slot < slots && step.visited < kMostVisits && step.matched < limit; slot++) {
    step.visited++;
    Row row;
    if (!source.read(slot, row) || !filter.matches(row)) continue;
    step.matched++;
    take(slot, row);
  }
  if (slot < slots) {
    step.next = table << 32 | slot;
    return step;
  }
  while (++table < sources_.size() && !step.next) {
    if (sources_[table]->slots() != 0) step.next = table << 32;
  }
  return step;
}

Browser::Step Browser::list(const Filter& filter, Cursor from, uint32_t limit, std::string& out) {
  Step step;
  state_.at_rest([&] {
    auto held = state_.lock();
    step = walk(filter, from, std::min(limit, kMostRows), [&](uint32_t, const Row& row) {
      out += out.empty() ? "{" : ",{";
      write_json(row, out);
      out += '}';
    });
  });
  return step;
}

std::optional<Browser::Step> Browser::erase(const Filter& filter, Cursor from) {
  auto table = static_cast<uint32_t>(from >> 32);
  if (table >= sources_.size()) return Step{};
  std::optional<Step> step;
  state_.at_rest([&] {
    if (!state_.active() || !sources_[table]->partition().writable()) return;
    // One from an earlier term might never become safe.
    for (const auto& source : sources_)
      source->ticket = source->settled() ? std::nullopt : std::optional(source->partition().ticket());
    std::vector<uint32_t> words{table};
    step = walk(filter, from, kMostDeletions, [&](uint32_t slot, const Row&) { words.push_back(slot); });
    Bytes argument(reinterpret_cast<const uint8_t*>(words.data()), words.size() * sizeof(uint32_t));
    if (step->matched == 0) return;
    if (!state_.perform_on(sources_[table]->shard, *this, argument)) return step.reset();
    sources_[table]->ticket = sources_[table]->partition().ticket();
  });
  return step;
}

bool Browser::settled() const {
  return std::ranges::all_of(sources_, [](const auto& source) { return source->settled(); });
}

void Browser::run(Bytes argument) {
  Reader in(argument);
  auto table = in.get<uint32_t>();
  while (table < sources_.size() && !in.empty()) sources_[table]->erase(in.get<uint32_t>());
}

}  // namespace flowkeel::flows
