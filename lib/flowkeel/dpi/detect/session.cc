#include <flowkeel/dpi/detect/session.hh>
#include <flowkeel/dpi/detect/trial.hh>

namespace flowkeel::dpi {
namespace {

constexpr size_t kBytesPerHalf = 1024, kBytesPerNode = 64;
constexpr uint64_t kFurthestOffset = kUnbounded / 2;

bool bits_allow(const Rule& rule, const std::set<uint16_t>& bits) {
  return std::ranges::all_of(rule.bits, [&](const FlowBit& each) {
    return each.use > FlowBit::Use::kIsNotSet ||
           bits.contains(each.bit) == (each.use == FlowBit::Use::kIsSet);
  });
}

}  // namespace

size_t Session::Half::memory() const {
  return kBytesPerHalf + evidence.memory() + size_of(selectors) +
         (candidates.size() + floors.size() + alerts.size()) * kBytesPerNode;
}

bool Session::take(Lane& lane, Type type, Bytes body) {
  Reader in(body);
  if (type == Type::kEpoch) {
    Epoch epoch;
    if (body.size() != Epoch::kSize) return false;
    std::memcpy(&epoch.random, body.data(), body.size());
    if (!lane.matcher) lane.matcher.emplace(*rules_);
    lane.matcher->begin_epoch(epoch);
    return true;
  }
  const auto number = in.get<uint64_t>();
  const Side side = get_side(in);
  if (!in.ok() || type < Type::kOpen || type > Type::kClose) return false;
  if (lane.endpoint && (side != *lane.endpoint || number != 0)) return false;
  if (type == Type::kOpen) return open(lane, number, side, in) && account(number);

  auto found = flows_.find(number);
  Watched* flow = found == flows_.end() ? nullptr : &found->second;
  Half* half = flow != nullptr && flow->halves[side] ? &*flow->halves[side] : nullptr;
  // The counters follow every token, whoever's it is.
  if (type == Type::kTokens && !(lane.matcher && take_tokens(*lane.matcher, half, in))) return false;
  if (type == Type::kJudge) verdicts.push_back({number, side, in.get<uint32_t>(), half != nullptr});
  if (half == nullptr) return in.ok();
  if (type == Type::kClose) {
    flow->halves[side].reset();
  } else if (type != Type::kTokens && !take_news(type, *flow, *half, in)) {
    return false;
  }
  return in.ok() && account(number);
}

bool Session::open(const Lane& lane, uint64_t number, Side side, Reader& in) {
  const bool quiet = in.get<uint8_t>() != 0;
  Numbers selectors = get_list(in);
  const Numbers bits = get_list(in);
  if (!in.ok() || (lane.endpoint && (quiet || !bits.empty()))) return false;
  auto [found, is_new] = flows_.try_emplace(number);
  Watched& flow = found->second;
  if (is_new) {
    flow.recency = by_recency_.insert(by_recency_.end(), number);
    flow.bits.insert(bits.begin(), bits.end());
  }
  std::ranges::sort(selectors);
  flow.halves[side] = Half{std::move(selectors), quiet};
  return true;
}

bool Session::take_tokens(Matcher& matcher, Half* half, Reader& in) {
  const Format& format = rules_->format;
  const auto stream = in.get<uint8_t>();
  const auto offset = in.get<uint64_t>();
  const size_t positions = in.get<uint16_t>();
  if (stream >= format.streams.size() || offset > kFurthestOffset || positions > kMostPositions) return false;
  const TokenStream& kind = format.streams[stream];
  const Bytes bitmap = in.take(format.delimited ? (positions + 7) / 8 : 0);
  size_t count = format.delimited ? 0 : positions;
  for (uint8_t byte : bitmap) count += std::popcount(byte);
  const Bytes tokens = in.take(count * format.token_size);
  const Bytes masks = in.take(kind.trigger ? count * sizeof(Block) : 0);
  if (!in.ok() || !in.empty()) return false;

  const std::span<const Matcher::Hit> hits = matcher.scan(stream, tokens);
  counters_.tokens += count;
  counters_.hits += hits.size();
  if (half == nullptr) return true;
  size_t position = 0;
  size_t passed = 0;
  for (const Matcher::Hit& hit : hits) {
    for (; format.delimited && passed <= hit.token; position++)
      passed += bitmap[position / 8] >> position % 8 & 1;
    note_hit(*half, kind.buffer, hit.piece, offset + (format.delimited ? position - 1 : hit.token));
    const bool wanted = std::ranges::any_of(rules_->pieces[hit.piece].wakes,
                                            [&](uint32_t rule) { return half->candidates.contains(rule); });
    if (!kind.trigger || !wanted || half->evidence.is_open()) continue;
    half->evidence.open(matcher.disclosure_key(hit, load<Block>(&masks[hit.token * sizeof(Block)])));
    counters_.opened++;
  }
  return true;
}

void Session::note_hit(Half& half, Buffer buffer, uint32_t piece, int64_t offset) const {
  half.evidence.add_hit(buffer, piece, offset);
  for (uint32_t rule : rules_->pieces[piece].wakes) {
    if (std::ranges::binary_search(half.selectors, rules_->rules[rule].selector))
      half.candidates[rule] = {buffer, offset};
  }
}

bool Session::take_news(Type type, Watched& flow, Half& half, Reader& in) {
  if (type == Type::kExtent) {
    const auto buffer = in.get<Buffer>();
    const auto end = in.get<uint64_t>();
    const bool complete = in.get<uint8_t>() != 0;
    const Bytes copy = in.rest();
    if (buffer >= Buffer::kCount || end > kFurthestOffset || copy.size() > end) return false;
    half.evidence.extend(buffer, end, complete, copy);
    return true;
  }
  judge(flow, half);
  if (type == Type::kMessage) {
    half.evidence.begin_message();
    std::erase_if(half.candidates, [](const auto& entry) { return entry.second.buffer != Buffer::kPayload; });
    std::erase_if(half.floors, [&](const auto& entry) { return rules_->rules[entry.first].per_message; });
    half.message_floor = half.evidence.turns().back();
  } else if (type == Type::kTurn) {
    const auto offset = in.get<uint64_t>();
    if (offset > kFurthestOffset) return false;
    half.evidence.begin_turn(offset);
    for (auto& [rule, floor] : half.floors) {
      if (!rules_->rules[rule].per_message && floor == kUnbounded) floor = offset;
    }
  } else {
    Verdict& verdict = verdicts.back();
    verdict.bits.assign(flow.bits.begin(), flow.bits.end());
    verdict.alerts = std::exchange(half.alerts, {});
    half.quiet = false;
    half.evidence.move_on(rules_->format.window);
    counters_.verdicts++;
  }
  return true;
}

void Session::judge(Watched& flow, Half& half) {
  for (auto candidate = half.candidates.begin(); candidate != half.candidates.end();) {
    const auto [number, wakened] = *candidate;
    const Rule& rule = rules_->rules[number];
    auto earlier = half.floors.find(number);
    const int64_t floor = earlier != half.floors.end() ? earlier->second
                          : rule.per_message           ? half.message_floor
                                                       : 0;
    const Evidence::Part* part = half.evidence.part(wakened.buffer);
    const bool spent = floor == kUnbounded || part == nullptr || wakened.offset < part->horizon;
    const bool matches = !spent && (half.quiet || bits_allow(rule, flow.bits)) &&
                         meets(half.evidence, rule, floor, counters_.abandoned);
    if (matches) half.floors[number] = kUnbounded;
    if (matches && !half.quiet) apply(rule, flow, half);
    candidate = spent || matches ? half.candidates.erase(candidate) : std::next(candidate);
  }
}

void Session::apply(const Rule& rule, Watched& flow, Half& half) const {
  if (flow.bits.contains(kPassedBit)) return;
  for (auto [use, bit] : rule.bits) {
    if (use == FlowBit::Use::kSet || (use == FlowBit::Use::kToggle && !flow.bits.contains(bit))) {
      flow.bits.insert(bit);
    } else if (use > FlowBit::Use::kSet) {
      flow.bits.erase(bit);
    }
  }
  if (rule.alert.action == Action::kPass) {
    flow.bits.insert(kPassedBit);
  } else if (!rule.silent) {
    half.alerts.push_back(rule.alert);
  }
}

// False if that one flow is over the limit.
bool Session::account(uint64_t number) {
  auto forget = [&](uint64_t one) {
    auto found = flows_.find(one);
    memory_ -= found->second.memory;
    by_recency_.erase(found->second.recency);
    flows_.erase(found);
  };
  Watched& flow = flows_.at(number);
  size_t size = flow.bits.size() * kBytesPerNode;
  for (const std::optional<Half>& half : flow.halves) size += half ? half->memory() : 0;
  memory_ += size - std::exchange(flow.memory, size);
  by_recency_.splice(by_recency_.end(), by_recency_, flow.recency);
  if (!flow.halves[kClient] && !flow.halves[kServer]) forget(number);
  for (; memory_ > limit_ && flows_.size() > 1; counters_.evictions++) forget(by_recency_.front());
  return memory_ <= limit_;
}

}  // namespace flowkeel::dpi
