// A rewriter with an FTP helper, and the segments of a control connection.
#pragma once

#include "tests/support/fence.hh"
#include "tests/support/packets.hh"

#include <flowkeel/rewriters/ftp_helper.hh>

#include <fmt/core.h>
#include <gtest/gtest.h>

namespace flowkeel::test::rewriters {

inline const End kFtp{address("198.18.2.1"), 21};

// An IPRewriter whose input 0 takes two public addresses in turn, with an FTPPortMapper before it.
struct Gateway {
  explicit Gateway(Partition& state, uint32_t capacity = 256, uint64_t seed = 1) : rewriter(seed) {
    // Commands grow with one address, and shrink with the other.
    patterns[0].pattern.sources = {address("198.19.255.254")};
    patterns[1].pattern.sources = {address("198.18.0.1")};
    patterns[0].pattern.source_ports = patterns[1].pattern.source_ports = {1, 60000};
    patterns[0].pattern.port_choice = Pattern::PortChoice::kRandom;
    patterns[1].pattern.port_choice = Pattern::PortChoice::kSequential;
    mapper.routes = {{&patterns[0], {0, 1}}, {&patterns[1], {0, 1}}};
    rewriter.inputs.resize(2);
    rewriter.inputs[0].mapper = &mapper;
    rewriter.limit = &limit;
    limit.members = {&rewriter};
    limit.allocated = capacity;
    limit.configured = true;
    EXPECT_TRUE(rewriter.mappings.allocate(capacity, seed) && rewriter.streams.allocate(capacity, seed));
    state.add("mappings", rewriter.mappings);
    state.add("streams", rewriter.streams);
    state.add("next_route", mapper.next_route);
    state.add("next_port", patterns[1].next_port);
  }

  // Empty if the packet is dropped.
  Buffer send(unsigned input, Buffer packet) {
    Buffer edited;
    drop = input == 0 ? helper.process(fenced(packet), edited) : Drop::kNone;
    if (drop != Drop::kNone) return {};
    std::span<uint8_t> bytes = fenced(edited.empty() ? packet : edited);
    Work work{};
    work.ip = bytes.data();
    work.size = bytes.size();
    rewriter.process(input, {&work, 1});
    drop = work.drop;
    return drop == Drop::kNone ? Buffer(bytes.begin(), bytes.end()) : Buffer();
  }

  std::array<SharedPattern, 2> patterns;
  Mapper mapper;
  FlowLimit limit;
  Rewriter rewriter;
  FtpHelper helper{&rewriter, &rewriter, 0};
  Drop drop = Drop::kNone;
};

// `number` is both the sequence number and the acknowledgment.
inline Buffer segment(End from, End to, uint32_t number, std::string_view text = "",
                      uint8_t flags = tcp::kAck, const Buffer& options = {}) {
  Buffer transport = with_ports(from, to, 20, options);
  transport.insert(transport.end(), text.begin(), text.end());
  store_be32(&transport[4], number);
  store_be32(&transport[8], number);
  transport[12] = 0x50 + 4 * options.size();
  transport[13] = flags;
  return ip_packet(from.host, to.host, ip::kTcp, transport, 16);
}

inline std::string port_command(End end) {
  std::string host = to_string(end.host);
  std::ranges::replace(host, '.', ',');
  return fmt::format("PORT {},{},{}\r\n", host, end.port >> 8, end.port & 0xff);
}

}  // namespace flowkeel::test::rewriters
