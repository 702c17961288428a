#pragma once

#include "elements/common/listelement.hh"

#include <flowkeel/classes/traffic_class.hh>

#include <memory>

namespace flowkeel {

/*
=c
ClassSwitch(CLASS1, ..., CLASSN)

=s flowkeel
sends flows through a function or past it, by their 5-tuples

=d
Input 0 takes IPv4 and IPv6 packets from the inside, and input 1 those from the outside. Those that should go through
the function leave by the output of the same number; those that should go past it, by outputs 2 and 3.

Each CLASS is the word `through` or `past`, and then any of these conditions, each with one or more values. The first
class whose conditions all hold decides. Both directions of a flow, and ICMP errors about it, are in the same class.
A packet that is in none, a fragment and a malformed packet go through.

  protocol      Numbers.
  inside        Prefixes, of the flow's inside end.
  outside       Prefixes, of its outside end.
  inside_port   TCP or UDP ports and ranges, of the inside end.
  outside_port  The same, of the outside end.

=e
  sw :: ClassSwitch(through inside 198.18.1.0/28, past protocol 6 outside_port 443 8000-8099);

=h reload w
Takes new arguments. If they are refused, nothing changes.
*/
class ClassSwitch final : public ListElement {
 public:
  const char* class_name() const override { return "ClassSwitch"; }
  const char* port_count() const override { return "2/4"; }
  const char* flow_code() const override { return "xy/xyxy"; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;

 private:
  using Classes = std::vector<classes::TrafficClass>;

  static int reload(const String& text, Element* element, void*, ErrorHandler* errh);
  void receive(int port, Packet* first) override;

  std::mutex _swap_mutex;
  std::shared_ptr<const Classes>
      _classes;  // a batch keeps its own reference, so shards never wait for each other
};

}  // namespace flowkeel
