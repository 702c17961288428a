// Whatever an FTP client and its server send, the helper and the rewriter emit sound packets.
#include "tests/fuzz/packets/script.hh"
#include "tests/support/ftp_rig.hh"

namespace flowkeel::test {
namespace {

std::string next_commands(Script& script) {
  std::string text;
  for (int parts = script.ConsumeIntegralInRange(0, 6); parts > 0; parts--) {
    text += script.ConsumeBool()
                ? script.ConsumeRandomLengthString(300)
                : rewriters::port_command({kClient.host, script.ConsumeIntegral<uint16_t>()});
  }
  return text;
}

// Selective acknowledgments, whose edges are rewritten too.
Buffer next_options(Script& script) {
  if (!script.ConsumeBool()) return {};
  Buffer options = {1, 1, 5, 10, 0, 0, 0, 0, 0, 0, 0, 0};
  for (size_t edge : {4, 8}) store_be32(&options[edge], script.ConsumeIntegral<uint8_t>());
  return options;
}

}  // namespace

void fuzz_ftp(Script& script) {
  using rewriters::kFtp, rewriters::segment;
  Partition state;
  rewriters::Gateway gateway(state, 8);
  const End seen = source_of(gateway.send(0, segment(kClient, kFtp, 0, "", kSyn)));
  uint32_t next = 1;
  while (script.remaining_bytes() > 0) {
    const unsigned input = script.ConsumeBool() ? 1 : 0;
    const uint32_t number = script.ConsumeBool() ? next + script.ConsumeIntegral<int8_t>() : next;
    const std::string text = input == 0 ? next_commands(script) : "";
    const uint8_t flags = script.PickValueInArray({kAck, kAck, kFinAck, kSyn, kRst});
    const Buffer options = next_options(script);
    Buffer packet = input == 0 ? segment(kClient, kFtp, number, text, flags, options)
                               : segment(kFtp, seen, number, text, flags, options);
    if (script.ConsumeBool()) packet = script.ConsumeBool() ? changed(script, packet) : next_packet(script);
    next = std::max<uint32_t>(next, number + text.size());
    if (Buffer out = gateway.send(input, packet); !out.empty()) EXPECT_EQ(check_ip_lengths(out), Drop::kNone);
    Rewriter* const all[] = {&gateway.rewriter};
    rewrite_error(all, fenced(packet));
  }
}

}  // namespace flowkeel::test
