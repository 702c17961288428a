// A user's element with annotated state and no take_state(). A timer counts ticks, and notes who was in charge.
#include <click/config.h>

#include <click/args.hh>
#include <click/element.hh>
#include <click/hashtable.hh>
#include <click/timer.hh>

#include <flowkeel/state.hh>

class Ticker : public Element {
 public:
  const char* class_name() const override { return "Ticker"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    return Args(conf, this, errh).read_mp("TERM", _term).complete();
  }

  int initialize(ErrorHandler*) override {
    _timer.initialize(this);
    _timer.schedule_after_msec(5);
    return 0;
  }

  void run_timer(Timer*) override {
    _ticks_by_term[_term]++;
    if (_first_term == 0) _first_term = _term;
    _timer.schedule_after_msec(5);
  }

  void add_handlers() override { add_read_handler("terms", read_terms, 0); }

 private:
  static String read_terms(Element* element, void*) {
    auto* self = static_cast<Ticker*>(element);
    return String(self->_ticks_by_term.size()) + " since " + String(self->_first_term);
  }

  int _term = 0;
  Timer _timer{this};
  FLOWKEEL_STATE int _first_term = 0;
  FLOWKEEL_STATE HashTable<int, int> _ticks_by_term;
};

EXPORT_ELEMENT(Ticker)
