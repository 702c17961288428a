// What Classifier, IPClassifier and IPFilter compile their patterns to: tests of one 32-bit word each, joined by
// forward jumps.
#pragma once
#include <click/element.hh>
#include <flowkeel/net/bytes.hh>

namespace flowkeel::driver {

class MatchProgram {
 public:
  /// Which of run()'s windows a test reads.
  enum Layer : uint8_t { data, link, network, transport, nlayers };
  static constexpr int no_output = -1;

  /// Compares the big-endian word at `offset`, under `mask`, with `value`.
  struct Test {
    Layer layer = data;
    bool greater = false;    // or else equal
    bool if_absent = false;  // the outcome for a window shorter than `end`
    uint32_t offset = 0, end = 0, mask = 0, value = 0;

    bool compare(uint32_t word) const { return greater ? (word & mask) > value : (word & mask) == value; }
  };

  /// A piece of the program, as the jumps that leave it when it holds and when it does not.
  struct Condition {
    Vector<int> yes, no;
    Condition negated() && { return {std::move(no), std::move(yes)}; }
  };

  // Pieces run in the order in which they are added, so `second` is a function that adds one.
  Condition test(const Test& test);
  Condition always() { return test({}); }
  template <typename Second>
  Condition both(Condition first, Second&& second) {
    continue_here(first.yes);
    return merge({{}, std::move(first.no)}, second());
  }
  template <typename Second>
  Condition either(Condition first, Second&& second) {
    continue_here(first.no);
    return merge({std::move(first.yes), {}}, second());
  }
  /// Points the jumps at the piece that is added next.
  void continue_here(const Vector<int>& jumps);
  static Condition merge(Condition first, const Condition& second);

  /// Packets that meet the condition go to `output`, and the others on to the next rule.
  void add_rule(const Condition& condition, int output);
  /// Ends the last rule, removes tests whose outcome is known, and warns of outputs that nothing can reach.
  void finish(int noutputs, ErrorHandler* errh);

  int run(const Bytes (&windows)[nlayers]) const {
    int at = _start;
    while (at >= 0) {
      const Step& step = _steps[at];
      const Bytes window = windows[step.layer];
      const bool holds = likely(window.size() >= step.offset + 4)
                             ? step.compare(ntohl(load<uint32_t>(&window[step.offset])))
                             : holds_at_end(step, window);
      at = step.next[holds];
    }
    return output_of(at);
  }
  String unparse() const;

 private:
  /// A destination is a step's index or, if negative, an output. A jump is named 2 * step + outcome.
  struct Step : Test {
    int next[2];
  };
  static constexpr int output_of(int destination) { return -2 - destination; }
  static constexpr int exit_to(int output) { return -2 - output; }
  static bool holds_at_end(const Test& test, Bytes window);

  int skip_known(int destination, const Vector<int>& taken) const;
  void shorten_paths();
  void remove_unreachable();

  Vector<Step> _steps;
  int _start = 0;
};

}  // namespace flowkeel::driver
