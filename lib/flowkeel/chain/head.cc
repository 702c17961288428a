#include <flowkeel/chain/head.hh>

namespace flowkeel::chain {
namespace {

// After a timeout only this much is sent again, until an ack shows that the member is there.
constexpr size_t kTimeoutWindow = 1024;
constexpr Micros kAuditPause = 500;
constexpr Micros kFirstProbeGap = 250;

}  // namespace

Head::Head(Copy& copy, Stream stream, const Tuning& tuning, Micros now)
    : copy_(copy),
      stream_(stream),
      tuning_(tuning),
      schema_(copy.schema()),
      recorder_(copy, stream.term, now),
      committed_(copy.log.begin()),
      emit_from_(tuning.safeguards.leases ? copy.promised_until : 0) {
  copy_.history.begin_term(stream.term, position());
  // Once this is committed, so is all the shared state that was inherited, from whichever shard's log.
  Shared::Lock lock = begin(now);
  recorder_.write_linked();
  inherited_ = noted_ = position();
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
    follower.counted = follower.synced = follower.reported = !member.learner;
    follower.needs_copy = member.learner;
    follower.received = follower.complete = follower.sent = committed_;
    follower.behind_since = now;
  }

  recorder_.set_logged(!followers_.empty());
  recompute();
  probe_gap_ = kFirstProbeGap;
  next_probe_at_ = now;
}

// After the recorder may have added to the log.
void Head::wrote(Micros now) {
  if (noted_ == position()) return;
  for (Follower& follower : followers_) {
    if (follower.complete == noted_) follower.behind_since = now;
  }
  noted_ = position();
  wrote_at_ = now;
  recompute();
}

Stamp Head::end(Micros now) {
  Stamp floor = copy_.state.take_stamp();
  bool waits_for_all = recorder_.end();
  wrote(now);
  return waits_for_all ? kUnstamped : floor;
}

void Head::pace(bool full, Position before, Micros now) {
  if (!full || now >= pressed_until_) {
    gather_until_ = 0;
  } else if (!gathering() && position() != before) {
    gather_until_ = now + tuning_.gather;
    gather_from_ = before;
  }
  pressed_until_ = full ? now + tuning_.gather : 0;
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
  recorder_.set_committed(committed_);
}

// A copy is the log from some point on, into which every slot is written once more. So it needs no snapshot,
// and the member applies it like any other part of the log.
void Head::start_copy(size_t number, uint64_t attempt, Micros now) {
  Follower& follower = followers_[number];
  follower.copy = {attempt, position(), copy_.shared != nullptr ? copy_.shared->applied : 0};
  follower.received = follower.complete = follower.sent = position();
  follower.copy_end = 0;
  follower.cursor = {};
  follower.answered = follower.counted = follower.synced = follower.needs_copy = false;
  recompute();
  probe(follower, now);
}

void Head::continue_copy(Follower& follower, Micros now) {
  while (follower.copy_end == 0 && now >= next_chunk_at_ &&
         position() - follower.complete < tuning_.send_window / 2) {
    Position before = position();
    Shared::Lock lock = begin(now);
    bool done = recorder_.copy(follower.cursor, tuning_.copy_chunk);
    wrote(now);
    if (done) follower.copy_end = position();
    // The allowance builds up for at most one heartbeat.
    next_chunk_at_ = std::max(next_chunk_at_, now - std::min(now, tuning_.heartbeat())) +
                     (position() - before) / tuning_.copy_rate;
  }
}

void Head::start_audit(uint32_t id) {
  recorder_.start_audit(id);
  next_audit_at_ = 0;
}

void Head::continue_audit(Micros now) {
  next_audit_at_ = now + kAuditPause;
  if (!has_room()) return;
  Shared::Lock lock = begin(now);
  if (recorder_.audit(tuning_.audit_piece)) next_audit_at_ = kNever;
  wrote(now);
}

// A member that gets a layout a moment after its head must not have to wait a whole heartbeat to be asked again.
void Head::hurry_probes(Micros now) {
  next_probe_at_ = kNever;
  for (Follower& follower : followers_) {
    if (follower.answered || follower.needs_copy) continue;
    probe(follower, now);
    if (probe_gap_ < tuning_.heartbeat()) next_probe_at_ = now + probe_gap_;
  }
  probe_gap_ += probe_gap_ / 2;
}

Micros Head::deadline(Micros now) const {
  return std::min({emit_from_ > now ? emit_from_ : kNever, next_audit_at_, next_probe_at_});
}

void Head::send(Micros now) {
  if (now >= next_probe_at_) hurry_probes(now);
  if (now >= next_audit_at_) continue_audit(now);
  for (Follower& follower : followers_) {
    if (follower.answered && !follower.counted) continue_copy(follower, now);
  }
  if (now < gather_until_ && position() - gather_from_ < tuning_.gather_bytes) return;
  gather_until_ = 0;
  for (Follower& follower : followers_) {
    Position limit = follower.received + (follower.timed_out ? kTimeoutWindow : tuning_.send_window);
    if (!follower.answered || follower.sent >= std::min(limit, position())) continue;
    Bytes bytes = copy_.log.read(follower.sent, limit - follower.sent);
    follower.link->send_log(LogBytes{stream_, follower.sent, committed_}, bytes);
    follower.sent += bytes.size();
  }
}

// Every frame past a gap brings a negative ack. Only the first counts, or one that shows that what was sent
// again has a gap too.
void Head::retransmit_on_gap(Follower& follower, const Ack& ack) {
  if (follower.last_beyond == 0 || ack.beyond <= follower.last_beyond) follower.sent = follower.received;
  follower.last_beyond = ack.beyond;
}

// No gap shows when the last bytes sent are the ones that were lost.
void Head::retransmit_on_timeout(Follower& follower) {
  bool stuck = follower.received == follower.received_at_beat && follower.received < follower.sent_at_beat;
  if (stuck && tuning_.safeguards.tail_retransmission) {
    follower.sent = follower.received;
    follower.timed_out = true;
    follower.last_beyond = 0;
  }
  follower.received_at_beat = follower.received;
  if (!stuck) follower.sent_at_beat = follower.sent;
}

bool Head::on_ack(const Link& from, const Ack& ack, Micros now) {
  auto found = std::ranges::find(followers_, &from, &Follower::link);
  if (found == followers_.end() || ack.since != found->since) return false;
  Follower& follower = *found;
  follower.fault = ack.fault;
  if (ack.fault != Fault::kNone || ack.attempt != follower.copy.attempt) return false;
  if (ack.received > position() || ack.complete > ack.received || ack.granted > now) return false;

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
  if (!follower.counted && !follower.needs_copy && follower.copy_end != 0 &&
      follower.complete >= follower.copy_end) {
    follower.counted = true;
    follower.synced_at = position();
  }
  recompute();
  // The copy itself must be committed. Otherwise the next head may cut its end off, and this member, were it
  // promoted, could not give the other replicas what came before it.
  bool news = follower.counted && !follower.synced && follower.complete >= follower.synced_at &&
              committed_ >= follower.copy_end;
  if (!news) return false;
  follower.synced = true;
  recompute();
  probe(follower, now);
  return true;
}

void Head::probe(Follower& follower, Micros now) {
  uint8_t history[History::kLongest * (sizeof(Epoch) + sizeof(Position))];
  Writer out(history);
  for (const History::Term& term : copy_.history.terms) {
    out.put(term.term);
    out.put(term.start);
  }
  Probe probe{stream_,       follower.since, schema_,        now, static_cast<uint32_t>(tuning_.lease()),
              follower.copy, committed_,     follower.synced};
  follower.link->send_control(probe, {history, out.position()});
}

bool Head::beat(Micros now) {
  if (has_room()) {
    Shared::Lock lock = begin(now);
    recorder_.expire();
    end(now);
    // With no traffic, this keeps the replicas' clocks going and shows whether the log gets through.
    if (copy_.state.logged() && now - wrote_at_ >= tuning_.clock_interval) recorder_.write_clock();
    wrote(now);
  }
  for (Follower& follower : followers_) {
    // A learner must not be able to fill the log and so stop traffic.
    if (!follower.counted && position() - follower.complete > tuning_.log_limit / 2)
      follower.needs_copy = true;
    retransmit_on_timeout(follower);
    if (!follower.needs_copy) probe(follower, now);
  }
  return std::ranges::any_of(followers_, &Follower::needs_copy);
}

}  // namespace flowkeel::chain
