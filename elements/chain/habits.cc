#include "elements/chain/habits.hh"

#include <algorithm>

namespace flowkeel {
namespace {

// By name, since the hosts' own classes cannot say so themselves.
constexpr std::string_view kHolders = R"(
    ARPQuerier DelayUnqueue IPReassembler Queue SimpleQueue ThreadSafeQueue
)";
constexpr std::string_view kStateless = R"(
    AddressInfo Align AlignmentInfo ARPResponder CheckLength Classifier ClassSwitch DropBroadcasts EtherEncap
    FixIPSrc GetIPAddress HashSwitch ICMPPingResponder Idle IPClassifier IPFilter IPMirror MarkIPHeader
    Null Paint PaintSwitch PaintTee PortInfo RadixIPLookup ScheduleInfo SetIPAddress SetIPChecksum
    SetIPDSCP SetTCPChecksum SetUDPChecksum StaticSwitch StaticThreadSched StoreIPAddress Strip
    StripIPHeader Tee Truncate Unstrip UnstripAnno UnstripIPHeader
)";
constexpr std::string_view kOtherSoftClasses = R"(
    ARPPrint ARPTable AverageCounter CheckICMPHeader CheckIPHeader CheckTCPHeader CheckUDPHeader Counter
    DecIPTTL Discard ICMPError InfiniteSource IPFragmenter IPGWOptions IPPrint LinearIPLookup Print
    PullTee RatedSource Search StaticIPLookup Switch ToDump ToIPSummaryDump Unqueue
)";

bool is_among(const Element* element, std::string_view classes) {
  std::string name = std::string(" ") + element->class_name();
  return classes.find(name + " ") != std::string_view::npos ||
         classes.find(name + "\n") != std::string_view::npos;
}

}  // namespace

bool keeps_nothing(const Element* element) { return is_among(element, kStateless); }

bool keeps_only_soft_state(const Element* element) {
  // A count that calls a handler decides something, and is then more than a statistic.
  if (element->configuration().find_left("_CALL") >= 0) return false;
  return keeps_nothing(element) || holds_packets(element) || is_among(element, kOtherSoftClasses);
}

bool holds_packets(const Element* element) { return is_among(element, kHolders); }

bool sends_by_itself(const Element* element) {
  if (is_among(element, " Idle ")) return false;
  for (int port = 0; port < element->ninputs(); port++) {
    if (element->input_is_pull(port)) return true;
  }
  return element->ninputs() == 0 && element->noutputs() > 0;
}

}  // namespace flowkeel
