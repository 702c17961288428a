#include <flowkeel/rollback/master.hh>

#include <flowkeel/state/declaration.hh>

namespace flowkeel::rollback {

Master::Master(const Tuning& tuning, std::span<const Post> posts)
    : tuning_(tuning), shared_snapshots_(shared_, StreamId::kSharedState, tuning), journals_(posts.size()) {
  shared_.make_repeatable();
  shared_.set_mode(Partition::Mode::kDormant);
  for (const Post& post : posts) shards_.emplace_back(*this, shards_.size(), post);
}

void Master::add_input(const std::string& name, Input& input) {
  inputs_.push_back(&input);
  inputs_hash_ = hash_text(name, inputs_hash_);
}

std::recursive_mutex& Master::take_turns() {
  takes_turns_ = true;
  return turn_mutex_;
}

std::unique_lock<std::recursive_mutex> Master::turn() {
  return takes_turns_ ? std::unique_lock(turn_mutex_) : std::unique_lock<std::recursive_mutex>();
}

uint64_t Master::schema() const {
  uint64_t hash = hash_key(shared_.schema(), inputs_hash_ + takes_turns_);
  for (const MasterShard& shard : shards_) hash = hash_key(shard.state_.schema(), hash);
  return hash;
}

void Master::pair(Pairing pairing, Micros snapshot_interval) {
  wanted_ = pairing;
  interval_ = snapshot_interval;
}

bool Master::perform(Input& input, Bytes argument, Micros now) {
  auto found = std::ranges::find(inputs_, &input);
  MasterShard& shard = shards_[current_shard % shards_.size()];
  if (found != inputs_.end() && shard.perform(found - inputs_.begin(), argument, now)) return true;
  paused_ = true;
  return false;
}

Micros Master::coordinate(Micros now) {
  auto held = turn();
  if (!settled()) take_up_pairing(now);
  if (recovering()) recover(now);
  if (phase() == Phase::kReplaying) return now + kReplayPoll;
  if (phase() != Phase::kServing) return kNever;

  Micros deadline = snapshot(now);
  if (paused_ && shards_[0].may_run()) {
    paused_ = false;
    shared_.resume();
    for (MasterShard& shard : shards_) shard.state_.resume();
  }
  return deadline;
}

void Master::take_up_pairing(Micros now) {
  if (phase() == Phase::kReplaying || phase() == Phase::kFinishing) {
    phase_ = Phase::kFinishing;
    for (MasterShard& shard : shards_) shard.journal_.start_finishing();
    if (!std::ranges::all_of(shards_, &MasterShard::replay_ended)) return;
  }
  bool keeps_state = phase() == Phase::kServing && wanted_.term == pairing_.term;
  pairing_ = wanted_;
  writing_ = false;
  stored_ = cuts_ = 0;
  demand_snapshot();
  paused_ = true;
  shared_snapshots_.start_over();
  for (MasterShard& shard : shards_) shard.pair(keeps_state);
  if (keeps_state) return;

  shared_.set_mode(Partition::Mode::kDormant);
  if (phase() != Phase::kNone) shared_.clear();
  recovery_ = {};
  phase_since_ = now;
  phase_ = pairing_.term == 0 ? Phase::kNone : Phase::kRestoring;
}

void Master::recover(Micros now) {
  if (!settled()) return;
  if (phase() == Phase::kRestoring) {
    if (const std::optional<Offer>& offer = shards_[0].offer_)
      recovery_.origin = offer->has_snapshot ? Origin::kSnapshot : Origin::kEmpty;
    if (!std::ranges::all_of(shards_, &MasterShard::restored)) return;
    recovery_.restore = now - std::exchange(phase_since_, now);
    if (recovery_.origin == Origin::kEmpty) return serve(now);
    shared_snapshots_.build_on(shards_[0].offered(StreamId::kSharedState));
    if (!takes_turns_) shared_.set_mode(Partition::Mode::kLogged);
    for (MasterShard& shard : shards_) shard.start_replay();
    phase_ = Phase::kReplaying;
  }
  // The barrier. When no shard can follow its log any further, what has run is the largest part of the logs that has
  // all its dependencies. Only then may a shard take a lock that the log does not give it.
  if (phase() == Phase::kReplaying && std::ranges::all_of(shards_, &MasterShard::replay_stopped)) {
    for (MasterShard& shard : shards_) shard.journal_.start_finishing();
    phase_ = Phase::kFinishing;
  }
  if (phase() == Phase::kFinishing && std::ranges::all_of(shards_, &MasterShard::replay_ended)) {
    recovery_.replay = now - phase_since_;
    serve(now);
  }
}

// Chain time resumes from the latest that was logged.
void Master::serve(Micros now) {
  time_base_ = shards_[0].state_.now();
  for (MasterShard& shard : shards_) {
    if (static_cast<int32_t>(shard.state_.now() - time_base_) > 0) time_base_ = shard.state_.now();
    shard.serve();
  }
  serving_since_ = now;
  shared_.set_mode(Partition::Mode::kLogged);
  phase_ = Phase::kServing;
}

Micros Master::snapshot(Micros now) {
  stored_ = std::ranges::min_element(shards_, {}, &MasterShard::stored_)->stored_;
  urgent_ = needed_ > cuts_ || std::ranges::any_of(shards_, &MasterShard::log_is_long_);
  if (!writing_) {
    if (stored_ < cuts_) return kNever;
    if (!urgent_ && now < begun_at_ + interval_) return begun_at_ + interval_;
    begun_at_ = now;
    writing_ = true;
    for (MasterShard& shard : shards_) shard.snapshots_.begin(shard.out_);
    shared_snapshots_.begin(shards_[0].out_);
  }
  // Shared state has no one writer, so it is read only here. That stops every shard, and is done in larger pieces.
  if (shards_[0].has_room())
    shared_snapshots_.step(shards_[0].out_, 4 * shards_[0].piece(), snapshot_is_late(now));
  auto drained = [](const MasterShard& shard) { return shard.snapshots_.drained(); };
  if (shared_snapshots_.drained() && std::ranges::all_of(shards_, drained)) cut();
  return kNever;
}

void Master::cut() {
  // What was written outside a transaction is in this snapshot and no earlier one.
  bool strayed = shared_.take_stray_writes();
  for (MasterShard& shard : shards_) strayed = shard.state_.take_stray_writes() || strayed;
  if (strayed) demand_snapshot();
  writing_ = false;
  cuts_++;
  Cut cut{cuts_, schema(), {}, {}};
  for (MasterShard& shard : shards_) {
    cut.swept = {shard.snapshots_.finish(shard.out_),
                 shard.number_ == 0 && shared_snapshots_.finish(shard.out_)};
    shard.cut(cut);
  }
}

}  // namespace flowkeel::rollback
