// Why DPDK failed, and what to do about it. Its own error numbers seldom tell: no huge pages is "Permission denied".
#pragma once
#include <click/string.hh>
#include <click/vector.hh>

namespace flowkeel::driver {

/// What DPDK was started with, and what it logged while it started.
struct EalStart {
  Vector<String> arguments;
  String log;
};

String explain_eal_failure(const EalStart& start, int error);
/// For a port, given by number or name, that DPDK does not have. Empty if nothing is known.
String explain_missing_port(const EalStart& start, const String& name);
/// How a port might get more queues.
String explain_queue_limit(uint16_t port);
/// For a port that could not be configured or started. Empty if nothing is known.
String explain_port_failure(uint16_t port, int error);
/// If some of the device's frames will never reach this port, why. Otherwise empty.
String explain_blind_spot(uint16_t port, int receive_queues);

}  // namespace flowkeel::driver
