/*
=c
FromDump(FILENAME [, I<keywords>])

=d
Emits the packets of a pcap or pcapng file, or of standard input for `-', with their timestamps. Bytes that the
capture cut off are counted in the extra length annotation. A damaged file yields its whole packets and a warning.

=item STOP, END_CALL
At the end, stop the driver, or call this write handler.

=item TIMING
Keep the gaps between packets. Default false.

=item FORCE_IP
Mark each packet's IP header. Packets without one leave by output 1, or are freed. Default false.

=item START, START_AFTER
Skip packets before this time, or within this long of the file's first.

=item END, END_AFTER, INTERVAL
End at this time, this long after the file's first packet, or this long after the start.

=item SAMPLE
Emit each packet with this probability. Default 1.

=item BURST
Packets per batch. Default 32, or 1 if a Queue follows, which then never overflows.

=item ACTIVE
Default true.

=h count r
=h reset_counts w
=h active rw
=h encap r
=h filename r
*/
#include <pcap/pcap.h>

#include <click/packet_anno.hh>

#include "driver/io/link_type.hh"
#include "driver/standard/setting.hh"
#include "driver/standard/source.hh"

namespace flowkeel::driver {
namespace {

class FromDump final : public PacketSource {
 public:
  const char* class_name() const override { return "FromDump"; }
  const char* port_count() const override { return "0/1-2"; }
  const char* processing() const override { return PROCESSING_A_AH; }
  // Before ToDump, whose USE_ENCAP_FROM needs the file open.
  int configure_phase() const override { return CONFIGURE_PHASE_DEFAULT - 1; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    _burst = 0;
    Args args(conf, this, errh);
    args.read_mp("FILENAME", FilenameArg(), _filename)
        .read("TIMING", _timing)
        .read("FORCE_IP", _force_ip)
        .read("START", _start)
        .read("START_AFTER", _start_after)
        .read("END", _end)
        .read("END_AFTER", _end_after)
        .read("INTERVAL", _interval)
        .read("SAMPLE", _sample)
        .read("BURST", BoundedIntArg(1, 1024), _burst)
        .read("ACTIVE", _active);
    if (complete(args) < 0) return -1;
    if (_start && _start_after) return errh->error("give START or START_AFTER, not both");
    if (bool(_end) + bool(_end_after) + bool(_interval) > 1)
      return errh->error("give at most one of END, END_AFTER and INTERVAL");
    return _sample >= 0 && _sample <= 1 ? 0 : errh->error("SAMPLE: expected a number from 0 to 1");
  }

  void add_handlers() override {
    PacketSource::add_handlers();
    add_data_handlers("filename", Handler::f_read, &_filename);
    add_getter<&FromDump::encap>(this, "encap");
    add_button<&FromDump::reset_counts>(this, "reset_counts");
  }

  int initialize(ErrorHandler* errh) override {
    char reason[PCAP_ERRBUF_SIZE] = "";
    _pcap = pcap_open_offline_with_tstamp_precision(_filename.c_str(), PCAP_TSTAMP_PRECISION_NANO, reason);
    if (!_pcap)
      return errh->error(
          "%s%s", String(reason).starts_with(_filename + ":") ? "" : (_filename + ": ").c_str(), reason);
    _link_type = pcap_datalink(_pcap);
    if (_force_ip && !can_find_ip(_link_type))
      return errh->error("%s: FORCE_IP does not support link type %s", _filename.c_str(), encap().c_str());
    _force_ip |= _link_type == DLT_RAW;
    if (PacketSource::initialize(errh) < 0) return -1;
    if (!_burst) _burst = feeds_queue() ? 1 : 32;
    return 0;
  }

  void cleanup(CleanupStage) override {
    if (_next) _next->kill();
    if (_pcap) pcap_close(_pcap);
  }

 private:
  PacketBatch* generate(unsigned max) override {
    BatchBuilder batch;
    // Skipped packets count too, so that a long skip does not hold up the thread.
    for (unsigned turn = 0; turn < max; ++turn) {
      if (!_next && !read_packet()) {
        if (turn == 0) finish();
        break;
      }
      if (!_next) continue;
      if (_timing && !is_due(_next->timestamp_anno())) {
        if (turn == 0) wait_until(_next->timestamp_anno() + _clock_offset);
        break;
      }
      Packet* packet = std::exchange(_next, nullptr);
      if (!_force_ip || mark_ip_header(packet, _link_type))
        batch.append(packet);
      else
        checked_output_push(1, packet);
    }
    return batch.finish();
  }

  bool is_due(Timestamp time) {
    if (!std::exchange(_clock_set, true)) _clock_offset = Timestamp::recent_steady() - time;
    return time + _clock_offset <= Timestamp::recent_steady();
  }

  /// False at the end. Leaves the packet in _next unless it is to be skipped.
  bool read_packet() {
    pcap_pkthdr* header = nullptr;
    const unsigned char* bytes = nullptr;
    if (_ended) return false;
    if (const int status = pcap_next_ex(_pcap, &header, &bytes); status != 1) {
      if (status == PCAP_ERROR)
        ErrorHandler::default_handler()->lwarning(landmark(), "%s: %s", _filename.c_str(),
                                                  pcap_geterr(_pcap));
      _ended = true;
      return false;
    }
    // pcap stores 32 bits of seconds; a wild value from pcapng must not overflow the arithmetic.
    const Timestamp time = Timestamp::make_nsec(static_cast<uint32_t>(header->ts.tv_sec), header->ts.tv_usec);
    if (_start_after) _start = time + std::exchange(_start_after, {});
    if (_end_after) _end = time + std::exchange(_end_after, {});
    if (time < _start) return true;
    _start = {};
    if (_interval) _end = time + std::exchange(_interval, {});
    _ended = _end && time >= _end;
    if (_ended) return false;
    if (_sample < 1 && click_random() >= _sample * CLICK_RAND_MAX) return true;

    _next = Packet::make(bytes, header->caplen);
    if (!_next) return true;
    _next->set_timestamp_anno(time);
    _next->set_mac_header(_next->data());
    SET_EXTRA_LENGTH_ANNO(_next, header->len > header->caplen ? header->len - header->caplen : 0);
    return true;
  }

  String encap() const { return LinkTypeArg::unparse(_link_type); }
  void reset_counts() { _count = 0; }

  String _filename;
  pcap_t* _pcap = nullptr;
  int _link_type = DLT_EN10MB;
  Packet* _next = nullptr;
  Timestamp _start, _start_after, _end, _end_after, _interval, _clock_offset;
  double _sample = 1;
  bool _timing = false, _force_ip = false, _clock_set = false, _ended = false;
};

EXPORT_ELEMENT(FromDump)

}  // namespace
}  // namespace flowkeel::driver
