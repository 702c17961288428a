// What FromDump and FromIPSummaryDump share.
#pragma once
#include "driver/dumps/input_file.hh"
#include "driver/runtime/predecessor.hh"
#include "driver/standard/source.hh"

namespace flowkeel::driver {

/// Provides the keywords TIMING, SAMPLE, BURST and ACTIVE, and the handlers about the file.
/// In a hot-swap, it goes on where an element with the same configuration had got to.
class DumpSource : public PacketSource {
 public:
  // Before ToDump, whose USE_ENCAP_FROM needs the file open.
  int configure_phase() const override { return CONFIGURE_PHASE_DEFAULT - 1; }
  void add_handlers() override;
  int initialize(ErrorHandler* errh) override;
  Element* hotswap_element() const override { return _predecessor.get(); }
  void take_state(Element*, ErrorHandler*) override;
  void cleanup(CleanupStage) override { discard_next(); }

 protected:
  /// Opens the file, unless there is a `predecessor` that will hand it over.
  virtual int open(const DumpSource* predecessor, ErrorHandler* errh) = 0;
  /// Reads a record. False at the end; true with no packet for one that is skipped.
  virtual bool read_packet(Packet*& packet) = 0;
  /// False if read_packet() can answer without reading.
  virtual bool needs_input() const = 0;
  /// The packet if it is for output 0. Otherwise it has been disposed of.
  virtual Packet* admit(Packet* packet) { return packet; }
  virtual String encap() const = 0;

  int complete(Args& args);
  bool sampled() const { return _sample >= 1 || click_random() < _sample * CLICK_RAND_MAX; }
  /// Forgets the packet that was read ahead.
  void discard_next();
  void reset_timing();

  String _filename;
  std::unique_ptr<InputFile> _input = std::make_unique<InputFile>();
  FILE* _stream = nullptr;

 private:
  PacketBatch* generate(unsigned max) override;
  bool is_starved() const;
  bool is_due(Timestamp time);
  String filesize() const { return _input->size(); }
  off_t filepos() const { return _stream ? ftello(_stream) : 0; }

  Predecessor<DumpSource> _predecessor;
  Packet* _next = nullptr;
  Timestamp _clock_offset;
  double _sample = 1;
  bool _timing = false, _clock_set = false;
};

}  // namespace flowkeel::driver
