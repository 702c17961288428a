// The strings by which an element describes its ports: port_count(), processing() and flow_code().
#pragma once
#include <click/element.hh>

namespace flowkeel::driver {

struct PortRange {
  int low = 0, high = 0;
};

/// How many inputs or outputs the element may have. `ninputs` serves codes such as "1-/=". False if malformed.
bool allowed_ports(const Element& element, bool is_output, int ninputs, PortRange& range);
/// 'h' for push, 'l' for pull or 'a' for agnostic.
char port_processing(const Element& element, bool is_output, int port);
/// Whether packets can get from that input to that output.
bool packets_flow(const Element& element, int input, int output);

}  // namespace flowkeel::driver
