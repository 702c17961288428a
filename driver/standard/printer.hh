// What the elements that print packets share.
#pragma once
#include <click/args.hh>
#include <click/element.hh>
#include <click/straccum.hh>
#include <flowkeel/net/bytes.hh>

#include "driver/runtime/files.hh"
#include "driver/runtime/predecessor.hh"

namespace flowkeel::driver {

enum class Contents { none, hex, ascii };

/// NONE, HEX or ASCII in either case, or a Boolean for hexadecimal.
struct ContentsArg {
  static bool parse(const String& text, Contents& result, const ArgContext& args);
};

/// Appends up to `most` bytes, or all if that is negative, in groups of eight characters. `line_break` goes
/// before every sixth group but the first, and a space before the others.
void append_contents(StringAccum& line, Bytes bytes, int most, Contents contents, const char* line_break);

/// Prints a line for each packet that passes. Provides the keywords TIMESTAMP, OUTFILE and ACTIVE, and the
/// handler `active`.
class HeaderPrinter : public Element, public FileWriter {
 public:
  const char* port_count() const override { return PORTS_1_1; }
  void add_handlers() override;
  int initialize(ErrorHandler* errh) override;
  Element* hotswap_element() const override { return or_running_root(_predecessor.get(), this); }
  void take_state(Element*, ErrorHandler* errh) override;
  void cleanup(CleanupStage) override;
  PacketBatch* simple_action_batch(PacketBatch* batch) override;

 protected:
  /// Returns false to print nothing.
  virtual bool describe(const Packet& packet, StringAccum& line) const = 0;
  int complete(Args& args);

  String _label;

 private:
  int create(ErrorHandler* errh);

  String _filename;
  FILE* _file = nullptr;
  bool _timestamp = true, _active = true, _failed = false;
  Predecessor<HeaderPrinter> _predecessor;
};

}  // namespace flowkeel::driver
