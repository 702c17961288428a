// Stands in front of an element's handlers. A write is an input, which only the serving node takes.
#pragma once

#include <flowkeel/glue/host.hh>
#include <flowkeel/glue/instance.hh>

namespace flowkeel::glue {

class Handlers final : Input {
 public:
  explicit Handlers(Instance& instance) : instance_(instance) {}

  void declare() { instance_.state.declare("(handler)", *this); }

  // The element has added its handlers.
  void start() {
    originals_ = handlers_of(instance_.element);
    std::erase_if(originals_, [](const Handler& handler) {
      const String& name = handler.name();
      return name == "name" || name == "class" || name == "ports" || name == "handlers" ||
             (name == "config" && !handler.writable());
    });
    for (const Handler& original : originals_) {
      int flags = Router::handler(instance_.element, original.name())->flags();
      instance_.element->set_handler(original.name(), flags, call, &original, &original);
    }
    if (!kAudit) return;
    instance_.element->add_read_handler(
        "audit_failures",
        [](Element* element, void*) { return String(Instance::of(element)->audit_failures); }, 0);
  }

 private:
  // Whoever is waiting for a write. A replay has nobody.
  struct Caller {
    ErrorHandler* errh;
    int result;
  };
  static inline thread_local Caller* caller_ = nullptr;

  static inline Handlers& of(Element* element);

  static int call(int operation, String& data, Element* element, const Handler* handler, ErrorHandler* errh) {
    if (errh == nullptr) errh = ErrorHandler::silent_handler();
    if (operation == Handler::f_read)
      return of(element).read(*static_cast<Handler*>(handler->read_user_data()), data, errh);
    return of(element).write(*static_cast<Handler*>(handler->write_user_data()), data, errh);
  }

  int read(const Handler& original, String& data, ErrorHandler* errh) {
    if (instance_.state.recovering()) return errh->error("this node is recovering the element's state");
    Entry entry(instance_);
    std::optional<Protection> protection;
    if (!instance_.exposed.empty()) protection.emplace(instance_);
    int errors = errh->nerrors();
    data = original.call_read(instance_.element, original.read_param() ? data : String(), errh);
    return errh->nerrors() == errors ? 0 : -EINVAL;
  }

  int write(const Handler& original, const String& data, ErrorHandler* errh) {
    String argument = original.name() + " " + data;
    Caller caller{errh, 0};
    Caller* outer = std::exchange(caller_, &caller);
    Bytes bytes(reinterpret_cast<const uint8_t*>(argument.data()), argument.length());
    bool done = instance_.state.perform(*this, bytes);
    caller_ = outer;
    return done ? caller.result
                : errh->error("this node does not serve the element's state; write to the one that does");
  }

  void run(Bytes bytes) override {
    Caller nobody{ErrorHandler::silent_handler(), 0};
    Caller& caller = caller_ != nullptr ? *std::exchange(caller_, nullptr) : nobody;
    String argument(bytes.data(), bytes.size());
    int space = argument.find_left(' ');
    auto original = std::ranges::find(originals_, argument.substring(0, space), &Handler::name);
    if (original == originals_.end()) return;
    Entry entry(instance_);
    // The host writes these itself, and there is no telling which of them this handler stands for.
    std::optional<Protection> protection;
    for (const Instance::Exposed& exposed : instance_.exposed) {
      if (!exposed.writable) continue;
      if (!protection) protection.emplace(instance_);
      exposed.size != 0 ? exposed.variable->write(Change::kWrite, exposed.address, exposed.size)
                        : exposed.variable->write_all();
    }
    caller.result = original->call_write(argument.substring(space + 1), instance_.element, caller.errh);
  }

  Instance& instance_;
  std::vector<Handler> originals_;
};

}  // namespace flowkeel::glue
