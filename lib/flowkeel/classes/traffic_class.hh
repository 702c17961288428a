// A class of traffic: a condition on flows that holds alike for both their directions.
#pragma once

#include <flowkeel/net/flow6.hh>

#include <vector>

namespace flowkeel::classes {

// An empty list allows anything.
struct End {
  std::vector<Prefix> ipv4;
  std::vector<Prefix6> ipv6;
  std::vector<PortRange> ports;
};

struct TrafficClass {
  bool through = true;
  std::vector<uint8_t> protocols;
  End inside;
  End outside;
};

// "through" or "past", and then conditions: "past protocol 6 outside_port 80 8000-8099". Returns what is wrong.
std::string parse_class(std::string_view text, TrafficClass& result);

// What the first class that has the packet says. True if none has it, or if it cannot be read: a function is never
// passed by for a doubt.
bool goes_through(std::span<const TrafficClass> classes, Bytes packet, Direction direction);

}  // namespace flowkeel::classes
