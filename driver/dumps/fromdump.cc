/*
=c
FromDump(FILENAME [, keywords])

=s traces
reads packets from a pcap or pcapng file

=d
Emits the packets of a capture, or of standard input for `-', with their timestamps. The file may be pcap, of
either byte order and precision, or pcapng with one link type, and may be compressed with gzip or bzip2. Bytes
that the capture cut off are counted in the extra length annotation. A damaged file, or one that ends inside a
packet, yields its whole packets and a warning. In a hot-swap, reading goes on if the arguments are the same.

Keywords:

  STOP                    At the end, stop the driver. Default false.
  END_CALL                At the end, call this write handler instead.
  TIMING                  Keep the gaps between packets. Default false.
  FORCE_IP                Mark each packet's IP header. Packets without one leave by output 1, or are freed.
                          Default false, but true for a capture of raw IP.
  START, START_AFTER      Skip packets before this time, or within this long of the file's first.
  END, END_AFTER, INTERVAL
                          End at this time, this long after the file's first packet, or this long after the start.
  SAMPLE                  Emit each packet with this probability. Default 1.
  FILEPOS                 Start at this offset in the uncompressed file, where a packet's record must begin.
  BURST                   Packets per batch. Default 32, or 1 if a Queue follows, which then never overflows.
  ACTIVE                  Default true.
  MMAP                    Has no effect.

=h count r
Packets emitted on output 0.
=h reset_counts w
=h active rw
=h encap r
The link type, such as ETHER or IP.
=h filename r
=h filesize r
In bytes, or `-' for a pipe or a compressed file.
=h filepos rw
The offset of the next record to be read.
=h packet_filepos r
The offset of the last record that was read. With BURST 1, that is the packet being emitted.
=h sampling_prob r
=h extend_interval w
Puts off the end by this long, and carries on.
=h reset_timing w
Makes the next packet due now.

=e
  FromDump(in.pcap.gz, STOP true, FORCE_IP true) -> ToIPSummaryDump(-, FIELDS timestamp ip_src ip_dst)
*/
#include <pcap/pcap.h>

#include <click/packet_anno.hh>
#include <tuple>

#include "driver/dumps/dump_source.hh"
#include "driver/io/link_type.hh"
#include "driver/runtime/files.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class FromDump final : public DumpSource {
 public:
  const char* class_name() const override { return "FromDump"; }
  const char* port_count() const override { return "0/1-2"; }
  const char* processing() const override { return PROCESSING_A_AH; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    bool mmap = false;
    Args args(conf, this, errh);
    args.read_mp("FILENAME", FilenameArg(), _filename)
        .read("FORCE_IP", _force_ip)
        .read("START", _start)
        .read("START_AFTER", _start_after)
        .read("END", _end)
        .read("END_AFTER", _end_after)
        .read("INTERVAL", _interval)
        .read("FILEPOS", BoundedIntArg(0, INT64_MAX), _packet_position)
        .read("MMAP", mmap);
    if (complete(args) < 0) return -1;
    if (_start && _start_after) return errh->error("give START or START_AFTER, not both");
    if (bool(_end) + bool(_end_after) + bool(_interval) > 1)
      return errh->error("give at most one of END, END_AFTER and INTERVAL");
    return 0;
  }

  void add_handlers() override {
    DumpSource::add_handlers();
    add_data_handlers("packet_filepos", Handler::f_read, &_packet_position);
    add_button<&FromDump::reset_counts>(this, "reset_counts");
    add_write_handler("reset_timing", [](const String&, Element* e, void*, ErrorHandler*) {
      static_cast<FromDump*>(e)->reset_timing();
      return 0;
    });
    add_write_handler("filepos", [](const String& text, Element* e, void*, ErrorHandler* errh) {
      off_t position = 0;
      if (!BoundedIntArg(0, INT64_MAX).parse(cp_uncomment(text), position, errh)) return -EINVAL;
      if (const int status = static_cast<FromDump*>(e)->move_to(position, errh); status < 0) return status;
      static_cast<FromDump*>(e)->restart();
      return 0;
    });
    add_write_handler("extend_interval", [](const String& text, Element* e, void*, ErrorHandler* errh) {
      Timestamp more;
      if (!TimestampArg().parse(cp_uncomment(text), more, errh)) return -EINVAL;
      static_cast<FromDump*>(e)->extend(more);
      return 0;
    });
  }

  void take_state(Element* element, ErrorHandler* errh) override {
    DumpSource::take_state(element, errh);
    auto& old = *static_cast<FromDump*>(element);
    std::swap(_pcap, old._pcap);
    const auto progress = [](FromDump& e) {
      return std::tie(e._header, e._bytes, e._packet_position, e._file_ended, e._start, e._start_after,
                      e._end, e._end_after, e._interval);
    };
    progress(*this) = progress(old);
  }

  void cleanup(CleanupStage stage) override {
    DumpSource::cleanup(stage);
    if (_pcap) pcap_close(_pcap);
    _stream = nullptr;
  }

 private:
  int open(const DumpSource* predecessor, ErrorHandler* errh) override {
    if (!predecessor && open_capture(errh) < 0) return -1;
    _link_type = predecessor ? static_cast<const FromDump*>(predecessor)->_link_type : pcap_datalink(_pcap);
    if (_force_ip && !can_find_ip(_link_type))
      return errh->error("%s: FORCE_IP does not support link type %s", _filename.c_str(), encap().c_str());
    _force_ip |= _link_type == DLT_RAW;
    return 0;
  }

  int open_capture(ErrorHandler* errh) {
    _stream = _input->open(_filename);
    if (!_stream) return errh->error("%s: %s", _filename.c_str(), open_failure());
    char reason[PCAP_ERRBUF_SIZE] = "";
    _pcap = pcap_fopen_offline_with_tstamp_precision(_stream, PCAP_TSTAMP_PRECISION_NANO, reason);
    if (_pcap) return _packet_position ? move_to(_packet_position, errh) : 0;
    fclose(std::exchange(_stream, nullptr));
    return errh->error("%s: %s", _filename.c_str(), _input->damage() ? _input->damage().c_str() : reason);
  }

  /// Leaves a record in _header, unless the file has ended.
  bool read_record() {
    if (_header || _file_ended) return !_file_ended;
    const off_t position = ftello(_stream);
    const int status = pcap_next_ex(_pcap, &_header, &_bytes);
    if (status == 1) {
      _packet_position = position;
      return true;
    }
    if (status == PCAP_ERROR || _input->damage())
      ErrorHandler::default_handler()->lwarning(
          landmark(), "%s: %s", _filename.c_str(),
          _input->damage() ? _input->damage().c_str() : pcap_geterr(_pcap));
    _header = nullptr;
    _file_ended = true;
    return false;
  }

  bool needs_input() const override { return !_header && !_file_ended; }

  bool read_packet(Packet*& packet) override {
    if (!read_record()) return false;
    // pcap stores 32 bits of seconds; a wild value from pcapng must not overflow the arithmetic.
    const Timestamp time =
        Timestamp::make_nsec(static_cast<uint32_t>(_header->ts.tv_sec), _header->ts.tv_usec);
    if (_start_after) _start = time + std::exchange(_start_after, {});
    if (_end_after) _end = time + std::exchange(_end_after, {});
    if (time >= _start) {
      _start = {};
      if (_interval) _end = time + std::exchange(_interval, {});
      // The record stays, for extend_interval.
      if (_end && time >= _end) return false;
    }
    const pcap_pkthdr* header = std::exchange(_header, nullptr);
    if (_start || !sampled()) return true;

    packet = Packet::make(_bytes, header->caplen);
    if (!packet) return true;
    packet->set_timestamp_anno(time);
    packet->set_mac_header(packet->data());
    SET_EXTRA_LENGTH_ANNO(packet, header->len > header->caplen ? header->len - header->caplen : 0);
    return true;
  }

  Packet* admit(Packet* packet) override {
    if (!_force_ip || mark_ip_header(packet, _link_type)) return packet;
    checked_output_push(1, packet);
    return nullptr;
  }

  int move_to(off_t position, ErrorHandler* errh) {
    if (!_stream || fseeko(_stream, position, SEEK_SET) < 0)
      return errh->error("%s: cannot go to offset %s", _filename.c_str(), String(position).c_str());
    discard_next();
    _header = nullptr;
    _file_ended = false;
    return 0;
  }

  void extend(Timestamp more) {
    constexpr Timestamp latest = Timestamp::make_sec(UINT32_MAX);
    for (Timestamp* end : {&_end, &_end_after, &_interval})
      if (*end) *end = std::min(std::min(*end, latest) + more, latest);
    _active = true;
    restart();
  }

  String encap() const override { return LinkTypeArg::unparse(_link_type); }
  void reset_counts() { _count = 0; }

  pcap_t* _pcap = nullptr;
  pcap_pkthdr* _header = nullptr;
  const unsigned char* _bytes = nullptr;
  off_t _packet_position = 0;
  int _link_type = DLT_EN10MB;
  Timestamp _start, _start_after, _end, _end_after, _interval;
  bool _force_ip = false, _file_ended = false;
};

EXPORT_ELEMENT(FromDump)

}  // namespace
}  // namespace flowkeel::driver
