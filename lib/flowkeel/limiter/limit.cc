#include <flowkeel/limiter/limit.hh>

#include <flowkeel/net/address.hh>

namespace flowkeel::limiter {
namespace {

using Unit = Limit::Unit;

// Of tokens a second, and in a burst. Twice this many still fit a word as grains.
constexpr uint64_t kMostTokens = 1'000'000'000'000;
constexpr Millis kDefaultBurstTime = 100;
constexpr uint64_t kLeastDefaultPackets = 5, kLeastDefaultBits = uint64_t{10} * 1500 * 8;

struct Amount {
  uint64_t tokens;
  Unit unit;
};

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

// Such as "20 packets" or "1.5Mbit". It must come to a whole number of tokens.
std::optional<Amount> parse_amount(std::string_view text) {
  static constexpr std::pair<std::string_view, Amount> kUnits[] = {
      {"packets", {1, Unit::kPackets}},  {"connections", {1, Unit::kConnections}},
      {"bit", {1, Unit::kBits}},         {"kbit", {1000, Unit::kBits}},
      {"Mbit", {1000'000, Unit::kBits}}, {"Gbit", {1000'000'000, Unit::kBits}},
      {"bytes", {8, Unit::kBits}},       {"kB", {8000, Unit::kBits}},
      {"MB", {8000'000, Unit::kBits}},   {"GB", {8000'000'000, Unit::kBits}},
  };
  text = trimmed(text);
  std::string digits(text.substr(0, text.find_first_not_of("0123456789.")));
  const auto* unit = std::ranges::find(kUnits, trimmed(text.substr(digits.size())),
                                       &std::pair<std::string_view, Amount>::first);
  if (unit == std::end(kUnits) || digits.size() > 18) return std::nullopt;
  uint64_t divisor = 1;
  if (size_t point = digits.find('.'); point != digits.npos) {
    digits.erase(point, 1);
    for (size_t i = point; i < digits.size(); i++) divisor *= 10;
  }
  __extension__ using Wide = unsigned __int128;
  Wide tokens = Wide{parse_number(digits, UINT64_MAX).value_or(0)} * unit->second.tokens;
  if (tokens == 0 || tokens % divisor != 0) return std::nullopt;
  return Amount{static_cast<uint64_t>(std::min<Wide>(tokens / divisor, kMostTokens + 1)), unit->second.unit};
}

// A bucket is forgotten when it is full again, and no table waits longer than its longest timeout.
bool refills(uint64_t burst, uint64_t rate) { return burst / rate <= kLongestTimeout; }

}  // namespace

std::string Limit::read_rate(std::string_view text) {
  size_t slash = std::min(text.find('/'), text.size());
  std::optional<Amount> amount = parse_amount(text.substr(0, slash));
  std::string_view period = trimmed(text.substr(std::min(slash + 1, text.size())));
  uint64_t an_hour = period == "s" ? 3600 : period == "min" ? 60 : period == "h" ? 1 : 0;
  if (!amount || an_hour == 0) {
    return "expected a rate such as '1000 packets/s', '2.5 Mbit/s' or '10 connections/min', not '" +
           std::string(text) + "'";
  }
  if (amount->tokens > kMostTokens) return "a rate is at most 1000 Gbit/s, or as many packets";
  unit = amount->unit;
  rate = amount->tokens * an_hour;
  burst = std::max(rate * kDefaultBurstTime,
                   kGrains * (unit == Unit::kBits ? kLeastDefaultBits : kLeastDefaultPackets));
  return refills(burst, rate) ? "" : "a rate in bits is at least 1 bit/s";
}

std::string Limit::read_burst(std::string_view text) {
  std::optional<Amount> amount = parse_amount(text);
  if (!amount || amount->unit != unit) {
    constexpr const char* kExamples[] = {"20 packets", "64 kB", "20 connections"};
    return std::string("expected a burst of the rate's kind, such as '") +
           kExamples[static_cast<size_t>(unit)] + "', not '" + std::string(text) + "'";
  }
  if (amount->tokens > kMostTokens) return "a burst is at most 125 GB, or 10^12 packets";
  burst = amount->tokens * kGrains;
  if (burst < rate) return "the burst must hold what the rate adds in a millisecond";
  return refills(burst, rate) ? "" : "at that rate, the burst would take more than 14 days to refill";
}

}  // namespace flowkeel::limiter
