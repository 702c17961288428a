// A user's own element: it counts packets in declared state, and then drops those that are not UDP.
#include <click/config.h>

#include <click/element.hh>
#include <click/router.hh>

#include <flowkeel/state.hh>

class Tally : public Element {
 public:
  const char* class_name() const override { return "Tally"; }
  const char* port_count() const override { return PORTS_1_1; }

  int configure(Vector<String>&, ErrorHandler*) override {
    _state.open(router(), name().c_str());
    _state.declare("count", _count);
    return 0;
  }

  Packet* simple_action(Packet* packet) override {
    _count.add();
    if (packet->data()[9] == 17) return packet;
    packet->kill();
    return nullptr;
  }

  void add_handlers() override {
    add_read_handler(
        "count", [](Element* self, void*) { return String(static_cast<Tally*>(self)->_count.peek()); }, 0);
  }

 private:
  flowkeel::State _state;
  flowkeel::Counter _count;
};

#if FLOWKEEL_DRIVER
EXPORT_ELEMENT(Tally)
#else
#include <click/package.hh>

extern "C" int init_module() {
  click_provide("tally");
  click_add_element_type(
      "Tally", [](uintptr_t) -> Element* { return new Tally; }, 0);
  return 0;
}

extern "C" void cleanup_module() { click_unprovide("tally"); }
#endif
