// One packet's way through a ConnectionFilter.
//
// What becomes of a packet rests on soft state and on a policy that can be reloaded. So it is first written down as a
// plan, which alone changes replicated state. Under rollback the plan is logged, and a replay makes none of its own.
#pragma once

#include <flowkeel/firewall/filter.hh>
#include <flowkeel/firewall/messages.hh>
#include <flowkeel/firewall/rejection.hh>

namespace flowkeel::firewall {

template <class Key>
class Passage {
 public:
  Passage(ConnectionFilter& filter, Connections<Key>& table, Direction direction, const Work& work,
          Message message)
      : filter_(filter),
        judge_(filter.judge_),
        regime_(*judge_.regime()),
        table_(table),
        direction_(direction),
        work_(work),
        flow_(work.flow_of<Key>()),
        message_(message),
        length_(kIpv6 ? ip6::length(work.ip) : ip::length(work.ip)),
        entry_(table.look_up(oriented(flow_.key, direction), work.hash)) {}

  Drop run() {
    if (current_journal == nullptr) [[likely]] {
      if (is_routine()) [[likely]] {
        table_.touch(entry_);
        return Drop::kNone;
      }
      make_plan();
    } else {
      if (!replaying()) is_routine() ? void(plan_.change = Change::kTouch) : make_plan();
      log_plan();
    }
    return carry_out();
  }

 private:
  using Standing = policy::Standing;
  static constexpr bool kIpv6 = std::is_same_v<Key, FlowKey6>;
  static constexpr uint32_t kNoVictim = ~0U;

  enum class Change : uint8_t { kNone, kTouch, kErase, kUpdate, kInsert };

  struct Plan {
    Change change = Change::kNone;
    Drop drop = Drop::kNone;
    bool answers = false;
    policy::Rejection rejection = policy::Rejection::kDefault;
    // For an update or an insert:
    Course course;
    Millis timeout = 0;
    uint32_t victim = kNoVictim;  // the slot of a connection that makes room
  };

  unsigned end() const { return index(direction_); }
  Segment segment() const { return Segment({work_.ip + flow_.transport, length_ - flow_.transport}); }
  bool every_packet() const { return regime_.program.every_packet(); }

  // Whether the rules can tell this packet of an established connection from the next only by a fickle field.
  bool is_plain() const {
    if (message_.role != Role::kSegment) return message_.role == Role::kDatagram;
    if (!every_packet()) return segment().control() == tcp::kAck;
    return (flow_.tcp_flags & ~(regime_.program.sees_push() ? 0 : Segment::kPush)) == tcp::kAck;
  }

  // Takes the common packet, which changes nothing but its windows and counters.
  bool is_routine() {
    if (!entry_ || entry_->era != filter_.era_ || entry_->trails[end()] == 0 || !is_plain()) return false;
    const Course& course = entry_->course;
    if (message_.role == Role::kSegment) {
      const TcpState& state = course.tcp;
      constexpr uint8_t kOpen = 3 * (TcpState::kSyn | TcpState::kAck);
      if ((state.sent & ~(3 * TcpState::kFin)) != kOpen || (state.doubts & ~TcpState::kPickedUp) != 0)
        return false;
      bool checks = regime_.settings.strict && state.doubts == 0;
      if (checks && !table_.soft(entry_).windows.advance(end(), segment(), state)) return false;
    } else if (!course.answered() && direction_ != course.origin()) {
      return false;
    }
    judge_.count(entry_->trails[end()], length_);
    return true;
  }

  [[gnu::noinline]] void make_plan();
  bool refresh();
  void follow_segment();
  void follow_datagram();
  void open();
  void pass(Course course, bool asks);
  void settle(const Course& course);
  policy::Verdict put_to_rules(policy::Facts& facts);
  bool rules_accept(Standing standing, policy::Way way);
  void refuse_as_invalid(Drop reason);
  void refuse(const policy::Verdict& verdict);
  policy::Verdict review(const Course& course);
  Millis timeout_for(const Course& course, uint32_t rule_seconds) const;
  uint32_t choose_victim();
  policy::Facts facts_of_packet(Standing standing, policy::Way way) const;
  void read_key(policy::Facts& facts, const Key& key, Direction direction) const;
  policy::Way way_in(const Course& course) const {
    return direction_ == course.origin() ? policy::kOriginal : policy::kReply;
  }

  void log_plan();
  Drop carry_out();

  ConnectionFilter& filter_;
  Judge& judge_;
  const Regime& regime_;
  Connections<Key>& table_;
  Direction direction_;
  const Work& work_;
  const BasicFlow<Key>& flow_;
  Message message_;
  size_t length_;
  typename Connections<Key>::Entry entry_;
  Plan plan_;
  Trail trail_ = 0;  // for a connection that is inserted
};

}  // namespace flowkeel::firewall
