#include "driver/runtime/builtin_handlers.hh"

#include <click/router.hh>
#include <click/straccum.hh>

#include "driver/runtime/port_codes.hh"
#include "driver/runtime/registry.hh"
#include "driver/runtime/router_thread.hh"

namespace flowkeel::driver {
namespace {

String one_per_line(const Vector<String>& items) {
  StringAccum text;
  for (const String& item : items) text << item << '\n';
  return text.take_string();
}

String read_ports(Element* element, void*) {
  StringAccum text;
  for (const bool is_output : {false, true}) {
    const int count = element->nports(is_output);
    text << count << (is_output ? " output" : " input") << (count == 1 ? "\n" : "s\n");
    for (int port = 0; port < count; ++port) {
      text << (element->port(is_output, port).active() == is_output ? "push" : "pull")
           << (port_processing(*element, is_output, port) == 'a' ? "~" : "") << "\t-";
      const char* separator = "\t";
      for (const auto& peer : element->router()->peers(element, is_output, port)) {
        text << std::exchange(separator, ", ");
        if (is_output)
          text << '[' << peer.port << "] " << peer.element->name();
        else
          text << peer.element->name() << " [" << peer.port << ']';
      }
      text << '\n';
    }
  }
  return text.take_string();
}

String read_handlers(Element* element, void*) {
  StringAccum text;
  for (const Handler* handler : Router::handlers(element)) {
    if (!handler->read_visible() && !handler->write_visible()) continue;
    text << handler->name() << '\t' << (handler->read_visible() ? "r" : "")
         << (handler->read_param() ? "+" : "") << (handler->write_visible() ? "w" : "") << '\n';
  }
  return text.take_string();
}

String read_list(Element* root, void*) {
  StringAccum text;
  text << root->router()->nelements() << '\n';
  for (const Element* element : root->router()->elements()) text << element->name() << '\n';
  return text.take_string();
}

String read_busy_time(Element* root, void*) {
  const Master::Exclusive paused(root->master());
  StringAccum text;
  for (int id = 0; id < root->master()->nthreads(); ++id)
    text << root->master()->thread(id)->busy_time() << '\n';
  return text.take_string();
}

}  // namespace

void add_element_handlers(Element* element) {
  element->add_read_handler("name", [](Element* e, void*) { return e->name(); });
  element->add_read_handler("class", [](Element* e, void*) { return String(e->class_name()); });
  element->add_read_handler("config", [](Element* e, void*) { return e->configuration(); });
  if (element->can_live_reconfigure())
    element->add_write_handler("config", [](const String& text, Element* e, void*, ErrorHandler* errh) {
      return e->reconfigure(text, errh);
    });
  element->add_read_handler("ports", read_ports);
  element->add_read_handler("handlers", read_handlers);
}

void add_global_handlers(Element* root) {
  root->add_read_handler("version", [](Element*, void*) { return String(FLOWKEEL_VERSION); });
  root->add_read_handler("list", read_list);
  root->add_read_handler("classes",
                         [](Element*, void*) { return one_per_line(Registry::instance().class_names()); });
  root->add_read_handler("config", [](Element* e, void*) { return e->router()->graph().source; });
  root->add_read_handler("flatconfig", [](Element* e, void*) { return e->router()->graph().unparse(); });
  root->add_read_handler("packages",
                         [](Element*, void*) { return one_per_line(Registry::instance().packages()); });
  root->add_read_handler("requirements",
                         [](Element* e, void*) { return one_per_line(e->router()->graph().packages); });
  root->add_read_handler("handlers", read_handlers);
  root->add_read_handler("busy_time", read_busy_time);
  root->add_write_handler("stop", [](const String&, Element* e, void*, ErrorHandler*) {
    e->router()->please_stop_driver();
    return 0;
  });
}

}  // namespace flowkeel::driver
