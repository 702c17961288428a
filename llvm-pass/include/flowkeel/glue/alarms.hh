// An element's timers and tasks. Whether each is scheduled, and for when, is state, and each run is an input.
//
// The user's timers never reach the host. One task of ours runs those that are due, woken by one timer of
// ours: Click calls a timer with a lock held that a transaction on another thread may be waiting for.
#pragma once

#include <flowkeel/glue/chance.hh>
#include <flowkeel/glue/host.hh>

#include <flowkeel/annotated/address_map.hh>

#include <deque>

namespace flowkeel::glue {

class Alarms;

struct Alarm {
  Alarms& owner;
  uint32_t number;
  Timer* timer;
  Task* task;
  Timestamp expiry{};  // what expiry_steady() refers to
  TaskCallback callback = nullptr;
  void* data = nullptr;
  bool worked = false;
  std::atomic<bool> missed = false;  // something else woke the task while it could not run
};

static constinit annotated::AddressMap<std::atomic<Alarm*>> alarm_at;

class Alarms final : Input, Object {
 public:
  struct Setting {
    int64_t expiry = 0;
    int64_t scheduled = 0;
  };

  explicit Alarms(Instance& instance) : instance_(instance) {}
  ~Alarms() override {
    for (Alarm& alarm : alarms_) alarm_at[address(alarm)] = nullptr;
  }

  void add(Timer* timer, Task* task) {
    Alarm& alarm = alarms_.emplace_back(*this, alarms_.size(), timer, task);
    alarm_at[address(alarm)] = &alarm;
  }
  // Comes after the last add().
  void make_state() {
    if (alarms_.empty()) return;
    settings_.resize(alarms_.size());
    static const annotated::RawType setting("alarm", sizeof(Setting));
    variable_ = instance_.variables
                    .emplace_back(std::make_unique<Variable>("(timers and tasks)", settings_.data(),
                                                             type_.emplace(setting, settings_.size()),
                                                             instance_.clock, kAudit))
                    .get();
  }
  void declare() {
    if (alarms_.empty()) return;
    instance_.state.declare("(alarm)", static_cast<Input&>(*this));
    instance_.state.declare("(alarm)", static_cast<Object&>(*this));
  }
  // The element has been initialized.
  void start() {
    if (alarms_.empty()) return;
    for (Alarm& alarm : alarms_) {
      if (alarm.task == nullptr) continue;
      if (alarm.task->scheduled()) settings_[alarm.number].scheduled = 1;
      alarm.callback = std::exchange(task_callback(*alarm.task), run_task);
      alarm.data = std::exchange(task_data(*alarm.task), &alarm);
    }
    initial_ = settings_;
    wake_timer_.initialize(instance_.element);
    wake_task_.initialize(instance_.element, true);
    started_ = true;
  }

  Setting get(Alarm& alarm) {
    Protection protection(instance_);
    variable_->read();
    if (alarm.timer != nullptr) alarm.expiry = from_nanoseconds(settings_[alarm.number].expiry);
    return settings_[alarm.number];
  }
  template <class Edit>
  void edit(Alarm& alarm, Edit edit) {
    Protection protection(instance_);
    Setting setting = get(alarm);
    edit(setting);
    Setting& kept = settings_[alarm.number];
    if (setting.expiry != kept.expiry || setting.scheduled != kept.scheduled) {
      variable_->write(Change::kWrite, &kept, sizeof kept);
      std::atomic_ref(kept.expiry) = setting.expiry;
      std::atomic_ref(kept.scheduled) = setting.scheduled;
    }
    // Otherwise resume() sees to it.
    if (setting.scheduled == 0 || replaying() || !instance_.active()) return;
    if (alarm.task != nullptr) {
      alarm.task->reschedule();
    } else if (started_ && setting.expiry < wake_at_) {
      wake_task_.reschedule();
    }
  }
  int64_t now() { return instance_.clock.read(Clock::kNanoseconds); }

 private:
  static constexpr int64_t kNever = INT64_MAX;

  static const void* address(const Alarm& alarm) {
    return alarm.timer != nullptr ? static_cast<const void*>(alarm.timer) : alarm.task;
  }
  bool perform(const Alarm& alarm) {
    return instance_.state.perform(*this,
                                   {reinterpret_cast<const uint8_t*>(&alarm.number), sizeof alarm.number});
  }
  // For waking up only: it takes no lock, and a replay does not repeat it.
  int64_t peek(const Alarm& alarm) {
    Setting& setting = settings_[alarm.number];
    return std::atomic_ref(setting.scheduled) != 0 ? std::atomic_ref(setting.expiry).load() : kNever;
  }

  static bool run_task(Task*, void* data) {
    auto& alarm = *static_cast<Alarm*>(data);
    alarm.worked = false;
    if (alarm.owner.perform(alarm)) return alarm.worked;
    if (alarm.owner.peek(alarm) == kNever) alarm.missed = true;
    return false;
  }

  void run(Bytes argument) override {
    size_t number = Reader(argument).get<uint32_t>();
    if (number >= alarms_.size()) return;
    Alarm& alarm = alarms_[number];
    Entry entry(instance_);
    bool due = alarm.task != nullptr;
    edit(alarm, [&](Setting& setting) {
      due = due || (setting.scheduled != 0 && setting.expiry <= now());
      if (due) setting.scheduled = 0;
    });
    if (due) alarm.task != nullptr ? fire_task(alarm) : fire_timer(*alarm.timer);
  }
  static void fire_task(Alarm& alarm) {
    alarm.worked = alarm.callback != nullptr ? alarm.callback(alarm.task, alarm.data)
                                             : static_cast<Element*>(alarm.data)->run_task(alarm.task);
  }
  void fire_timer(Timer& timer) {
    for (Alarm& other : alarms_) {
      if (other.task != nullptr && timer_callback(timer) == timer_callback(wake_timer_) &&
          timer_data(timer) == other.task)
        return edit(other, [](Setting& setting) { setting.scheduled = 1; });
    }
    if (TimerCallback callback = timer_callback(timer)) callback(&timer, timer_data(timer));
  }

  // After a hot-swap, whatever the old element had scheduled still is, and so is whatever the new one has.
  void restore_initial() {
    Entry entry(instance_);
    for (Alarm& alarm : alarms_)
      edit(alarm,
           [&](Setting& setting) { setting = setting.scheduled != 0 ? setting : initial_[alarm.number]; });
  }

  bool wake() {
    wake_at_ = kNever;
    if (!instance_.state.active()) {
      // A chain's shards are promoted one by one.
      if (partition().writable() && !partition().repeatable()) wake_timer_.schedule_after_msec(1);
      return false;
    }
    if (std::exchange(swapped_, false)) restore_initial();
    bool resumed = resumed_.exchange(false);
    int64_t offset = instance_.clock.offset(Clock::kNanoseconds);
    int64_t time = Timestamp::now_steady().nsecval() + offset;
    for (Alarm& alarm : alarms_) {
      if (alarm.timer != nullptr) {
        if (peek(alarm) <= time && !perform(alarm)) return false;
      } else if (resumed && (alarm.missed.exchange(false) || peek(alarm) != kNever)) {
        alarm.task->reschedule();
      }
    }
    int64_t next = kNever;
    for (Alarm& alarm : alarms_) next = alarm.timer != nullptr ? std::min(next, peek(alarm)) : next;
    // Rounded up, for a host that counts microseconds.
    if (next != kNever) wake_timer_.schedule_at_steady(from_nanoseconds(std::max(next, time) - offset + 999));
    wake_at_ = next;
    return true;
  }

  // As an object it holds nothing, and is there to be resumed.
  void resume() override {
    resumed_ = true;
    if (started_) wake_task_.reschedule();
  }
  uint64_t take_over(Object&) override {
    swapped_ = true;
    return 0;
  }
  uint64_t schema() const override { return 0; }
  uint64_t hash(uint32_t, uint32_t) const override { return 0; }
  void clear() override {}
  size_t changes_size() const override { return 0; }
  void write_changes(Writer&) override {}
  bool apply_changes(Reader&) override { return true; }
  bool copy(uint32_t&, size_t) override { return true; }

  Instance& instance_;
  std::deque<Alarm> alarms_;
  std::vector<Setting> settings_;
  std::vector<Setting> initial_;
  std::optional<annotated::ArrayType> type_;
  Variable* variable_ = nullptr;
  Task wake_task_{[](Task*, void* self) { return static_cast<Alarms*>(self)->wake(); }, this};
  Timer wake_timer_{&wake_task_};
  std::atomic<int64_t> wake_at_ = kNever;
  std::atomic<bool> resumed_ = true;
  bool started_ = false;
  bool swapped_ = false;
};

}  // namespace flowkeel::glue
