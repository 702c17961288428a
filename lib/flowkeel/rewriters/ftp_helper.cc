#include <flowkeel/rewriters/ftp_helper.hh>

#include <fmt/core.h>
#include <strings.h>

namespace flowkeel {
namespace {

struct PortCommand {
  std::string_view argument;
  Ipv4 host;
  Be16 port;
};

// `line` has no line feed.
std::optional<PortCommand> parse_port_command(std::string_view line) {
  if (line.size() < 5 || strncasecmp(line.data(), "PORT ", 5) != 0) return std::nullopt;
  line.remove_prefix(std::min(line.find_first_not_of(' ', 5), line.size()));
  std::string_view argument = line.substr(0, line.find_last_not_of(" \r") + 1);
  if (argument.size() > UINT8_MAX) return std::nullopt;
  std::array<uint8_t, 6> bytes{};
  std::string_view rest = argument;
  for (size_t i = 0; i < bytes.size(); i++) {
    size_t end = i + 1 < bytes.size() ? rest.find(',') : rest.size();
    auto byte = end == rest.npos ? std::nullopt : parse_number(rest.substr(0, end), UINT8_MAX);
    if (!byte) return std::nullopt;
    bytes[i] = *byte;
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return PortCommand{argument, load<Ipv4>(bytes.data()), load<Be16>(&bytes[4])};
}

std::string port_argument(const FlowKey& flow) {
  auto host = std::bit_cast<std::array<uint8_t, 4>>(flow.source());
  unsigned port = flow.source_port().value();
  return fmt::format("{},{},{},{},{},{}", host[0], host[1], host[2], host[3], port >> 8, port & 0xff);
}

// Zero for a packet whose TCP checksum is right.
uint16_t tcp_checksum(Bytes packet) {
  Bytes segment = packet.subspan(ip::header_size(packet.data()));
  return ~fold(sum_words(packet.subspan(ip::kSource, 8)) + Be16::of(ip::kTcp).raw +
               Be16::of(segment.size()).raw + sum_words(segment));
}

}  // namespace

// Only bytes from `stream.next` on are new. What became of earlier ones must not change.
Drop FtpHelper::read_commands(EditedStream& stream, uint32_t start, std::string_view payload, bool intact) {
  const FlowKey& flow = stream.flow;
  size_t at = sequence_distance(stream.next, start);
  for (size_t end = 0; (end = payload.find('\n', at)) != payload.npos; at = end + 1) {
    if (std::exchange(stream.mid_line, false)) continue;
    auto command = parse_port_command(payload.substr(at, end - at));
    // A client may open a way in only to itself (RFC 2577, 3).
    if (!command || command->host != flow.source() || command->port.raw == 0) continue;
    if (!intact) return Drop::kBadChecksum;
    if (!stream.has_room()) {
      // An acknowledgment will make room, unless this very segment has taken it all.
      if (sequence_distance(stream.edits[0].start, stream.next) < 0) return Drop::kTableFull;
      continue;
    }
    Be16 data_port = Be16::of(flow.destination_port().value() - 1);  // RFC 959, 3.2
    auto to = data->expect(
        data_input, FlowKey::of(command->host, command->port, flow.destination(), data_port, ip::kTcp));
    uint32_t argument_start = start + (command->argument.data() - payload.data());
    if (to) stream.add(argument_start, command->argument.size(), port_argument(*to));
  }
  stream.mid_line = !payload.ends_with('\n');
  stream.next = start + payload.size();
  return Drop::kNone;
}

Drop FtpHelper::process(Bytes packet, std::vector<uint8_t>& edited) {
  edited.clear();
  Flow flow;
  Drop drop = parse_flow(packet, flow);
  if (drop == Drop::kTruncated || drop == Drop::kMalformed) return drop;
  if (drop != Drop::kNone || flow.kind != Flow::kTcp || (flow.tcp_flags & (tcp::kSyn | tcp::kRst)) != 0)
    return Drop::kNone;
  packet = packet.first(ip::length(packet.data()));
  const uint8_t* header = &packet[flow.transport];
  Bytes payload = packet.subspan(flow.transport + tcp::header_size(header));
  uint32_t start = load_be32(header + tcp::kSequence);

  auto known = control->streams.look_up(flow.key);
  if (payload.empty() && (!known || (flow.tcp_flags & tcp::kFin) == 0)) return Drop::kNone;
  EditedStream stream = known ? *known : EditedStream{flow.key, start, start, start};
  if (sequence_distance(start, stream.next) > 0) {
    // The missing bytes may yet change length, and so move these. The client will send them again.
    if (sequence_distance(start, stream.acknowledged) > 0) return Drop::kOutOfOrder;
    stream.next = start;
    stream.mid_line = false;
  }

  bool intact = tcp_checksum(packet) == 0;
  if (sequence_distance(start + payload.size(), stream.next) > 0) {
    if (intact && !known && !control->save(stream)) return Drop::kNone;
    drop =
        read_commands(stream, start, {reinterpret_cast<const char*>(payload.data()), payload.size()}, intact);
    if (drop != Drop::kNone) return drop;
    // The server will drop a damaged segment, which may be a command that no longer looks like one.
    if (intact) control->save(stream);
  }
  if (!stream.overlaps(start, payload.size())) return Drop::kNone;
  // A new checksum would hide the damage.
  if (!intact) return Drop::kBadChecksum;

  edited.assign(packet.data(), payload.data());
  stream.apply(start, payload, edited);
  if (edited.size() > UINT16_MAX) return Drop::kTooBig;
  Be16 length = Be16::of(edited.size());
  adjust_checksum(&edited[ip::kChecksum], difference(load<uint16_t>(&edited[ip::kLength]), length.raw));
  store(&edited[ip::kLength], length);
  uint8_t* field = &edited[flow.transport + tcp::kChecksum];
  store<uint16_t>(field, 0);
  store(field, tcp_checksum(edited));
  return Drop::kNone;
}

}  // namespace flowkeel
