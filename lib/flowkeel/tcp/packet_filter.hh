// A filter in the language of pcap-filter(7), for packets that start at their IP header.
#pragma once

#include <flowkeel/net/bytes.hh>

#include <memory>
#include <string>

struct bpf_program;

namespace flowkeel::tcp {

class PacketFilter {
 public:
  // Returns what is wrong with the expression; empty if nothing is.
  [[nodiscard]] std::string compile(const std::string& expression);
  // Until one is compiled, every packet matches.
  bool matches(Bytes packet) const;

 private:
  std::shared_ptr<bpf_program> program_;
};

}  // namespace flowkeel::tcp
