// Reads the lines or binary records of an IP summary dump.
#pragma once
#include <click/element.hh>
#include <click/error.hh>

#include "driver/summary/packet.hh"

namespace flowkeel::driver::summary {

class Reader {
 public:
  /// The longest line or binary record.
  static constexpr size_t longest_record = 1 << 20;
  static constexpr int most_columns = 256, most_warnings = 10;

  /// As the lines `!data` and `!flowid` do. They return what is wrong, or nothing.
  String set_fields(const Vector<String>& names);
  String set_flow(const Vector<String>& words, const Element* context);

  /// Reads up to the first packet. False, with an error, if the stream is no summary dump.
  bool start(FILE* stream, const String& name, ErrorHandler* errh);
  /// False at the end. The record is left empty for a line that describes no packet.
  bool next(Record& record);
  /// False if next() can answer without reading.
  bool needs_input() const { return !_held && !_ended; }

  uint8_t protocol = IPPROTO_TCP;

 private:
  bool read_line();
  bool read_binary(bool& is_metadata);
  void take_directive();
  void parse_text(Record& record);
  void parse_binary(Record& record);
  void add_defaults(Record& record) const;
  void warn(const String& cause);
  String landmark() const { return _name + ":" + String(_number); }

  FILE* _stream = nullptr;
  String _name;
  std::string _line;
  uint64_t _number = 0;  // of the line or record
  int _warnings = 0;
  bool _binary = false, _held = false, _ended = false, _after_cr = false, _offsets_in_units = false;
  Vector<const Field*> _columns;  // null for an unknown one
  Vector<int> _column_order;
  Record _flow[2];  // forward and reverse
  std::optional<uint32_t> _aggregate;
};

}  // namespace flowkeel::driver::summary
