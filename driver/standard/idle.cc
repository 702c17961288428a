/*
=c
Idle

=s basicsources
ties off unused ports

=d
Has any number of inputs and outputs, frees what it is pushed, and emits nothing. Tasks that pull from it sleep.

=e
  Idle -> Queue -> Idle;
*/
#include <click/notifier.hh>

namespace flowkeel::driver {
namespace {

class Idle final : public Element {
 public:
  Idle() { _never.sleep(); }
  const char* class_name() const override { return "Idle"; }
  const char* port_count() const override { return "-/-"; }
  const char* flow_code() const override { return "x/y"; }
  void* cast(const char* name) override {
    return strcmp(name, Notifier::EMPTY_NOTIFIER) == 0 ? static_cast<Notifier*>(&_never)
                                                       : Element::cast(name);
  }

  void push_batch(int, PacketBatch* batch) override { batch->kill(); }
  PacketBatch* pull_batch(int, unsigned) override { return nullptr; }

 private:
  ActiveNotifier _never;
};

EXPORT_ELEMENT(Idle)

}  // namespace
}  // namespace flowkeel::driver
