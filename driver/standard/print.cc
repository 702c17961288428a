/*
=c
Print([LABEL, MAXLENGTH, I<keywords>])

=d
Prints each packet's length and first MAXLENGTH bytes (default 24; all if negative) on standard error.

=item CONTENTS
HEX (the default), ASCII or NONE.

=item TIMESTAMP, PRINTANNO, HEADROOM
Also print the timestamp, the annotation bytes, or the headroom and tailroom. Default false.

=item ACTIVE
Default true.

=h active rw
*/
#include <click/args.hh>
#include <click/element.hh>
#include <click/straccum.hh>

namespace flowkeel::driver {
namespace {

class Print final : public Element {
 public:
  const char* class_name() const override { return "Print"; }
  const char* port_count() const override { return PORTS_1_1; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    if (Args(conf, this, errh)
            .read_p("LABEL", _label)
            .read_p("MAXLENGTH", _max_length)
            .read("CONTENTS", WordArg(), _contents)
            .read("TIMESTAMP", _timestamp)
            .read("PRINTANNO", _annotations)
            .read("HEADROOM", _headroom)
            .read("ACTIVE", _active)
            .complete() < 0)
      return -1;
    if (bool shown = false; BoolArg::parse(_contents, shown)) _contents = shown ? "HEX" : "NONE";
    _contents = _contents.upper();
    if (_contents == "HEX" || _contents == "ASCII" || _contents == "NONE") return 0;
    return errh->error("CONTENTS: expected HEX, ASCII or NONE, not '%s'", _contents.c_str());
  }

  void add_handlers() override { add_data_handlers("active", Handler::f_read | Handler::f_write, &_active); }

  Packet* simple_action(Packet* packet) override {
    if (!_active) return packet;
    StringAccum line;
    if (_label) line << _label << ": ";
    if (_timestamp) line << packet->timestamp_anno() << ": ";
    line.snprintf(10, "%4u", packet->length());
    if (_headroom) line << " (h" << packet->headroom() << " t" << packet->tailroom() << ')';
    if (_annotations) {
      line << " | ";
      for (int i = 0; i < Packet::anno_size; ++i) line.snprintf(2, "%02x", packet->anno_u8(i));
    }
    if (_contents != "NONE" && _max_length) append_contents(line << " | ", *packet);
    click_chatter("%s", line.c_str());
    return packet;
  }

 private:
  void append_contents(StringAccum& line, const Packet& packet) const {
    const bool hex = _contents == "HEX";
    const uint32_t length =
        _max_length < 0 ? packet.length() : std::min<uint32_t>(packet.length(), _max_length);
    for (uint32_t i = 0; i < length; ++i) {
      const unsigned char byte = packet.data()[i];
      if (hex ? i && i % 4 == 0 : i % 8 == 0) line << ' ';
      if (hex)
        line.snprintf(2, "%02x", byte);
      else
        line << (byte < ' ' || byte > '~' ? '.' : static_cast<char>(byte));
    }
  }

  String _label, _contents = "HEX";
  int _max_length = 24;
  bool _timestamp = false, _annotations = false, _headroom = false, _active = true;
};

EXPORT_ELEMENT(Print)

}  // namespace
}  // namespace flowkeel::driver
