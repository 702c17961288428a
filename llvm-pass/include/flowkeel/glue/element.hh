// The subclass that is exported in place of the user's class. The plugin stacks one With... on it for each
// packet function that the class has, since a host looks at which are overridden.
#pragma once

#include <flowkeel/glue/runtime.hh>

namespace flowkeel::glue {

template <class User, void (*Describe)(Runtime&)>
class Protected : public User {
 public:
  using UserClass = User;

  static void* operator new(size_t size) {
    void* element = static_cast<char*>(::operator new(kFront + size, std::align_val_t(kFront))) + kFront;
    auto* runtime = new Runtime(element);
    Instance::of(element) = runtime;
    Describe(*runtime);
    runtime->alarms.make_state();
    return element;
  }
  static void operator delete(void* element) {
    delete &Runtime::of(element);
    ::operator delete(static_cast<char*>(element) - kFront, std::align_val_t(kFront));
  }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    if (int result = runtime().check_not_running(errh); result < 0) return result;
    runtime().declare();
    Entry entry(runtime());
    return User::configure(conf, errh);
  }
  void add_handlers() override {
    Entry entry(runtime());
    User::add_handlers();
    runtime().handlers.start();
  }
  int initialize(ErrorHandler* errh) override {
    Entry entry(runtime());
    int result = runtime().check_not_running(errh);
    if (result >= 0) result = runtime().check_globals(errh);
    if (result >= 0) result = User::initialize(errh);
    if (result >= 0) runtime().start();
    return result;
  }
  int live_reconfigure(Vector<String>& conf, ErrorHandler* errh) override {
    int result = runtime().check_not_running(errh);
    return result < 0 ? result : User::live_reconfigure(conf, errh);
  }

 protected:
  Runtime& runtime() const { return Runtime::of(this); }

  // Some source inside the function may send packets on a node that does not serve it.
  template <class Packets, class Action>
  auto take(Packets* packets, Action action) {
    Entry entry(runtime());
    if (runtime().active()) [[likely]]
      return action();
    if (packets != nullptr) packets->kill();
    return decltype(action())();
  }

 private:
  static constexpr size_t kFront = std::max<size_t>(alignof(User), 64);
};

template <class Base>
struct WithPush : Base {
  void push(int port, Packet* packet) override {
    this->take(packet, [&] { Base::UserClass::push(port, packet); });
  }
};

template <class Base>
struct WithPull : Base {
  Packet* pull(int port) override {
    return this->take(static_cast<Packet*>(nullptr), [&] { return Base::UserClass::pull(port); });
  }
};

template <class Base>
struct WithSimpleAction : Base {
  Packet* simple_action(Packet* packet) override {
    return this->take(packet, [&] { return Base::UserClass::simple_action(packet); });
  }
};

#if HAVE_BATCH

template <class Base>
struct WithPushBatch : Base {
  void push_batch(int port, PacketBatch* batch) override {
    this->take(batch, [&] { Base::UserClass::push_batch(port, batch); });
  }
};

template <class Base>
struct WithPullBatch : Base {
  PacketBatch* pull_batch(int port, unsigned max) override {
    return this->take(static_cast<Packet*>(nullptr), [&] { return Base::UserClass::pull_batch(port, max); });
  }
};

template <class Base>
struct WithSimpleActionBatch : Base {
  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    return this->take(batch, [&] { return Base::UserClass::simple_action_batch(batch); });
  }
};

#endif

#if FLOWKEEL_DRIVER

// For a class with simple_action() and nothing else: it takes the protecting lock once for a batch.
template <class Base>
struct WithBatchedAction : Base {
  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    return this->take(batch, [&] {
      this_thread.in_batch = true;
      PacketBatch* result = driver::map_batch(batch, [&](Packet* packet) {
        packet->set_next(nullptr);
        return Base::UserClass::simple_action(packet);
      });
      this_thread.in_batch = false;
      unprotect();
      return result;
    });
  }
};

#else

template <class Base>
using WithBatchedAction = Base;

#endif

}  // namespace flowkeel::glue
