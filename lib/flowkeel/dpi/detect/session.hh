// A detector's side of one conversation with a gateway, or with two BlindBox endpoints: messages in, verdicts out.
#pragma once

#include <flowkeel/dpi/detect/evidence.hh>
#include <flowkeel/dpi/detect/matcher.hh>

#include <list>
#include <set>

namespace flowkeel::dpi {

struct DetectorCounters {
  uint64_t tokens = 0;
  uint64_t hits = 0;
  uint64_t verdicts = 0;
  uint64_t opened = 0;     // directions whose disclosure key was found
  uint64_t abandoned = 0;  // regular expressions that were given up
  uint64_t evictions = 0;
};

class Session {
 public:
  // One sender's messages. A gateway speaks for both sides of many flows, and is believed about their past; an
  // endpoint speaks only for itself.
  struct Lane {
    std::optional<Side> endpoint;
    std::optional<Matcher> matcher{};
  };

  // Past `memory`, the flows that have been quiet longest are forgotten, and their senders must start them again.
  Session(std::shared_ptr<const Rules> rules, size_t memory, DetectorCounters& counters)
      : rules_(std::move(rules)), limit_(memory), counters_(counters) {}

  // Nothing in `body` is trusted. False if the sender has broken the protocol. Each kJudge adds to `verdicts`.
  [[nodiscard]] bool take(Lane& lane, Type type, Bytes body);

  const Rules& rules() const { return *rules_; }
  size_t flows() const { return flows_.size(); }

  std::vector<Verdict> verdicts;  // for the caller to empty

 private:
  struct Half {
    struct Wakened {
      Buffer buffer;
      int64_t offset;
    };

    Numbers selectors;  // sorted
    bool quiet = false;
    Evidence evidence{};
    std::map<uint32_t, Wakened> candidates{};  // by rule
    // Of the rules that have matched, where their next match may begin. kUnbounded: not in this message or turn.
    std::map<uint32_t, int64_t> floors{};
    int64_t message_floor = 0;  // the turn in which the present message began
    std::vector<Alert> alerts{};

    size_t memory() const;
  };

  struct Watched {
    std::array<std::optional<Half>, 2> halves;
    std::set<uint16_t> bits;
    std::list<uint64_t>::iterator recency;
    size_t memory = 0;
  };

  bool open(const Lane& lane, uint64_t number, Side side, Reader& in);
  bool take_tokens(Matcher& matcher, Half* half, Reader& in);
  bool take_news(Type type, Watched& flow, Half& half, Reader& in);
  void note_hit(Half& half, Buffer buffer, uint32_t piece, int64_t offset) const;
  void judge(Watched& flow, Half& half);
  void apply(const Rule& rule, Watched& flow, Half& half) const;
  bool account(uint64_t number);

  std::shared_ptr<const Rules> rules_;
  const size_t limit_;
  DetectorCounters& counters_;
  std::unordered_map<uint64_t, Watched> flows_;
  std::list<uint64_t> by_recency_;  // the quietest first
  size_t memory_ = 0;
};

}  // namespace flowkeel::dpi
