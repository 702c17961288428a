#include "driver/dumps/dump_source.hh"

#include "driver/api/clock.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {

int DumpSource::complete(Args& args) {
  _burst = 0;
  args.read("TIMING", _timing)
      .read("SAMPLE", _sample)
      .read("BURST", BoundedIntArg(1, 1024), _burst)
      .read("ACTIVE", _active);
  if (PacketSource::complete(args) < 0) return -1;
  return _sample >= 0 && _sample <= 1 ? 0 : args.errh()->error("SAMPLE: expected a number from 0 to 1");
}

void DumpSource::add_handlers() {
  PacketSource::add_handlers();
  add_data_handlers("filename", Handler::f_read, &_filename);
  add_data_handlers("sampling_prob", Handler::f_read, &_sample);
  add_getter<&DumpSource::encap>(this, "encap");
  add_getter<&DumpSource::filesize>(this, "filesize");
  add_getter<&DumpSource::filepos>(this, "filepos");
}

int DumpSource::initialize(ErrorHandler* errh) {
  const DumpSource* old = _predecessor.find(this, [this](const DumpSource& other) {
    return String(other.class_name()) == class_name() && other.configuration() == configuration();
  });
  if (open(old, errh) < 0 || PacketSource::initialize(errh) < 0) return -1;
  if (!_burst) _burst = feeds_queue() ? 1 : 32;
  return 0;
}

void DumpSource::take_state(Element*, ErrorHandler*) {
  DumpSource& old = *_predecessor.get();
  _input.swap(old._input);
  std::swap(_stream, old._stream);
  std::swap(_next, old._next);
  _clock_offset = old._clock_offset;
  _clock_set = old._clock_set;
  _count = old._count;
}

void DumpSource::discard_next() {
  if (_next) std::exchange(_next, nullptr)->kill();
}

void DumpSource::reset_timing() {
  _clock_set = false;
  wake();
}

PacketBatch* DumpSource::generate(unsigned max) {
  BatchBuilder batch;
  // Skipped packets count too, so that a long skip does not hold up the thread.
  for (unsigned turn = 0; turn < max; ++turn) {
    if (!_next && is_starved()) {
      if (turn == 0) wait_for_input(_input->descriptor());
      break;
    }
    if (!_next && !read_packet(_next)) {
      if (turn == 0) finish();
      break;
    }
    if (!_next) continue;
    if (_timing && !is_due(_next->timestamp_anno())) {
      if (turn == 0) wait_until(_next->timestamp_anno() + _clock_offset);
      break;
    }
    if (Packet* packet = admit(std::exchange(_next, nullptr))) batch.append(packet);
  }
  return batch.finish();
}

// Simulated time must not pass while the writer of a pipe is thinking, so then the read blocks.
bool DumpSource::is_starved() const {
  return _stream && _input->would_block(_stream) && needs_input() && !clock::simulated();
}

bool DumpSource::is_due(Timestamp time) {
  if (!std::exchange(_clock_set, true)) _clock_offset = Timestamp::recent_steady() - time;
  return time + _clock_offset <= Timestamp::recent_steady();
}

}  // namespace flowkeel::driver
