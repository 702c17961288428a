#include "elements/traffic/classswitch.hh"

#include <click/confparse.hh>
#include <click/error.hh>

namespace flowkeel {

int ClassSwitch::configure(Vector<String>& conf, ErrorHandler* errh) {
  auto parsed = std::make_shared<Classes>(conf.size());
  for (int i = 0; i < conf.size(); i++) {
    if (std::string fault = classes::parse_class(view(conf[i]), (*parsed)[i]); !fault.empty())
      return errh->error("class %d: %s", i + 1, fault.c_str());
  }
  std::lock_guard held(_swap_mutex);
  _classes = std::move(parsed);
  return 0;
}

int ClassSwitch::reload(const String& text, Element* element, void*, ErrorHandler* errh) {
  Vector<String> conf;
  cp_argvec(text, conf);
  return element->configure(conf, errh);
}

void ClassSwitch::receive(int port, Packet* first) {
  std::unique_lock held(_swap_mutex);
  std::shared_ptr<const Classes> current = _classes;
  held.unlock();
  PacketList through;
  PacketList past;
  for (; first != nullptr; first = first->next()) {
    bool wanted = classes::goes_through(*current, {first->data(), first->length()}, Direction(port));
    (wanted ? through : past).append(first);
  }
  send(port, through);
  send(port + 2, past);
}

void ClassSwitch::add_handlers() { add_write_handler("reload", reload, 0, Handler::f_raw); }

EXPORT_ELEMENT(ClassSwitch)

}  // namespace flowkeel
