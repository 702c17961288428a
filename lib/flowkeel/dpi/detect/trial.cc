#include <flowkeel/dpi/detect/trial.hh>

namespace flowkeel::dpi {
namespace {

// For one check of a regular expression.
constexpr size_t kMostSearches = 3000;
constexpr size_t kSearchedTurns = 4;

// The checks of one buffer.
class Trial {
 public:
  Trial(const Evidence::Part& part, Offsets origins, int64_t floor, uint64_t& abandoned)
      : part_(part), floor_(floor), origins_(std::move(origins)), cursors_(origins_), abandoned_(abandoned) {}

  // `followed`: a later check may be relative to it.
  bool passes(const Check& check, bool followed) {
    const Offsets& bases = check.relative ? cursors_ : origins_;
    if (check.negated || check.kind == Check::Kind::kSize) {
      // Earlier turns were judged in their own time.
      Offsets kept = check.relative ? bases : Offsets{bases.back()};
      const std::vector<Offsets> places = places_of(check);
      std::erase_if(kept, [&](int64_t base) { return !allows(check, places, base); });
      if (check.relative) cursors_ = kept;
      return !kept.empty();
    }
    Offsets ends =
        check.kind == Check::Kind::kRegex ? regex_ends(check, bases, followed) : keyword_ends(check, bases);
    std::ranges::sort(ends);
    ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
    cursors_ = std::move(ends);
    return !cursors_.empty();
  }

 private:
  Offsets places_by_pieces(const Keyword& keyword) const {
    std::vector<const Offsets*> hits;
    for (const Keyword::Part& part : keyword.parts) {
      auto found = part_.hits.find(part.piece);
      if (found == part_.hits.end()) return {};
      hits.push_back(&found->second);
    }
    const size_t rarest = std::ranges::min_element(hits, {}, &Offsets::size) - hits.begin();
    Offsets places;
    for (int64_t offset : *hits[rarest]) {
      const int64_t first = offset - keyword.parts[rarest].at;
      size_t i = 0;
      while (i < hits.size() && std::ranges::binary_search(*hits[i], first + keyword.parts[i].at)) i++;
      if (i == hits.size()) places.push_back(first);
    }
    return places;
  }

  Offsets places_by_text(const Keyword& keyword) const {
    const std::string lower = keyword.nocase ? folded(part_.copy) : "";
    const std::string& text = keyword.nocase ? lower : part_.copy;
    Offsets places;
    for (size_t at = 0; (at = text.find(keyword.text, at)) != std::string::npos; at++)
      places.push_back(part_.copy_from + at);
    return places;
  }

  // Where each of its keywords begins.
  std::vector<Offsets> places_of(const Check& check) const {
    std::vector<Offsets> all;
    for (const Keyword& keyword : check.keywords) {
      Offsets& places =
          all.emplace_back(keyword.parts.empty() ? places_by_text(keyword) : places_by_pieces(keyword));
      if (check.first_only && !places.empty()) places.resize(1);
      std::erase_if(places, [&](int64_t first) {
        return first < floor_ || (keyword.at_end && !(part_.complete && first + keyword.length == part_.end));
      });
    }
    return all;
  }

  Offsets keyword_ends(const Check& check, const Offsets& bases) const {
    const std::vector<Offsets> places = places_of(check);
    Offsets ends;
    for (size_t i = 0; i < places.size(); i++) {
      const Keyword& keyword = check.keywords[i];
      for (int64_t first : places[i]) {
        const int64_t end = first + keyword.length;
        const int64_t latest = first - check.low;
        auto base = std::ranges::lower_bound(
            bases, std::max(end - check.high, keyword.at_start ? latest : INT64_MIN));
        if (base != bases.end() && *base <= latest) ends.push_back(end);
      }
    }
    return ends;
  }

  // The part of the copy from `base` on, and where that begins.
  std::pair<Regex::Subject, int64_t> subject_at(int64_t base) const {
    const int64_t skipped =
        std::clamp<int64_t>(std::max(base, floor_) - part_.copy_from, 0, std::ssize(part_.copy));
    const int64_t first = part_.copy_from + skipped;
    return {{std::string_view(part_.copy).substr(skipped), first == base, part_.complete}, first};
  }

  Offsets regex_ends(const Check& check, const Offsets& bases, bool all) const {
    Offsets ends;
    size_t searches = 0;
    for (size_t i = bases.size(); i-- > 0;) {
      if (!check.relative && i != 0 && i + kSearchedTurns < bases.size()) continue;
      const auto [subject, first] = subject_at(bases[i]);
      for (size_t from = 0; from <= subject.text.size();) {
        if (++searches > kMostSearches) {
          abandoned_++;
          return ends;
        }
        std::optional<Regex::Match> match = check.regex.find(subject, from, abandoned_);
        if (!match) break;
        ends.push_back(first + match->end);
        if (!all) return ends;
        from = std::max(from, match->first) + 1;
      }
    }
    return ends;
  }

  // For a size, or for what must not be there.
  bool allows(const Check& check, const std::vector<Offsets>& places, int64_t base) const {
    const bool bounded = check.high != kUnbounded;
    if (check.kind == Check::Kind::kSize)
      return part_.end - base >= check.low &&
             (!bounded || (part_.complete && part_.end - base <= check.high));
    if (!part_.complete && part_.end - base < check.high) return false;
    if (bounded && std::max<int64_t>(base + check.low, 0) < floor_) return false;
    if (check.kind == Check::Kind::kRegex) return !check.regex.find(subject_at(base).first, 0, abandoned_);
    for (size_t i = 0; i < places.size(); i++) {
      const Keyword& keyword = check.keywords[i];
      auto first = std::ranges::lower_bound(places[i], base + check.low);
      if (first == places[i].end() || (keyword.at_start && *first != base + check.low)) continue;
      if (*first + keyword.length - base <= check.high) return false;
    }
    return true;
  }

  const Evidence::Part& part_;
  const int64_t floor_;
  const Offsets origins_;
  Offsets cursors_;
  uint64_t& abandoned_;
};

}  // namespace

bool meets(const Evidence& evidence, const Rule& rule, int64_t floor, uint64_t& abandoned) {
  std::optional<Trial> trial;
  for (size_t i = 0; i < rule.checks.size(); i++) {
    const Check& check = rule.checks[i];
    if (i == 0 || rule.checks[i - 1].buffer != check.buffer) {
      const Evidence::Part* part = evidence.part(check.buffer);
      if (part == nullptr) return false;
      const bool payload = check.buffer == Buffer::kPayload;
      trial.emplace(*part, payload ? evidence.turns() : Offsets{0},
                    std::max(part->horizon, payload ? floor : 0), abandoned);
    }
    const bool followed = i + 1 < rule.checks.size() && rule.checks[i + 1].buffer == check.buffer;
    if (!trial->passes(check, followed)) return false;
  }
  return true;
}

}  // namespace flowkeel::dpi
