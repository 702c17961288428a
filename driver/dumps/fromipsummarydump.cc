/*
=c
FromIPSummaryDump(FILENAME [, keywords])

=s traces
makes packets from a text description

=d
Makes an IP packet of each line of an IP summary dump, the format that ToIPSummaryDump writes and describes. The
file may be binary, or compressed with gzip or bzip2; `-' is standard input.

A line `!data FIELD...' names the columns. `!flowid SRC SPORT DST DPORT [PROTO]', `!proto PROTO' and `!aggregate N'
give defaults for the lines after them; a packet whose direction is `<' gets the flow reversed. Other lines that
start with `!' or `#' are ignored. A column that is `-' or left off keeps its default: the time to live is 100,
lengths fit the contents, and all else is zero. A value that cannot be parsed draws a warning with its line, and
counts as `-'. A line may have 1 MiB and 256 columns.

Keywords:

  DATA                    The dump's text, in place of FILENAME.
  FIELDS, CONTENTS        The columns, until a `!data' line.
  FLOWID                  As a `!flowid' line.
  PROTO                   The protocol of packets that give none. Default 6, TCP.
  CHECKSUM                Give each packet all the bytes that its length claims, and right IP, TCP, UDP and ICMP
                          checksums. Otherwise, missing bytes are counted in the extra length annotation. Default
                          false.
  MULTIPACKET             Make `count' packets of a line, which share its length and spread from `first_timestamp'
                          to `timestamp'. Default false.
  ALLOW_NONEXISTENT       Take a missing or empty file for one with no packets. Default false.
  STOP                    At the end, stop the driver. Default false.
  END_CALL                At the end, call this write handler instead.
  TIMING                  Keep the gaps between timestamps. Default false.
  SAMPLE                  Emit each packet with this probability. Default 1.
  BURST                   Packets per batch. Default 32, or 1 if a Queue follows.
  ACTIVE                  Default true.
  ZERO                    Has no effect: bytes that the dump does not set are always zero.

=h count r
=h active rw
=h stop w
Sets `active' to false, and stops the driver.
=h encap r
Always IP.
=h filename r
=h filesize r
In bytes, or `-' for a pipe or a compressed file.
=h filepos r
=h sampling_prob r

=e
  FromIPSummaryDump(DATA "198.18.1.1 1234 198.18.2.1 80 S", FIELDS ip_src sport ip_dst dport tcp_flags,
                    CHECKSUM true, STOP true) -> ToDump(syn.pcap, ENCAP IP)
*/
#include <click/router.hh>

#include "driver/dumps/dump_source.hh"
#include "driver/runtime/files.hh"
#include "driver/standard/setting.hh"
#include "driver/summary/reader.hh"

namespace flowkeel::driver {
namespace {

class FromIPSummaryDump final : public DumpSource {
 public:
  const char* class_name() const override { return "FromIPSummaryDump"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    String fields, contents, flow;
    bool zero = true;
    Args args(conf, this, errh);
    args.read_p("FILENAME", FilenameArg(), _filename)
        .read("DATA", _data)
        .read_status(_has_data)
        .read("CONTENTS", AnyArg(), contents)
        .read("FIELDS", AnyArg(), fields)
        .read("FLOWID", AnyArg(), flow)
        .read("PROTO", _reader.protocol)
        .read("CHECKSUM", _checksum)
        .read("MULTIPACKET", _multipacket)
        .read("ALLOW_NONEXISTENT", _allow_nonexistent)
        .read("ZERO", zero);
    if (complete(args) < 0) return -1;
    if (_has_data == bool(_filename)) return errh->error("give either FILENAME or DATA");
    Vector<String> names, words;
    cp_spacevec(fields ? fields : contents, names);
    cp_spacevec(flow, words);
    if (const String fault = _reader.set_fields(names)) return errh->error("FIELDS: %s", fault.c_str());
    if (const String fault = flow ? _reader.set_flow(words, this) : String())
      return errh->error("FLOWID: %s", fault.c_str());
    return 0;
  }

  void add_handlers() override {
    DumpSource::add_handlers();
    add_button<&FromIPSummaryDump::stop>(this, "stop");
  }

  void take_state(Element* element, ErrorHandler* errh) override {
    DumpSource::take_state(element, errh);
    auto& old = *static_cast<FromIPSummaryDump*>(element);
    _reader = std::move(old._reader);
    _record = std::move(old._record);
    _made = old._made;
    _copies = old._copies;
  }

  void cleanup(CleanupStage stage) override {
    DumpSource::cleanup(stage);
    if (_stream) fclose(std::exchange(_stream, nullptr));
  }

 private:
  int open(const DumpSource* predecessor, ErrorHandler* errh) override {
    if (predecessor) return 0;
    _stream = _has_data ? fmemopen(nullptr, _data.length() + 1, "w+") : _input->open(_filename);
    if (!_stream && _allow_nonexistent && errno == ENOENT) return 0;
    if (!_stream) return errh->error("%s: %s", source_name().c_str(), open_failure());
    if (_has_data) {
      fwrite(_data.data(), 1, _data.length(), _stream);
      rewind(_stream);
    }
    if (_allow_nonexistent && ungetc(getc(_stream), _stream) == EOF) return 0;
    return _reader.start(_stream, source_name(), errh) ? 0 : -1;
  }

  bool needs_input() const override { return _made == _copies && _reader.needs_input(); }

  bool read_packet(Packet*& packet) override {
    if (_made == _copies) {
      if (!_reader.next(_record)) {
        if (_input->damage() && !std::exchange(_damage_reported, true))
          ErrorHandler::default_handler()->lwarning(landmark(), "%s: %s", _filename.c_str(),
                                                    _input->damage().c_str());
        return false;
      }
      if (_record.empty()) return true;
      _made = 0;
      _copies =
          std::max<uint64_t>(_multipacket ? number_at(_record, summary::Place::count).value_or(1) : 1, 1);
    }
    if (sampled()) packet = make_packet(_copies > 1 ? share(_made) : _record, _reader.protocol, _checksum);
    ++_made;
    return true;
  }

  /// One of the packets that a record stands for. The last takes what is left of the lengths.
  summary::Record share(uint64_t index) const {
    using summary::Place;
    summary::Record record = _record;
    const auto first = number_at(record, Place::first_timestamp);
    for (auto& [field, value] : record) {
      uint64_t& number = value.number;
      if (field->place == Place::count) number = 1;
      if (field->place == Place::ip_length || field->place == Place::payload_length ||
          field->place == Place::wire_length)
        number = number / _copies + (index + 1 == _copies ? number % _copies : 0);
      if (field->place == Place::timestamp && first && *first < number)
        number =
            *first + static_cast<uint64_t>(static_cast<__int128>(number - *first) * index / (_copies - 1));
    }
    return record;
  }

  String source_name() const { return _has_data ? "DATA" : _filename; }
  String encap() const override { return "IP"; }
  void stop() {
    _active = false;
    router()->please_stop_driver();
  }

  summary::Reader _reader;
  summary::Record _record;
  uint64_t _made = 0, _copies = 0;  // of _record
  String _data;
  bool _has_data = false, _checksum = false, _multipacket = false, _allow_nonexistent = false;
  bool _damage_reported = false;
};

EXPORT_ELEMENT(FromIPSummaryDump)

}  // namespace
}  // namespace flowkeel::driver
