// Probe(CLASS, ARGUMENTS...) prints the keywords that such an element looks for and the handlers that it adds.
// The element has no ports and is never initialized, and its arguments need not be complete.
#include <click/args.hh>
#include <click/router.hh>

#include "driver/language/graph.hh"

class Probe : public Element {
 public:
  const char* class_name() const override { return "Probe"; }

  int configure(Vector<String>& conf, ErrorHandler*) override {
    flowkeel::driver::Graph graph;
    graph.nodes.push_back({"probed", conf[0], "", "probe"});
    conf.pop_front();
    Router router(master(), graph);
    Element* element = router.element(0);

    Vector<String> keywords;
    SilentErrorHandler quiet;
    Args::keyword_log = &keywords;
    element->configure(conf, &quiet);
    Args::keyword_log = nullptr;
    for (const String& keyword : keywords) printf("%s keyword %s\n", name().c_str(), keyword.c_str());

    element->add_handlers();
    for (const Handler* handler : Router::handlers(element)) {
      if (handler->readable()) printf("%s r %s\n", name().c_str(), handler->name().c_str());
      if (handler->writable()) printf("%s w %s\n", name().c_str(), handler->name().c_str());
    }
    return 0;
  }
};

EXPORT_ELEMENT(Probe)
