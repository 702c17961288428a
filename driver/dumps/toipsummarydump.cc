/*
=c
ToIPSummaryDump(FILENAME [, keywords])

=s traces
describes packets in text

=d
Writes a line for each packet to a file, or to standard output for `-', and passes the packet on if it has an
output. A name that ends in .gz or .bz2 gets a compressed file. The IP header must have been marked. A field
that a packet lacks is written as `-'. The fields are:

  timestamp, first_timestamp      seconds, with six or nine decimals; also ts_sec, ts_usec and ts_usec1
  count, aggregate, link, paint   annotations; direction is the paint with > for 0 and < for 1
  wire_len, eth_src, eth_dst
  ip_src, ip_dst, ip_len, ip_capture_len, ip_hl, ip_id, ip_tos, ip_dscp, ip_ttl, ip_sum
  ip_proto                        T, U, I or a number
  ip_ecn                          no, ect1, ect2 or ce
  ip_frag                         F for a first fragment, f for a later one, ! for DF, or .
  ip_fragoff                      bytes, then + for MF and ! for DF
  ip_opt                          rr{A,B}+2, lsrr{A^B}, ssrr{A^B}, ts{1,!2}+1++3, ts.ip{A=1}, ts.preip{A=1^B}
  sport, dport, udp_len, tcp_seq, tcp_ack, tcp_off, tcp_window, tcp_urp
  tcp_flags                       letters of FSRPAUECN, or .
  tcp_opt                         mss1460, wscale7, sackok, sack10-20, ts1:2
  tcp_ntopt, tcp_sack             the same without timestamps, or only about SACK
  icmp_type, icmp_code, icmp_type_name, icmp_code_name, icmp_flowid, icmp_seq, icmp_nextmtu
  payload, payload_len            what follows the TCP or UDP header, or else the IP header
  payload_md5, payload_md5_hex

Options are joined by `;'. Any other is `KIND=BYTE:BYTE', none is `.', and a malformed one makes the field `?'.
In a route, `^' is the pointer and +N the free places. The names src, dst, proto and len work too.

Keywords:

  FIELDS, CONTENTS        Default `ip_src ip_dst'.
  HEADER                  Start with the `!' lines that describe the dump. Default true.
  BANNER                  Text for a `!creator' line.
  VERBOSE                 Add `!host' and `!runtime' lines. Default false.
  BINARY                  Write Click's packed records in place of lines. Not for `payload'. Default false.
  MULTIPACKET             Unless `count' is a field, write a line for each packet that the extra packets annotation
                          counts. Default false.
  BAD_PACKETS             Put a `!bad' line before a packet with a bad IP, TCP or UDP header. Default false.
  CAREFUL_TRUNC           Count a packet that is shorter than its IP length as bad. Default true.
  EXTRA_LENGTH            Use the extra length annotation. Default true.

=h count r
=h reset_counts w
=h filename r
=h flush w

=e
  FromDump(in.pcap, STOP true, FORCE_IP true) -> ToIPSummaryDump(-, FIELDS ip_src sport ip_dst dport tcp_flags)
*/
#include <unistd.h>

#include <click/args.hh>
#include <click/packet_anno.hh>
#include <climits>

#include "driver/dumps/dump_sink.hh"
#include "driver/summary/packet.hh"

namespace flowkeel::driver {
namespace {

class ToIPSummaryDump final : public DumpSink {
 public:
  const char* class_name() const override { return "ToIPSummaryDump"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    String fields = "ip_src ip_dst";
    if (Args(conf, this, errh)
            .read_mp("FILENAME", FilenameArg(), _filename)
            .read("CONTENTS", AnyArg(), fields)
            .read("FIELDS", AnyArg(), fields)
            .read("HEADER", _header)
            .read("BANNER", _banner)
            .read("VERBOSE", _verbose)
            .read("BINARY", _binary)
            .read("MULTIPACKET", _multipacket)
            .read("BAD_PACKETS", _bad_packets)
            .read("CAREFUL_TRUNC", _careful)
            .read("EXTRA_LENGTH", _extra_length)
            .complete() < 0)
      return -1;
    Vector<String> names;
    cp_spacevec(fields, names);
    bool about_ip = false;
    for (const String& name : names) {
      const summary::Field* field = _fields.emplace_back(summary::find_field(name));
      if (!field) return errh->error("FIELDS: %s", summary::unknown_field(name).c_str());
      if (_binary && field->binary_size == summary::Field::text_only)
        return errh->error("FIELDS: a BINARY dump cannot have '%s'", name.c_str());
      _multipacket &= field->place != summary::Place::count;
      about_ip |= field->place >= summary::Place::ip;
    }
    _bad_packets &= about_ip;
    return _fields.empty() ? errh->error("FIELDS: expected at least one field") : 0;
  }

 private:
  String format() const override {
    String text = "!data";
    for (const summary::Field* field : _fields) text += " " + field->name();
    return text + (_binary ? "\n!binary\n" : "\n");
  }

  int write_header(ErrorHandler*) override {
    if (!_header) return 0;
    String text = "!IPSummaryDump 1.3\n";
    if (_banner) text += "!creator " + cp_quote(_banner) + "\n";
    if (_verbose) {
      char host[HOST_NAME_MAX + 1] = "", date[32] = "";
      gethostname(host, HOST_NAME_MAX);
      const Timestamp now = Timestamp::now();
      const time_t seconds = now.sec();
      text += "!host " + String(host) + "\n!runtime " + now.unparse() + " (" +
              String(ctime_r(&seconds, date)).trim_space() + ")\n";
    }
    put(text + format());
    return 0;
  }

  void write_packet(const Packet* packet) override {
    const summary::Dissection parts(packet, _extra_length, _careful);
    if (_bad_packets && parts.fault()) put_record("!bad " + parts.fault() + "\n", true);
    String record;
    for (const summary::Field* field : _fields) {
      const std::optional<summary::Value> value = parts.value(*field);
      if (_binary)
        append_binary(*field, value.value_or(summary::Value()), record);
      else
        record += (record ? " " : "") + (value ? to_text(*field, *value, parts.icmp_type()) : "-");
    }
    if (!_binary) record += '\n';
    for (int64_t more = _multipacket ? EXTRA_PACKETS_ANNO(packet) : 0; more >= 0; --more)
      put_record(record, false);
  }

  void put_record(const String& record, bool is_metadata) {
    String length;
    if (_binary) summary::append_big_endian(length, uint32_t{is_metadata} << 31 | (record.length() + 4), 4);
    put(length + record);
  }
  void put(const String& bytes) { fwrite(bytes.data(), 1, bytes.length(), _stream); }

  Vector<const summary::Field*> _fields;
  String _banner;
  bool _header = true, _verbose = false, _binary = false, _multipacket = false, _bad_packets = false;
  bool _careful = true, _extra_length = true;
};

EXPORT_ELEMENT(ToIPSummaryDump)

}  // namespace
}  // namespace flowkeel::driver
