// The driver's own parsers of network input: its Ethernet and IP elements, offloaded frames, and ControlSocket.
#include "driver/io/control_session.hh"
#include "driver/io/offload.hh"
#include "driver/runtime/registry.hh"
#include "tests/fuzz/packets/script.hh"

#include <click/error.hh>
#include <click/master.hh>

namespace flowkeel::test {
namespace {

constexpr char kFrameGraph[] = R"(
  Idle -> in :: Tee -> DropBroadcasts -> kinds :: Classifier(12/0806, 12/0800, -);
  in[1] -> Search("\<0d0a>") -> UnstripAnno -> Discard;
  out :: Discard;
  kinds[0] -> ARPPrint -> arp :: Tee -> ARPResponder(198.18.1.0/24 2:0:0:0:0:1) -> out;
  arp[1] -> [1]querier :: ARPQuerier(198.18.1.254, 2:0:0:0:0:1) -> out;
  kinds[1] -> Strip(14) -> CheckIPHeader(CHECKSUM false) -> whole :: Tee -> IPReassembler -> ip :: Tee;
  kinds[2] -> out;
  whole[1] -> ip;
  ip[0] -> IPPrint(CONTENTS HEX, ID true, TOS true, TTL true, LENGTH true) -> out;
  ip[1] -> CheckTCPHeader -> out;
  ip[2] -> CheckUDPHeader -> out;
  ip[3] -> CheckICMPHeader -> out;
  ip[4] -> ICMPPingResponder -> out;
  ip[5] -> SetTCPChecksum -> SetIPChecksum -> out;
  ip[6] -> SetUDPChecksum -> out;
  ip[7] -> IPFilter(deny tcp opt rst, deny icmp type 13, deny ip frag, deny src port 7, allow all) -> out;
  ip[8] -> options :: IPGWOptions(198.18.1.254) -> DecIPTTL -> IPFragmenter(68) -> querier;
  options[1] -> ICMPError(198.18.1.254, parameterproblem) -> FixIPSrc(198.18.1.254) -> out;
  ip[9] -> ICMPError(198.18.1.254, timeexceeded) -> out;
  ip[10] -> ToIPSummaryDump(/dev/null, FIELDS ip_src ip_opt sport dport tcp_seq tcp_flags tcp_opt tcp_window
                            udp_len icmp_type icmp_code payload_len payload);
)";

// None of these has a handler that reaches a file.
constexpr char kControlGraph[] = R"(
  Idle -> c :: Counter -> s :: Switch -> f :: IPFilter(allow all) -> r :: RadixIPLookup(0/0 0) -> Discard;
)";

template <class Action>
void with_router(const char* text, Action action) {
  ErrorHandler* errh = ErrorHandler::default_handler();
  std::optional<driver::Graph> graph =
      driver::read_graph({"fuzz", text}, {}, driver::Registry::instance(), errh);
  if (!graph) std::abort();
  Master master(1);
  Router router(&master, std::move(*graph));
  if (router.configure(errh) < 0 || router.initialize(errh) < 0) std::abort();
  action(router);
}

Buffer next_frame(Script& script) {
  Buffer frame = {2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 9, 8, 0};
  if (script.ConsumeIntegralInRange(0, 7) == 7) {
    const Buffer arp = {0,   1,  8, 0, 6, 4, 0, 1, 2, 0, 0,   0,  0, 9,
                        198, 18, 1, 1, 0, 0, 0, 0, 0, 0, 198, 18, 1, 254};
    frame.back() = 6;
    frame.insert(frame.end(), arp.begin(), arp.end());
    return changed(script, frame);
  }
  const Buffer packet = next_packet(script);
  if (is_ipv6(packet)) put16(frame, 12, 0x86dd);
  frame.insert(frame.end(), packet.begin(), packet.end());
  return frame;
}

void fuzz_frames(Script& script, Router& router) {
  while (script.remaining_bytes() > 0) {
    const Buffer frame = next_frame(script);
    driver::OffloadHeader offload{};
    if (script.ConsumeBool()) {
      offload = {script.ConsumeIntegralInRange<uint8_t>(0, 1),
                 script.PickValueInArray<uint8_t>({0, 1, 4, 5, 0x81}),
                 script.ConsumeIntegral<uint8_t>(),
                 script.ConsumeIntegral<uint8_t>(),
                 script.ConsumeIntegral<uint8_t>(),
                 script.ConsumeIntegral<uint8_t>()};
    }
    driver::BatchBuilder frames;
    driver::make_wire_frames(frame, offload, Packet::default_headroom, frames);
    if (PacketBatch* batch = frames.finish()) router.find("in")->push_batch(0, batch);
  }
}

void fuzz_control(Script& script, Router& router) {
  driver::ControlSession session(&router, false);
  while (script.remaining_bytes() > 0) {
    session.receive(script.PickValueInArray({"", "READ ", "WRITE ", "READDATA ", "WRITEDATA ", "WRITEUNTIL ",
                                             "CHECKREAD ", "r.add ", "r.lookup ", "f.config ", "\r\n"}));
    session.receive(script.ConsumeRandomLengthString(100));
    while (session.step()) session.sent(session.output().size());
  }
  session.end_of_input();
  while (session.step()) session.sent(session.output().size());
  EXPECT_TRUE(session.finished());
}

}  // namespace
}  // namespace flowkeel::test

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace flowkeel::test;
  GTEST_FLAG_SET(break_on_failure, true);
  Script script(data, size);
  const bool control = script.ConsumeIntegralInRange(0, 3) == 3;
  with_router(control ? kControlGraph : kFrameGraph,
              [&](Router& router) { control ? fuzz_control(script, router) : fuzz_frames(script, router); });
  return 0;
}
