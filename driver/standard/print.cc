/*
=c
Print([LABEL, MAXLENGTH, keywords])

=s debugging
prints packets' bytes

=d
Prints each packet's length and first bytes on standard error, and passes it on.

Keywords:

  LABEL      Text to start each line with.
  MAXLENGTH  How many bytes to show; all if negative. Default 24.
  CONTENTS   'HEX', 'ASCII' or 'NONE'. Default 'HEX'.
  TIMESTAMP  Show the timestamp. Default false.
  PRINTANNO  Show the annotation bytes. Default false.
  HEADROOM   Show the headroom and tailroom. Default false.
  ACTIVE     If false, print nothing. Default true.

=h active rw

=h config rw
Writing replaces all the arguments.

=e
  InfiniteSource(LIMIT 1, STOP true) -> Print(sent, CONTENTS ASCII) -> Discard;
*/
#include "driver/standard/printer.hh"

namespace flowkeel::driver {
namespace {

class Print final : public Element {
 public:
  const char* class_name() const override { return "Print"; }
  const char* port_count() const override { return PORTS_1_1; }
  bool can_live_reconfigure() const override { return true; }

  int configure(Vector<String>& conf, ErrorHandler* errh) override {
    Settings given;
    if (Args(conf, this, errh)
            .read_p("LABEL", given.label)
            .read_p("MAXLENGTH", given.max_length)
            .read("CONTENTS", ContentsArg(), given.contents)
            .read("TIMESTAMP", given.timestamp)
            .read("PRINTANNO", given.annotations)
            .read("HEADROOM", given.headroom)
            .read("ACTIVE", given.active)
            .complete() < 0)
      return -1;
    _settings = given;
    return 0;
  }

  void add_handlers() override {
    add_data_handlers("active", Handler::f_read | Handler::f_write, &_settings.active);
  }

  PacketBatch* simple_action_batch(PacketBatch* batch) override {
    if (_settings.active)
      FOR_EACH_PACKET (batch, packet) print(*packet);
    return batch;
  }

 private:
  struct Settings {
    String label;
    int max_length = 24;
    Contents contents = Contents::hex;
    bool timestamp = false, annotations = false, headroom = false, active = true;
  };

  void print(const Packet& packet) const {
    StringAccum line;
    if (_settings.label) line << _settings.label << ": ";
    if (_settings.timestamp) line << packet.timestamp_anno() << ": ";
    line.snprintf(10, "%4u", packet.length());
    if (_settings.headroom) line << " (h" << packet.headroom() << " t" << packet.tailroom() << ')';
    if (_settings.annotations) {
      line << " | ";
      for (int i = 0; i < Packet::anno_size; ++i) line.snprintf(2, "%02x", packet.anno_u8(i));
    }
    if (_settings.contents != Contents::none && _settings.max_length && packet.length()) {
      line << (_settings.contents == Contents::hex ? " | " : " |  ");
      append_contents(line, {packet.data(), packet.length()}, _settings.max_length, _settings.contents, " ");
    }
    click_chatter("%s", line.c_str());
  }

  Settings _settings;
};

EXPORT_ELEMENT(Print)

}  // namespace
}  // namespace flowkeel::driver
