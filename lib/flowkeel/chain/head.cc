#include <flowkeel/chain/head.hh>

namespace flowkeel::chain {
namespace {

// After a timeout only this much is sent again, until an ack shows that the member is there.
constexpr size_t kTimeoutWindow = 1024;
constexpr Micros kAuditPause = 500;

}  // namespace

Head::Head(Copy& copy, Stream stream, const Tuning& tuning, Micros now)
    : copy_(copy),
      stream_(stream),
      tuning_(tuning),
      schema_(copy.state.schema()),
      took_over_at_(now),
      time_base_(copy.state.now()),
      inherited_(copy.log.end()),
      committed_(copy.log.begin()),
      emit_from_(tuning.safeguards.leases ? copy.promised_until : 0) {
  copy_.history.begin_term(stream.term, inherited_);
}

void Head::set_members(const std::vector<Layout::Member>& members, uint32_t min_replicas, const Peers& peers,
                       Micros now) {
  min_replicas_ = min_replicas;
  std::vector<Follower> before = std::exchange(followers_, {});
  for (const Layout::Member& member : members) {
    Link* link = peers.link(member.node);
    auto known = std::ranges::find_if(before, [&](const Follower& follower) {
      return follower.incarnation == link->peer().incarnation && follower.since == member.since;
    });
    Follower& follower = followers_.emplace_back(known == before.end() ? Follower{} : *known);
    follower.link = link;
    if (known != before.end()) continue;
    follower.incarnation = link->peer().incarnation;
    follower.since = member.since;
    follower.counted = follower.synced = !member.learner;
    follower.received = follower.complete = follower.sent = committed_;
    follower.behind_since = now;
  }

  begin(now);
  copy_.state.set_mode(followers_.empty() ? Partition::Mode::kLocal : Partition::Mode::kLogged);
  for (Follower& follower : followers_) {
    if (!follower.counted && follower.copy_from == 0) start_copy(follower, now);
    probe(follower, now);
  }
  recompute();
}

void Head::write_record(Micros now) {
  append(copy_.state.write_record(copy_.log.reserve(copy_.state.record_size())), now);
}

// Adds the record that has been written at the end of the log.
void Head::append(size_t size, Micros now) {
  for (Follower& follower : followers_) {
    if (follower.complete == position()) follower.behind_since = now;
  }
  copy_.log.extend(size);
  wrote_at_ = now;
  recompute();
}

void Head::end(Micros now) {
  if (copy_.state.logged() && copy_.state.record_size() > Partition::kRecordHeader) write_record(now);
}

void Head::recompute() {
  Position safe = position();
  Position needed = position();
  size_t counted = 0;
  size_t synced = 0;
  emit_until_ = kNever;
  for (const Follower& follower : followers_) {
    needed = std::min(needed, follower.complete);
    if (!follower.counted) continue;
    safe = std::min(safe, follower.complete);
    if (tuning_.safeguards.leases) emit_until_ = std::min(emit_until_, follower.lease_until);
    sole_replica_ = follower.link;
    counted++;
    synced += follower.synced ? 1 : 0;
  }
  if (counted != 1) sole_replica_ = nullptr;
  if (synced < min_replicas_) emit_until_ = 0;
  committed_ = std::max(committed_, safe);
  copy_.log.drop_before(needed);
  copy_.state.set_positions(committed_, position());
}

// A copy is the log from some point on, into which every slot is written once more. So it needs no snapshot,
// and the member applies it like any other part of the log.
void Head::start_copy(Follower& follower, Micros now) {
  // The new record tells this attempt from the one before, and from position 0.
  write_record(now);
  follower.copy_from = follower.received = follower.complete = follower.sent = position();
  follower.copy_end = 0;
  follower.cursor = {};
  follower.answered = false;
}

void Head::continue_copy(Follower& follower, Micros now) {
  while (follower.copy_end == 0 && now >= next_chunk_at_ &&
         position() - follower.complete < tuning_.send_window / 2) {
    Position before = position();
    begin(now);
    bool done = copy_.state.copy(follower.cursor, tuning_.copy_chunk);
    write_record(now);
    if (done) follower.copy_end = position();
    // The allowance builds up for at most one heartbeat.
    next_chunk_at_ = std::max(next_chunk_at_, now - std::min(now, tuning_.heartbeat())) +
                     (position() - before) / tuning_.copy_rate;
  }
}

void Head::start_audit(uint32_t id) {
  copy_.state.start_audit(id);
  next_audit_at_ = 0;
}

void Head::continue_audit(Micros now) {
  next_audit_at_ = now + kAuditPause;
  if (!has_room()) return;
  end(now);
  copy_.state.write_audit_record(copy_.log.reserve(Partition::kAuditRecord), tuning_.audit_piece);
  append(Partition::kAuditRecord, now);
  if (copy_.state.audit().done) next_audit_at_ = kNever;
}

Micros Head::deadline(Micros now) const {
  return std::min(emit_from_ > now ? emit_from_ : kNever, next_audit_at_);
}

void Head::send(Micros now) {
  if (now >= next_audit_at_) continue_audit(now);
  for (Follower& follower : followers_) {
    if (follower.answered && !follower.counted) continue_copy(follower, now);
  }
  for (Follower& follower : followers_) {
    Position limit = follower.received + (follower.timed_out ? kTimeoutWindow : tuning_.send_window);
    if (!follower.answered || follower.sent >= std::min(limit, position())) continue;
    Bytes bytes = copy_.log.read(follower.sent, limit - follower.sent);
    follower.link->send_log({stream_, follower.sent, committed_}, bytes);
    follower.sent += bytes.size();
  }
}

// Every frame past a gap brings a negative ack. Only the first counts, or one that shows that what was sent
// again has a gap too.
void Head::retransmit_on_gap(Follower& follower, const Ack& ack) {
  if (follower.last_beyond == 0 || ack.beyond <= follower.last_beyond) follower.sent = follower.received;
  follower.last_beyond = ack.beyond;
}

const Head::Follower* Head::on_ack(const Link& from, const Ack& ack, Micros now) {
  auto found = std::ranges::find(followers_, &from, &Follower::link);
  if (found == followers_.end() || ack.since != found->since) return nullptr;
  Follower& follower = *found;
  follower.fault = ack.fault;
  if (ack.fault != Fault::kNone || ack.copy_from != follower.copy_from) return nullptr;
  if (ack.received > position() || ack.complete > ack.received || ack.granted > now) return nullptr;

  follower.answered = true;
  if (ack.granted != 0) follower.lease_until = std::max(follower.lease_until, ack.granted + tuning_.lease());
  if (ack.received > follower.received) {
    follower.received = ack.received;
    follower.sent = std::max(follower.sent, ack.received);
    follower.timed_out = false;
    follower.last_beyond = 0;
  }
  if (ack.beyond != 0 && ack.received == follower.received) retransmit_on_gap(follower, ack);
  if (ack.complete > follower.complete) {
    follower.complete = ack.complete;
    follower.behind_since = now;
  }

  // Two steps, because under load a member never has the whole log until the head waits for it.
  if (!follower.counted && follower.copy_end != 0 && follower.complete >= follower.copy_end) {
    follower.counted = true;
    follower.synced_at = position();
  }
  recompute();
  // The copy itself must be committed. Otherwise the next head may cut its end off, and this member, were it
  // promoted, could not give the other replicas what came before it.
  bool news = follower.counted && !follower.synced && follower.complete >= follower.synced_at &&
              committed_ >= follower.copy_end;
  follower.synced = follower.synced || news;
  if (news) recompute();
  if (news) probe(follower, now);
  return news ? &follower : nullptr;
}

void Head::probe(Follower& follower, Micros now) {
  uint8_t history[History::kLongest * (sizeof(Epoch) + sizeof(Position))];
  Writer out(history);
  for (const History::Term& term : copy_.history.terms) {
    out.put(term.term);
    out.put(term.start);
  }
  Probe probe{
      stream_,    follower.since, schema_, now, static_cast<uint32_t>(tuning_.lease()), follower.copy_from,
      committed_, follower.synced};
  follower.link->send_control(probe, {history, out.position()});
}

void Head::beat(Micros now) {
  begin(now);
  if (has_room()) copy_.state.expire();
  end(now);
  // With no traffic, this keeps the replicas' clocks going and shows whether the log gets through.
  if (copy_.state.logged() && has_room() && now - wrote_at_ >= tuning_.clock_interval) write_record(now);

  for (Follower& follower : followers_) {
    // A learner must not be able to fill the log and so stop traffic.
    if (!follower.counted && position() - follower.complete > tuning_.log_limit / 2)
      start_copy(follower, now);
    // No gap shows when the last bytes sent are the ones that were lost.
    bool stuck = follower.received == follower.received_at_beat && follower.received < follower.sent_at_beat;
    if (stuck && tuning_.safeguards.tail_retransmission) {
      follower.sent = follower.received;
      follower.timed_out = true;
      follower.last_beyond = 0;
    }
    follower.received_at_beat = follower.received;
    follower.sent_at_beat = std::max(follower.sent, stuck ? follower.sent_at_beat : 0);
    probe(follower, now);
  }
  recompute();
}

}  // namespace flowkeel::chain
