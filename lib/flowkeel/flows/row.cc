#include <flowkeel/flows/row.hh>

#include <fmt/core.h>

namespace flowkeel::flows {
namespace {

void write_end(const char* name, const std::optional<End>& end, std::string& out) {
  if (!end) return;
  out += fmt::format(R"(,"{}":{{"address":"{}","port":{}}})", name,
                     end->ipv4 ? to_string(end->unmapped()) : to_string(end->address), end->port.value());
}

void write_counts(const Counts& counts, std::string& out) {
  for (size_t way = 0; way < 2; way++) {
    out +=
        fmt::format(R"(,"{}":{{"packets":{},"bytes":{},"tcp_flags":{}}})", way == 0 ? "outbound" : "inbound",
                    counts.packets[way], counts.bytes[way], counts.tcp_flags[way]);
  }
  out += fmt::format(R"(,"first_ms":{},"last_ms":{})", counts.first_ms, counts.last_ms);
}

}  // namespace

void write_json(const Row& row, std::string& out) {
  out += fmt::format(R"("protocol":"{}")", protocol_name(row.protocol));
  write_end("inside", row.inside, out);
  write_end("outside", row.outside, out);
  write_end("translated", row.translated, out);
  if (row.state != nullptr) out += fmt::format(R"(,"state":"{}")", row.state);
  if (row.vlans[0] != 0) out += fmt::format(R"(,"vlan":{})", row.vlans[0]);
  if (row.vlans[1] != 0) out += fmt::format(R"(,"inner_vlan":{})", row.vlans[1]);
  if (row.counts) write_counts(*row.counts, out);
  if (row.expires_ms) out += fmt::format(R"(,"expires_ms":{})", *row.expires_ms);
}

bool Filter::set_protocol(std::string_view text) {
  protocol_ = parse_number(text, 255);
  for (uint8_t known : {ip::kTcp, ip::kUdp, ip::kIcmp, ip6::kIcmp}) {
    if (text == protocol_name(known)) protocol_ = known;
  }
  return protocol_.has_value();
}

bool Filter::set_address(std::string_view text) {
  std::optional<Prefix> four = parse_prefix(text);
  ipv4_ = four.has_value();
  prefix_ = four ? Prefix6{End::mapped(four->address), static_cast<uint8_t>(96 + four->length)}
                 : parse_prefix6(text);
  return prefix_.has_value();
}

bool Filter::set_port(std::string_view text) {
  ports_ = parse_ports(text);
  return ports_.has_value();
}

bool Filter::matches(const Row& row) const {
  auto at_any_end = [&](auto test) {
    return (row.inside && test(*row.inside)) || (row.outside && test(*row.outside)) ||
           (row.translated && test(*row.translated));
  };
  auto has_address = [&](const End& end) { return end.ipv4 == ipv4_ && prefix_->contains(end.address); };
  auto has_port = [&](const End& end) { return ports_->contains(end.port.value()); };
  return (!protocol_ || row.protocol == *protocol_) && (!prefix_ || at_any_end(has_address)) &&
         (!ports_ || at_any_end(has_port));
}

}  // namespace flowkeel::flows
