/*
=c
ToDump(FILENAME [, SNAPLEN, ENCAP, I<keywords>])

=d
Writes packets to a pcap file, or to standard output for `-', and passes them on if it has an output. A packet
with no timestamp gets the present time. A failed write is reported once.

=item SNAPLEN
The most bytes kept of a packet; 0 keeps all. Default 2000.

=item ENCAP, USE_ENCAP_FROM
The link type, such as ETHER (the default) or IP; or the elements whose `encap' handlers give it.

=item EXTRA_LENGTH
Add the extra length annotation to the recorded length. Default true.

=item NANO
Write nanoseconds. Default true.

=item UNBUFFERED
Flush after each batch. Default false.

=h count r
=h reset_counts w
=h filename r
*/
#include <pcap/pcap.h>

#include <click/handlercall.hh>
#include <click/master.hh>
#include <click/packet_anno.hh>

#include "driver/io/link_type.hh"
#include "driver/runtime/optional_lock.hh"
#include "driver/standard/drain.hh"
#include "driver/standard/setting.hh"

namespace flowkeel::driver {
namespace {

class ToDump final : public Drain {
 public:
  const char* class_name() const override { return "ToDump"; }
  const char* port_count() const override { return "1/0-1"; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    bool has_encap = false;
    if (Args(conf, this, errh)
            .read_mp("FILENAME", FilenameArg(), _filename)
            .read_p("SNAPLEN", _snaplen)
            .read_p("ENCAP", LinkTypeArg(), _link_type)
            .read_status(has_encap)
            .read("USE_ENCAP_FROM", AnyArg(), _encap_from)
            .read("EXTRA_LENGTH", _extra_length)
            .read("NANO", _nano)
            .read("UNBUFFERED", _unbuffered)
            .complete() < 0)
      return -1;
    if (_snaplen == 0 || _snaplen > largest_snaplen) _snaplen = largest_snaplen;
    _lock.enable(master()->nthreads() > 1);
    return has_encap && _encap_from ? errh->error("give ENCAP or USE_ENCAP_FROM, not both") : 0;
  }

  void add_handlers() override {
    add_data_handlers("count", Handler::f_read, &_count);
    add_data_handlers("filename", Handler::f_read, &_filename);
    add_button<&ToDump::reset_counts>(this, "reset_counts");
  }

  int initialize(ErrorHandler* errh) override {
    if (adopt_link_type(errh) < 0) return -1;
    _pcap = pcap_open_dead_with_tstamp_precision(
        _link_type, static_cast<int>(_snaplen),
        _nano ? PCAP_TSTAMP_PRECISION_NANO : PCAP_TSTAMP_PRECISION_MICRO);
    if (!_pcap) return errh->error("out of memory");
    _dumper = pcap_dump_open(_pcap, _filename.c_str());
    if (!_dumper) return errh->error("%s", pcap_geterr(_pcap));
    check_file(_unbuffered);
    return Drain::initialize(errh);
  }

  void cleanup(CleanupStage) override {
    if (_dumper) {
      check_file(true);
      pcap_dump_close(_dumper);
    }
    if (_pcap) pcap_close(_pcap);
  }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    const OptionalLock::Guard guard(_lock);
    FOR_EACH_PACKET (batch, packet) {
      const Timestamp time = packet->timestamp_anno() ? packet->timestamp_anno() : Timestamp::recent();
      const pcap_pkthdr header{{time.sec(), _nano ? time.nsec() : time.usec()},
                               std::min(packet->length(), _snaplen),
                               packet->length() + (_extra_length ? EXTRA_LENGTH_ANNO(packet) : 0)};
      pcap_dump(reinterpret_cast<unsigned char*>(_dumper), &header, packet->data());
    }
    _count += batch->count();
    check_file(_unbuffered);
    return batch;
  }

 private:
  static constexpr uint32_t largest_snaplen = 262144;  // libpcap reads no more

  int adopt_link_type(ErrorHandler* errh) {
    String agreed;
    for (String rest = _encap_from; const String source = cp_shift_spacevec(rest);) {
      const String encap = HandlerCall::call_read(source + ".encap", this, errh);
      if (!encap || !LinkTypeArg::parse(encap, _link_type, errh)) return -1;
      if (agreed && agreed != encap)
        return errh->error("USE_ENCAP_FROM: %s and %s do not agree", agreed.c_str(), encap.c_str());
      agreed = encap;
    }
    return 0;
  }

  void check_file(bool flush) {
    if (flush) pcap_dump_flush(_dumper);
    if (ferror(pcap_dump_file(_dumper)) && !std::exchange(_failed, true))
      ErrorHandler::default_handler()->lerror(landmark(), "cannot write %s: %s", _filename.c_str(),
                                              strerror(errno));
  }

  void reset_counts() { _count = 0; }

  String _filename, _encap_from;
  uint32_t _snaplen = 2000;
  int _link_type = DLT_EN10MB;
  bool _extra_length = true, _nano = true, _unbuffered = false, _failed = false;
  pcap_t* _pcap = nullptr;
  pcap_dumper_t* _dumper = nullptr;
  uint64_t _count = 0;
  OptionalLock _lock;
};

EXPORT_ELEMENT(ToDump)

}  // namespace
}  // namespace flowkeel::driver
