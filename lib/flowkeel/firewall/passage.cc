#include <flowkeel/firewall/passage.hh>

namespace flowkeel::firewall {
namespace {

// A connection that is not alive gives way to a new one once it has been idle for this long.
constexpr int32_t kGrace = 5000;

bool accepts(const policy::Verdict& verdict) { return verdict.action == policy::Action::kAccept; }

}  // namespace

template <class Key>
void Passage<Key>::make_plan() {
  Role role = packet_.message.role;
  if (packet_.message.exotic && !every_packet()) return void(rules_accept(policy::kNew, policy::kOriginal));
  if (role == Role::kLinkLocal) return void(rules_accept(policy::kUntracked, policy::kNoWay));
  if (role == Role::kStray) return refuse_as_invalid(packet_.message.fault);
  if (!entry_) return open();
  if (entry_->era != filter_.era_ && !refresh()) return;

  if (role == Role::kSegment) {
    follow_segment();
  } else if (role != Role::kError) {
    follow_datagram();
  } else if (every_packet()) {
    rules_accept(policy::kRelated, way_in(entry_->course));
  } else {
    filter_.judge_.count(entry_->trails[end()], packet_.length());
  }
}

// Brings a connection up to date after a reload or a failover. False if the policy now forbids it.
template <class Key>
bool Passage<Key>::refresh() {
  policy::Verdict verdict = review(entry_->course);
  if (!accepts(verdict) && !packet_.regime.program.keeps_connections()) {
    plan_.change = Change::kErase;
    refuse(verdict);
    return false;
  }
  Connection<Key>& connection = table_.soft(entry_);
  if (connection.era < filter_.windows_since_) connection.windows = {};
  connection.era = filter_.era_;
  connection.trails.fill(every_packet() ? 0 : filter_.judge_.trail_or_end());
  plan_.course = connection.course;
  plan_.timeout = timeout_for(connection.course, verdict.timeout);
  if (plan_.timeout != table_.timeout(entry_)) plan_.change = Change::kUpdate;
  return true;
}

template <class Key>
void Passage<Key>::follow_segment() {
  Course course = entry_->course;
  switch (follow_tcp(end(), packet_.segment(), packet_.regime.settings.strict, course.tcp,
                     table_.soft(entry_).windows)) {
    case TcpFinding::kBadState:
      return refuse_as_invalid(Drop::kBadState);
    case TcpFinding::kOutOfWindow:
      return refuse_as_invalid(Drop::kOutOfWindow);
    case TcpFinding::kReplaces:
      return open();
    case TcpFinding::kBelongs:
      pass(course, false);
      // Netfilter forgets a connection that is reset before any answer, and its rules can tell.
      if (every_packet() && !course.answered() && packet_.segment().has(tcp::kRst))
        plan_.change = Change::kErase;
      return;
    case TcpFinding::kRestarts:
      course.marks = packet_.direction == Direction::kForward ? Course::kInbound : 0;
      table_.soft(entry_).era = filter_.windows_since_;
      return pass(course, false);
    case TcpFinding::kAsks:
      if (every_packet() && packet_.direction != course.origin()) return refuse_as_invalid(Drop::kBadState);
      return pass(course, true);
  }
}

template <class Key>
void Passage<Key>::follow_datagram() {
  bool from_origin = packet_.direction == entry_->course.origin();
  if (packet_.message.role == Role::kResponse && from_origin) return refuse_as_invalid(Drop::kNoFlow);
  if (packet_.message.role == Role::kRequest && !from_origin)
    return void(rules_accept(policy::kNew, policy::kOriginal));
  pass(entry_->course, false);
}

// For a packet of the connection, which leads to `course`. One that `asks` may be of a new connection instead.
template <class Key>
void Passage<Key>::pass(Course course, bool asks) {
  if (packet_.direction != course.origin()) course.marks |= Course::kAnswered;
  if (every_packet()) {
    // As in netfilter, the connection moves on even if the rules drop the packet.
    policy::Facts facts =
        facts_of_packet(course.answered() ? policy::kEstablished : policy::kNew, way_in(course));
    if (accepts(put_to_rules(facts)) && course.answered() && is_plain() && !facts.fickle) {
      table_.soft(entry_).trails[end()] = filter_.judge_.trail();
    }
  } else if (!asks) {
    filter_.judge_.count(entry_->trails[end()], packet_.length());
  } else if (!rules_accept(policy::kNew, policy::kOriginal)) {
    return;
  }
  settle(course);
}

template <class Key>
void Passage<Key>::settle(const Course& course) {
  if (course == entry_->course) {
    plan_.change = std::max(plan_.change, Change::kTouch);
    return;
  }
  plan_.change = Change::kUpdate;
  plan_.course = course;
  plan_.timeout = timeout_for(course, packet_.regime.program.has_timeouts() ? review(course).timeout : 0);
}

template <class Key>
void Passage<Key>::open() {
  Course course;
  if (packet_.message.role == Role::kSegment) {
    uint8_t control = packet_.segment().control();
    if (control != tcp::kSyn && (control != tcp::kAck || !packet_.regime.program.pickup())) {
      return refuse_as_invalid(Drop::kNoFlow);
    }
    course.tcp = TcpState::opened(end(), packet_.segment());
  } else if (packet_.message.role == Role::kResponse || packet_.message.role == Role::kError) {
    return refuse_as_invalid(Drop::kNoFlow);
  }
  size_t place = filter_.forecast_of_[&packet_.work - filter_.batch_];
  policy::Facts& facts = filter_.forecasts_[place];
  if (place == kBatch) packet_.describe(facts, policy::kNew, policy::kOriginal);
  filter_.openings_++;
  policy::Verdict verdict = put_to_rules(facts);
  if (!accepts(verdict)) return;

  course.marks = end();
  course.opening = Sighting<Key>::opening_of(facts);
  trail_ = every_packet() ? 0 : filter_.judge_.trail_or_end();
  plan_.change = Change::kInsert;
  plan_.course = course;
  plan_.timeout = timeout_for(course, verdict.timeout);
  if (!entry_ && table_.size() == table_.capacity()) plan_.victim = choose_victim();
}

// Tries slots far apart, because the flows of a burst lie together.
template <class Key>
uint32_t Passage<Key>::choose_victim() {
  constexpr uint64_t kStride = 2654435761;  // a prime
  bool is_tcp = packet_.message.role == Role::kSegment;
  for (int tries = is_tcp ? 64 : 2; tries > 0; tries--) {
    uint32_t slot = filter_.victim_ = (filter_.victim_ + kStride) % table_.capacity();
    auto entry = table_.at(slot);
    uint8_t protocol = entry->flow.protocol();
    if (entry->course.alive(protocol)) continue;
    if (table_.idle(entry) >= kGrace || (is_tcp && protocol != ip::kTcp)) return slot;
  }
  return kNoVictim;
}

template <class Key>
Millis Passage<Key>::timeout_for(const Course& course, uint32_t rule_seconds) const {
  const Settings& settings = packet_.regime.settings;
  uint8_t protocol = packet_.flow().key.protocol();
  Millis usual = rule_seconds != 0 ? rule_seconds * 1000 : timeout_of(protocol, {}, settings.timeouts);
  if (protocol == Key::kIcmp) return usual;
  if (protocol != ip::kTcp) return course.answered() ? usual : std::min(usual, settings.unanswered);
  if (!course.alive(protocol)) return settings.timeouts.tcp_opening;
  return rule_seconds != 0 ? usual : settings.timeouts.tcp;
}

template <class Key>
policy::Verdict Passage<Key>::put_to_rules(policy::Facts& facts) {
  policy::Verdict verdict = filter_.judge_.judge(facts);
  if (!accepts(verdict)) refuse(verdict);
  return verdict;
}

template <class Key>
bool Passage<Key>::rules_accept(Standing standing, policy::Way way) {
  policy::Facts facts = facts_of_packet(standing, way);
  return accepts(put_to_rules(facts));
}

template <class Key>
void Passage<Key>::refuse_as_invalid(Drop reason) {
  if (every_packet() && rules_accept(policy::kInvalid, policy::kNoWay)) return;
  if (plan_.drop != Drop::kRejected) plan_.drop = reason;
}

template <class Key>
void Passage<Key>::refuse(const policy::Verdict& verdict) {
  bool rejects = verdict.action == policy::Action::kReject;
  bool is_reset = packet_.message.role == Role::kSegment && (packet_.flow().tcp_flags & tcp::kRst) != 0;
  plan_.drop = rejects ? Drop::kRejected : Drop::kPolicy;
  plan_.answers = rejects && !is_reset && packet_.message.role != Role::kError && filter_.judge_.may_answer();
  plan_.rejection = verdict.rejection;
}

template <class Key>
policy::Facts Passage<Key>::facts_of_packet(Standing standing, policy::Way way) const {
  policy::Facts facts;
  packet_.describe(facts, standing, way);
  return facts;
}

template <class Key>
policy::Verdict Passage<Key>::review(const Course& course) {
  policy::Facts facts = packet_.first_packet(course);
  return filter_.judge_.review(facts);
}

// The common packet takes one byte.
template <class Key>
void Passage<Key>::log_plan() {
  constexpr uint8_t kDrops = 0x80;
  auto head =
      observed<uint8_t>(static_cast<uint8_t>(plan_.change) | (plan_.drop != Drop::kNone ? kDrops : 0));
  plan_.change = Change(head & ~kDrops);
  if ((head & kDrops) != 0) {
    plan_.drop = observed(plan_.drop);
    plan_.answers = observed(plan_.answers);
    plan_.rejection = observed(plan_.rejection);
  }
  if (plan_.change < Change::kUpdate) return;
  plan_.course = observed(plan_.course);
  plan_.timeout = observed(plan_.timeout);
  plan_.victim = observed(plan_.victim);
}

template <class Key>
Drop Passage<Key>::carry_out() {
  if (plan_.answers) {
    edge::Datagram answer =
        rejection_of({packet_.work.ip, packet_.length()}, packet_.flow().key.protocol(), plan_.rejection);
    if (!answer.empty())
      filter_.answers.push_back({static_cast<size_t>(&packet_.work - filter_.batch_), std::move(answer)});
  }
  if (plan_.change == Change::kInsert) {
    if (auto displaced = entry_ ? entry_ : table_.at(plan_.victim)) table_.erase(displaced);
    filter_.evictions += plan_.victim != kNoVictim ? 1 : 0;
    Connection<Key> connection{
        oriented(packet_.flow().key, packet_.direction), plan_.course, 0, {trail_, trail_}, {}};
    if (!replaying()) connection.era = filter_.era_;
    if (packet_.message.role == Role::kSegment && packet_.segment().has(tcp::kSyn))
      connection.windows.open(end(), packet_.segment());
    return table_.insert(connection, plan_.timeout) ? Drop::kNone : Drop::kTableFull;
  }
  if (!entry_) return plan_.drop;
  if (plan_.change == Change::kUpdate) {
    Connection<Key> connection = *entry_;
    connection.course = plan_.course;
    table_.update(entry_, connection, plan_.timeout);
  } else if (plan_.change == Change::kTouch) {
    table_.touch(entry_);
  } else if (plan_.change == Change::kErase) {
    table_.erase(entry_);
  }
  return plan_.drop;
}

template class Passage<FlowKey>;
template class Passage<FlowKey6>;

}  // namespace flowkeel::firewall
