#include <flowkeel/tcp/packet_filter.hh>

#include <pcap/pcap.h>

namespace flowkeel::tcp {

std::string PacketFilter::compile(const std::string& expression) {
  std::unique_ptr<pcap_t, decltype(&pcap_close)> link(pcap_open_dead(DLT_RAW, 1 << 17), pcap_close);
  if (!link) return "not enough memory";
  std::shared_ptr<bpf_program> program(new bpf_program{}, [](bpf_program* made) {
    pcap_freecode(made);
    delete made;
  });
  if (pcap_compile(link.get(), program.get(), expression.c_str(), 1, PCAP_NETMASK_UNKNOWN) != 0)
    return pcap_geterr(link.get());
  program_ = program;
  return {};
}

bool PacketFilter::matches(Bytes packet) const {
  return !program_ || bpf_filter(program_->bf_insns, packet.data(), packet.size(), packet.size()) != 0;
}

}  // namespace flowkeel::tcp
