#include <flowkeel/tcp/connection.hh>

namespace flowkeel::tcp {

const char* name(Phase phase) {
  static constexpr std::array kNames = {"CLOSED",      "LISTEN",     "SYN-SENT",   "SYN-RECEIVED",
                                        "ESTABLISHED", "FIN-WAIT-1", "FIN-WAIT-2", "CLOSING",
                                        "TIME-WAIT",   "CLOSE-WAIT", "LAST-ACK"};
  return kNames[static_cast<size_t>(phase)];
}

Phase after_sending(Phase phase, const Header& header) {
  using enum Phase;
  if (header.has(kRst)) return kClosed;
  if (header.has(kSyn)) return phase == kClosed ? kSynSent : phase;
  // A capture may lack the SYN that this acknowledges.
  if (phase == kSynSent && header.has(kAck)) phase = kEstablished;
  if (!header.has(kFin)) return phase;
  return phase == kEstablished || phase == kSynReceived ? kFinWait1 : phase == kCloseWait ? kLastAck : phase;
}

Phase after_receiving(const End& receiver, const End& sender, const Header& header) {
  using enum Phase;
  Phase phase = receiver.phase;
  if (header.has(kRst)) return kClosed;
  if (header.has(kSyn) && (phase == kListen || phase == kSynSent) && !header.has(kAck)) return kSynReceived;
  if (header.has(kAck)) {
    const int64_t acked = receiver.offset_of(header.acknowledgment);
    if ((phase == kSynSent || phase == kSynReceived) && acked >= 0) phase = kEstablished;
    if (receiver.fin != End::kNoFin && acked == receiver.next()) {
      phase = phase == kFinWait1  ? kFinWait2
              : phase == kClosing ? kTimeWait
              : phase == kLastAck ? kClosed
                                  : phase;
    }
  }
  if (!sender.finished()) return phase;
  return phase == kEstablished ? kCloseWait
         : phase == kFinWait1  ? kClosing
         : phase == kFinWait2  ? kTimeWait
                               : phase;
}

}  // namespace flowkeel::tcp
