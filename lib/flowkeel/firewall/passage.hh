// One packet's way through a ConnectionFilter.
//
// What becomes of a packet rests on soft state and on a policy that can be reloaded. So it is first written down as a
// plan, which alone changes replicated state. Under rollback the plan is logged, and a replay makes none of its own.
#pragma once

#include <flowkeel/firewall/filter.hh>
#include <flowkeel/firewall/rejection.hh>

namespace flowkeel::firewall {

template <class Key>
class Passage {
 public:
  [[gnu::always_inline]] Passage(ConnectionFilter& filter, Connections<Key>& table,
                                 const Sighting<Key>& packet)
      : filter_(filter),
        table_(table),
        packet_(packet),
        entry_(table.look_up(oriented(packet.flow().key, packet.direction), packet.work.hash)) {}

  [[gnu::always_inline]] Drop run() {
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

  unsigned end() const { return index(packet_.direction); }
  bool every_packet() const { return packet_.regime.program.every_packet(); }

  // Whether the rules can tell this packet of an established connection from the next only by a fickle field.
  bool is_plain() const {
    if (packet_.message.role != Role::kSegment) return packet_.message.role == Role::kDatagram;
    if (!every_packet()) return packet_.segment().control() == tcp::kAck;
    return (packet_.flow().tcp_flags & ~(packet_.regime.program.sees_push() ? 0 : Segment::kPush)) ==
           tcp::kAck;
  }

  // Takes the common packet, which changes nothing but its windows and counters.
  [[gnu::always_inline]] bool is_routine() {
    if (!entry_ || entry_->era != filter_.era_ || entry_->trails[end()] == 0 || !is_plain()) return false;
    const Course& course = entry_->course;
    if (packet_.message.role == Role::kSegment) {
      const TcpState& state = course.tcp;
      constexpr uint8_t kOpen = 3 * (TcpState::kSyn | TcpState::kAck);
      if ((state.sent & ~(3 * TcpState::kFin)) != kOpen || (state.doubts & ~TcpState::kPickedUp) != 0)
        return false;
      bool checks = packet_.regime.settings.strict && state.doubts == 0;
      if (checks && !table_.soft(entry_).windows.advance(end(), packet_.segment(), state)) return false;
    } else if (!course.answered() && packet_.direction != course.origin()) {
      return false;
    }
    filter_.judge_.count(entry_->trails[end()], packet_.length());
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
  policy::Way way_in(const Course& course) const {
    return packet_.direction == course.origin() ? policy::kOriginal : policy::kReply;
  }

  void log_plan();
  Drop carry_out();

  ConnectionFilter& filter_;
  Connections<Key>& table_;
  Sighting<Key> packet_;
  typename Connections<Key>::Entry entry_;
  Plan plan_;
  Trail trail_ = 0;  // for a connection that is inserted
};

}  // namespace flowkeel::firewall
