/*
=c
ToDump(FILENAME [, SNAPLEN, ENCAP, keywords])

=s traces
writes packets to a pcap file

=d
Writes packets to a pcap file, or to standard output for `-', and passes them on if it has an output. A name that
ends in .gz or .bz2 gets a compressed file. A packet with no timestamp gets the present time. A failed write is
reported once. In a hot-swap, the file is kept and added to, unless its format changes.

Keywords:

  SNAPLEN                 The most bytes kept of a packet; 0 keeps all. Default 2000.
  ENCAP                   The link type: ETHER (the default), IP, FDDI, ATM, 802_11, SLL, AIRONET, HDLC, PPP_HDLC,
                          PPP, SUNATM, PRISM, NULL, or any of libpcap's names.
  USE_ENCAP_FROM          Elements whose `encap' handlers give the link type instead.
  EXTRA_LENGTH            Add the extra length annotation to the recorded length. Default true.
  NANO                    Write nanoseconds. Default true.
  UNBUFFERED              Flush after each batch. Default false.

=h count r
=h reset_counts w
=h filename r
=h flush w

=e
  FromDump(in.pcap, STOP true) -> Strip(14) -> ToDump(ip.pcap.gz, SNAPLEN 0, ENCAP IP)
*/
#include <pcap/pcap.h>

#include <click/handlercall.hh>
#include <click/packet_anno.hh>

#include "driver/dumps/dump_sink.hh"
#include "driver/io/link_type.hh"

namespace flowkeel::driver {
namespace {

class ToDump final : public DumpSink {
 public:
  const char* class_name() const override { return "ToDump"; }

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
    return has_encap && _encap_from ? errh->error("give ENCAP or USE_ENCAP_FROM, not both") : 0;
  }

  int initialize(ErrorHandler* errh) override {
    return adopt_link_type(errh) < 0 ? -1 : DumpSink::initialize(errh);
  }

 private:
  static constexpr uint32_t largest_snaplen = 262144;  // libpcap reads no more

  String format() const override {
    return ErrorHandler::xformat("pcap %d %u %d", _link_type, _snaplen, _nano);
  }

  int write_header(ErrorHandler* errh) override {
    pcap_t* pcap = pcap_open_dead_with_tstamp_precision(
        _link_type, static_cast<int>(_snaplen),
        _nano ? PCAP_TSTAMP_PRECISION_NANO : PCAP_TSTAMP_PRECISION_MICRO);
    if (!pcap) return errh->error("out of memory");
    // libpcap's dumper is the stream itself, so it is neither kept nor closed.
    const bool written = static_cast<void*>(pcap_dump_fopen(pcap, _stream)) == _stream;
    if (!written) errh->error("%s: %s", _filename.c_str(), pcap_geterr(pcap));
    pcap_close(pcap);
    return written ? 0 : -1;
  }

  void write_packet(const Packet* packet) override {
    const Timestamp time = packet->timestamp_anno() ? packet->timestamp_anno() : Timestamp::recent();
    const pcap_pkthdr header{{time.sec(), _nano ? time.nsec() : time.usec()},
                             std::min(packet->length(), _snaplen),
                             packet->length() + (_extra_length ? EXTRA_LENGTH_ANNO(packet) : 0)};
    pcap_dump(reinterpret_cast<unsigned char*>(_stream), &header, packet->data());
  }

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

  String _encap_from;
  uint32_t _snaplen = 2000;
  int _link_type = DLT_EN10MB;
  bool _extra_length = true, _nano = true;
};

EXPORT_ELEMENT(ToDump)

}  // namespace
}  // namespace flowkeel::driver
