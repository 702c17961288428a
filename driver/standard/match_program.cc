#include "driver/standard/match_program.hh"

#include <algorithm>
#include <click/error.hh>
#include <click/straccum.hh>
#include <optional>

namespace flowkeel::driver {
namespace {

using Test = MatchProgram::Test;

/// How `test` compares a word for which `known` compared as `outcome`.
std::optional<bool> implied_comparison(const Test& test, const Test& known, bool outcome) {
  if (test.greater == known.greater && test.mask == known.mask && test.value == known.value) return outcome;
  if (known.greater) return {};
  const uint32_t shared = test.mask & known.mask;
  const bool agree = ((test.value ^ known.value) & shared) == 0;
  if (outcome && shared == test.mask) return test.compare(known.value);
  if (!test.greater && (outcome ? !agree : agree && shared == known.mask)) return false;
  return {};
}

/// The same for whole outcomes, either of which may come from the packet being too short.
std::optional<bool> implied_outcome(const Test& test, const Test& known, bool outcome) {
  if (test.layer != known.layer || test.offset != known.offset) return {};
  const std::optional<bool> result = implied_comparison(test, known, outcome);
  const bool known_present = outcome != known.if_absent;
  if (known_present && test.end <= known.end) return result;
  if ((known_present || test.end >= known.end) && result == test.if_absent) return result;
  return {};
}

}  // namespace

MatchProgram::Condition MatchProgram::test(const Test& test) {
  const int jump = 2 * _steps.size();
  _steps.push_back({test, {exit_to(no_output), exit_to(no_output)}});
  return {{jump + 1}, {jump}};
}

void MatchProgram::continue_here(const Vector<int>& jumps) {
  for (const int jump : jumps) _steps[jump / 2].next[jump % 2] = _steps.size();
}

MatchProgram::Condition MatchProgram::merge(Condition first, const Condition& second) {
  first.yes.insert(first.yes.end(), second.yes.begin(), second.yes.end());
  first.no.insert(first.no.end(), second.no.begin(), second.no.end());
  return first;
}

void MatchProgram::add_rule(const Condition& condition, int output) {
  for (const int jump : condition.yes) _steps[jump / 2].next[jump % 2] = exit_to(output);
  continue_here(condition.no);
}

void MatchProgram::finish(int noutputs, ErrorHandler* errh) {
  always();
  shorten_paths();
  remove_unreachable();

  Vector<char> reached(noutputs);
  const auto reach = [&](int destination) {
    if (output_of(destination) >= 0) reached[output_of(destination)] = true;
  };
  reach(_start);
  for (const Step& step : _steps) std::ranges::for_each(step.next, reach);
  for (int port = 0; port < noutputs; ++port)
    if (!reached[port]) errh->warning("no packet can reach output %d", port);
}

int MatchProgram::skip_known(int destination, const Vector<int>& taken) const {
  // Stopping early is always right, and keeps the work linear in the number of rules.
  for (int hops = 0; destination >= 0 && hops < 64; ++hops) {
    const Step& step = _steps[destination];
    std::optional<bool> outcome;
    if (step.end == 0) outcome = step.compare(0);
    for (auto jump = taken.begin(); !outcome && jump != taken.end(); ++jump)
      outcome = implied_outcome(step, _steps[*jump / 2], *jump % 2);
    if (!outcome) break;
    destination = step.next[*outcome];
  }
  return destination;
}

void MatchProgram::shorten_paths() {
  constexpr int remembered = 16;
  // For each step that can be reached, the latest jumps that every path to it has taken.
  Vector<std::optional<Vector<int>>> history(_steps.size());
  _start = skip_known(_start, {});
  if (_start >= 0) history[_start].emplace();
  for (int at = 0; at < _steps.size(); ++at) {
    if (!history[at]) continue;
    for (const int outcome : {0, 1}) {
      Vector<int> taken = *history[at];
      if (taken.size() == remembered) taken.pop_front();
      taken.push_back(2 * at + outcome);
      int& next = _steps[at].next[outcome];
      next = skip_known(next, taken);
      if (next < 0) continue;
      if (history[next])
        std::erase_if(*history[next], [&](int jump) { return !std::ranges::binary_search(taken, jump); });
      else
        history[next] = std::move(taken);
    }
    history[at].reset();
  }
}

void MatchProgram::remove_unreachable() {
  Vector<char> reached(_steps.size());
  Vector<int> new_index(_steps.size());
  Vector<Step> kept;
  if (_start >= 0) reached[_start] = true;
  for (int at = 0; at < _steps.size(); ++at) {
    if (!reached[at]) continue;
    new_index[at] = kept.size();
    kept.push_back(_steps[at]);
    for (const int next : _steps[at].next)
      if (next >= 0) reached[next] = true;
  }
  for (Step& step : kept)
    for (int& next : step.next)
      if (next >= 0) next = new_index[next];
  _steps.swap(kept);
  _start = std::min(_start, 0);
}

bool MatchProgram::holds_at_end(const Test& test, Bytes window) {
  if (window.size() < test.end) return test.if_absent;
  uint32_t word = 0;
  for (size_t at = test.offset; at < window.size(); ++at)
    word |= uint32_t{window[at]} << (24 - 8 * (at - test.offset));
  return test.compare(word);
}

String MatchProgram::unparse() const {
  static constexpr const char* layers[] = {"", "ether+", "ip+", "transp+"};
  const auto describe = [](int destination) {
    if (destination >= 0) return "step " + String(destination);
    return output_of(destination) == no_output ? String("[X]") : "[" + String(output_of(destination)) + "]";
  };
  StringAccum text;
  uint32_t safe_length = 0;
  if (_start < 0) text << "all->" << describe(_start) << '\n';
  for (int at = 0; at < _steps.size(); ++at) {
    const Step& step = _steps[at];
    text.snprintf(64, "%2d %s%*u%c%08x%%%08x", at, layers[step.layer], step.layer == data ? 3 : 0,
                  step.offset, step.greater ? '>' : '/', step.value, step.mask);
    text << "  yes->" << describe(step.next[1]) << "  no->" << describe(step.next[0])
         << (step.if_absent ? "  short->yes\n" : "\n");
    safe_length = std::max(safe_length, step.end);
  }
  text << "safe length " << safe_length << "\nalignment offset 0\n";
  return text.take_string();
}

}  // namespace flowkeel::driver
