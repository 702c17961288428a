// The part of MasterShard that serves.
#include <flowkeel/rollback/master.hh>

namespace flowkeel::rollback {

MasterShard::MasterShard(Master& master, uint8_t number, Post post)
    : master_(master),
      tuning_(master.tuning_),
      number_(number),
      post_(post),
      snapshots_(state_, StreamId::kOwnState, tuning_) {
  state_.make_repeatable();
  state_.set_mode(Partition::Mode::kDormant);
  master.journals_[number] = &journal_;
  journal_.join(master.journals_, number, *this);
}

void MasterShard::pair(bool keeps_state) {
  // A new logger's input starts at 0. Otherwise its offer says where.
  for (size_t i = 0; i < kStreamsToMaster; i++)
    receivers_[i].open(master_.pairing_, static_cast<StreamId>(i), 0);
  listens_ = keeps_state;
  out_ = {};
  checkpoint_.reset();
  sender_ = Sender(master_.pairing_, StreamId::kOutput, 0);
  stored_ = suspect_until_ = input_at_cut_ = recorded_since_cut_ = 0;
  log_is_long_ = false;
  announced_ = false;
  snapshots_.start_over();
  if (keeps_state) return;

  state_.set_mode(Partition::Mode::kDormant);
  if (offer_) state_.clear();
  offer_.reset();
  replay_.reset();
  fault_ = Fault::kNone;
  replayed_ = {};
}

void MasterShard::on_chunk(const Chunk& chunk, Bytes bytes) {
  if (listens_ && chunk.pairing == master_.pairing_) receiver(chunk.stream).on_chunk(chunk.position, bytes);
}

void MasterShard::on_credit(const Credit& credit) {
  if (credit.pairing != master_.pairing_) return;
  sender_.on_credit(credit);
  out_.drop_before(sender_.acknowledged());
  if (checkpoint_ && sender_.acknowledged() >= checkpoint_->position) {
    state_.set_safe(checkpoint_->ticket);
    checkpoint_.reset();
  }
  if (credit.stored <= stored_) return;
  stored_ = credit.stored;
  post_.host.wake_node();
}

void MasterShard::work(chain::Link* logger, bool pulse, Micros now) {
  unfinished_ = false;
  switch (master_.phase()) {
    case Master::Phase::kNone:
      return;
    case Master::Phase::kRestoring:
      restore();
      break;
    case Master::Phase::kReplaying:
    case Master::Phase::kFinishing:
      advance_replay();
      break;
    case Master::Phase::kServing:
      run_input(pulse, now);
      break;
  }
  if (logger != nullptr && listens_ && master_.settled()) talk(*logger, pulse);
}

void MasterShard::talk(chain::Link& logger, bool pulse) {
  for (size_t i = master_.recovering() ? 0 : index(StreamId::kInput); i < kStreamsToMaster; i++) {
    Receiver& stream = receivers_[i];
    // Pieces are applied as they come, so only what is too long for one window stays. A replay may have to wait.
    size_t needs = i == index(StreamId::kRecords) ? size_of_next_record()
                                                  : Entry::kLongestShort + Entry::header(Kind::kInside);
    Position used = i < kStateParts ? stream.end() : stream.begin();
    stream.grant(logger, used + needs + 2 * tuning_.window, pulse);
  }
  if (!checkpoint_) checkpoint_ = {out_.end(), state_.ticket() - 1};
  sender_.send(logger, out_, out_.end(), tuning_.window);
  if (pulse && tuning_.safeguards.tail_probes) sender_.probe(logger);
}

bool MasterShard::has_room() const { return out_.size() < tuning_.unsent_limit; }

void MasterShard::serve() {
  replay_.reset();
  for (size_t i = 0; i < index(StreamId::kInput); i++)
    receivers_[i].open(master_.pairing_, static_cast<StreamId>(i), offer_->to[i]);
  state_.set_mode(Partition::Mode::kLogged);
  journal_.start_recording();
}

// The caller holds the turn.
bool MasterShard::may_run() {
  if (master_.phase() != Master::Phase::kServing) return false;
  // The logger has the records before the last cut too, until that snapshot is stored.
  bool log_is_full = recorded_since_cut_ > tuning_.log_limit / 2;
  return !strayed() && (master_.live() || !tuning_.safeguards.first_snapshot) && has_room() && !log_is_full;
}

// Every shard sees a stray write until the cut that saves it.
bool MasterShard::strayed() {
  if (!state_.has_stray_writes() && !master_.shared_.has_stray_writes()) return false;
  if (master_.demand_snapshot()) post_.host.wake_node();
  return true;
}

void MasterShard::run_input(bool pulse, Micros now) {
  Position start = receiver(StreamId::kInput).begin();
  if (pulse || !receiver(StreamId::kInput).bytes().empty()) {
    auto turn = master_.turn();
    // Nothing may come between an announcement and the crash that it is to explain.
    if (pulse && !announced_ && may_run()) {
      commit({{}, master_.time(now), Record::Cause::kExpiry}, {});
      if (number_ == 0 && master_.paused_) post_.host.wake_node();
    }
    if (may_run()) run_batch(now);
  }
  if (master_.writing_) write_snapshot(receiver(StreamId::kInput).begin() - start, now);
}

void MasterShard::run_batch(Micros now) {
  Receiver& input = receiver(StreamId::kInput);
  std::optional<Entry> next = Entry::read(input.bytes());
  if (!next) return;
  // An earlier master may have died of one of these. The logger is told of each before it runs, and the host gets a
  // turn in which to send that.
  bool suspect = input.begin() < suspect_until_ && next->is_packet();
  Position told = tuning_.frames_linger ? sender_.acknowledged() : sender_.sent();
  if (suspect && (!announced_ || told < out_.end())) {
    if (!std::exchange(announced_, true)) Entry::add_value(out_, Kind::kAbout, input.begin());
    if (!tuning_.frames_linger && out_.size() <= tuning_.window) post_.host.wake();
    return;
  }
  announced_ = false;
  Position start = input.begin();
  Record::Cause side = gather(suspect ? 1 : tuning_.batch, std::min(input.end(), start + tuning_.window));
  commit({{}, master_.time(now), side}, {});
  unfinished_ = Entry::read(input.bytes()).has_value();
}

bool MasterShard::perform(uint32_t input, Bytes argument, Micros now) {
  auto turn = master_.turn();
  if (!may_run()) return false;
  commit({{}, master_.time(now), Record::Cause::kDeclaredInput, input}, argument);
  return true;
}

Record::Cause MasterShard::gather(size_t most, Position end) {
  Receiver& input = receiver(StreamId::kInput);
  std::optional<Entry> entry = Entry::read(input.bytes());
  Kind kind = entry ? entry->kind : Kind::kQuarantined;
  for (; entry && entry->kind == kind && most > 0 && input.begin() < end; most--) {
    if (entry->is_packet() && entry->body.size() >= ip::kSize) {
      std::optional<chain::Packet> packet = post_.host.make_packet(entry->body);
      // A replay would have the packet, so this transaction cannot go without it. It waits for the next.
      if (!packet) break;
      batch_.push_back(*packet);
    }
    input.drop_before(input.begin() + entry->size);
    entry = Entry::read(input.bytes());
  }
  return kind == Kind::kOutside ? Record::Cause::kOutside : Record::Cause::kInside;
}

void MasterShard::execute(const Record& record, Bytes argument) {
  Journal* outer_journal = std::exchange(current_journal, &journal_);
  unsigned outer_shard = std::exchange(current_shard, number_);
  Partition* shared = master_.takes_turns_ ? &master_.shared_ : nullptr;
  // Between the transactions of a replay, a timer that nothing logs must still find the state dormant.
  auto set_mode = [&](Partition::Mode mode) {
    if (!replay_) return;
    state_.set_mode(mode);
    if (shared != nullptr) shared->set_mode(mode);
  };
  if (shared != nullptr) {
    master_.turn_order_.will_lock();
    master_.turn_mutex_.lock();
    master_.turn_order_.locked();
    shared->set_time(record.time);
  }
  state_.set_time(record.time);
  set_mode(Partition::Mode::kLogged);

  if (record.cause == Record::Cause::kDeclaredInput) {
    if (record.declared_input < master_.inputs_.size()) master_.inputs_[record.declared_input]->run(argument);
  } else if (record.cause == Record::Cause::kExpiry) {
    state_.expire();
    if (shared != nullptr && number_ == 0) shared->expire();
  } else if (!batch_.empty()) {
    post_.host.run(0, record.cause == Record::Cause::kInside ? Direction::kForward : Direction::kReverse,
                   batch_);
    batch_.clear();
  }
  // Only a forged record takes input and is about something else.
  for (; !batch_.empty(); batch_.pop_back()) post_.host.free_packet(batch_.back());

  set_mode(Partition::Mode::kDormant);
  state_.end_transaction();
  if (shared != nullptr) {
    shared->end_transaction();
    master_.turn_order_.will_unlock();
    master_.turn_mutex_.unlock();
  }
  transaction_++;
  current_shard = outer_shard;
  current_journal = outer_journal;
}

void MasterShard::output(Side side, Bytes packet) {
  if (packet.size() > Entry::kLongestShort) return post_.drops.count(Drop::kTooBig);
  Entry::add(out_, static_cast<Kind>(side), packet.size()).put_bytes(packet);
}

void MasterShard::commit(Record record, Bytes argument) {
  journal_.begin_record();
  execute(record, argument);
  record.after = {transaction_, receiver(StreamId::kInput).begin(), journal_.steps()};
  // It may have seen a stray write that was made while it ran.
  if (strayed()) return Entry::add_value(out_, Kind::kUnrecorded, record.after);
  record.argument_size = argument.size();
  record.pals_size = journal_.pals().size();
  record.values_size = journal_.values().size();
  recorded_since_cut_ += record.size();
  if (recorded_since_cut_ + (record.after.input - input_at_cut_) > tuning_.log_limit / 4 &&
      !std::exchange(log_is_long_, true))
    post_.host.wake_node();

  // Whatever the transaction came after has been counted by now. With no PAL it came after nothing new.
  size_t clocks = record.pals_size == 0 ? 0 : master_.journals_.size();
  Writer out = Entry::add(out_, Kind::kCommit, 1 + clocks * sizeof(uint64_t) + record.size());
  out.put<uint8_t>(clocks);
  for (size_t i = 0; i < clocks; i++) out.put(master_.journals_[i]->steps());
  codec::write(out, record);
  out.put_bytes(argument);
  out.put_bytes(journal_.pals());
  out.put_bytes(journal_.values());
}

// While no input runs there is no latency to protect.
size_t MasterShard::piece() const { return master_.live() ? tuning_.piece : 16 * tuning_.piece; }

// Pieces go while no packet waits and few are in flight, one at a time. Once the snapshot is late, every batch also
// takes more with it than it has changed, so that the snapshot ends under any load.
void MasterShard::write_snapshot(size_t batch_bytes, Micros now) {
  auto is_idle = [&] { return !unfinished_ && out_.size() < 4 * piece(); };
  bool was_drained = snapshots_.drained();
  bool late = master_.snapshot_is_late(now);
  bool shared_due = is_idle() || (late && batch_bytes != 0 && has_room());
  if (batch_bytes != 0 && (late || was_drained)) {
    snapshots_.step(out_, batch_bytes / 2 + 1, true);
  } else if (!was_drained && is_idle()) {
    snapshots_.step(out_, piece(), late);
  }
  if (!snapshots_.drained() && is_idle()) post_.host.wake();
  shared_due = shared_due && number_ == 0 && !master_.shared_snapshots_.drained();
  if (shared_due || snapshots_.drained() != was_drained) post_.host.wake_node();
}

void MasterShard::cut(Cut cut) {
  cut.progress = {transaction_, receiver(StreamId::kInput).begin(), journal_.steps()};
  Entry::add_value(out_, Kind::kCut, cut);
  input_at_cut_ = cut.progress.input;
  recorded_since_cut_ = 0;
  log_is_long_ = false;
}

}  // namespace flowkeel::rollback
