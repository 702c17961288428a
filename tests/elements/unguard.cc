// Unguard(order) or Unguard(values) switches off one part of the journal, to show that a test would notice.
#include <click/config.h>

#include <click/element.hh>

#include <flowkeel/state/journal.hh>

class Unguard : public Element {
 public:
  const char* class_name() const override { return "Unguard"; }

  int configure(Vector<String>& conf, ErrorHandler*) override {
    if (conf[0] == "order") flowkeel::journal_safeguards.order = false;
    if (conf[0] == "values") flowkeel::journal_safeguards.values = false;
    return 0;
  }
};

EXPORT_ELEMENT(Unguard)
