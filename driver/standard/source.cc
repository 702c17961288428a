#include "driver/standard/source.hh"

#include "driver/standard/setting.hh"

namespace flowkeel::driver {

void* PacketSource::cast(const char* name) {
  return strcmp(name, Notifier::EMPTY_NOTIFIER) == 0 ? static_cast<Notifier*>(&_nonempty)
                                                     : Element::cast(name);
}

int PacketSource::complete(Args& args) {
  bool stop = false;
  String end_call;
  if (args.read("STOP", stop).read("END_CALL", AnyArg(), end_call).complete() < 0) return -1;
  if (stop && end_call) return args.errh()->error("give STOP or END_CALL, not both");
  _end_call = HandlerCall(stop ? "stop" : end_call);
  return 0;
}

void PacketSource::add_handlers() {
  add_data_handlers("count", Handler::f_read, &_count);
  add_setting<&PacketSource::_active, &PacketSource::wake>(this, "active");
  if (output_is_push(0)) add_task_handlers(&_task);
}

int PacketSource::initialize(ErrorHandler* errh) {
  _timer.initialize(this);
  if (output_is_push(0)) {
    _task.initialize(this, true);
    _downstream = Notifier::downstream_full_signal(this, 0, &_task);
  }
  return _end_call ? _end_call.initialize_write(this, errh) : 0;
}

void PacketSource::wait_until(Timestamp steady_time) {
  _nonempty.sleep();
  _timer.schedule_at_steady(steady_time);
}

void PacketSource::wait_for_input(int fd) {
  _nonempty.sleep();
  add_select(fd, SELECT_READ);
}

void PacketSource::selected(int fd, int) {
  remove_select(fd, SELECT_READ);
  wake();
}

void PacketSource::finish() {
  _finished = true;
  _nonempty.sleep();
  if (_end_call) _end_call.call_write(ErrorHandler::default_handler());
}

void PacketSource::restart() {
  _finished = false;
  wake();
}

void PacketSource::wake() {
  _nonempty.wake();
  _task.reschedule();
}

PacketBatch* PacketSource::next_batch(unsigned max) {
  if (!_active || _finished) {
    _nonempty.sleep();
    return nullptr;
  }
  PacketBatch* batch = generate(max);
  if (batch) _count += batch->count();
  return batch;
}

bool PacketSource::run_task(Task*) {
  if (!_downstream) return false;
  PacketBatch* batch = next_batch(_burst);
  if (batch) output(0).push_batch(batch);
  if (_nonempty.active()) _task.fast_reschedule();
  return batch != nullptr;
}

PacketBatch* PacketSource::pull_batch(int, unsigned max) { return next_batch(max); }

}  // namespace flowkeel::driver
