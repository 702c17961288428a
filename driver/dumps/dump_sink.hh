// What ToDump and ToIPSummaryDump share.
#pragma once
#include "driver/runtime/files.hh"
#include "driver/runtime/optional_lock.hh"
#include "driver/runtime/predecessor.hh"
#include "driver/standard/drain.hh"

namespace flowkeel::driver {

/// Writes to a file, compressed if its name ends in .gz or .bz2, or to standard output for "-".
/// Provides the handlers `count`, `reset_counts`, `filename` and `flush`.
/// In a hot-swap it goes on writing the running graph's file, unless the format changes.
class DumpSink : public Drain, public FileWriter {
 public:
  const char* port_count() const override { return "1/0-1"; }
  void add_handlers() override;
  int initialize(ErrorHandler* errh) override;
  Element* hotswap_element() const override { return or_running_root(_predecessor.get(), this); }
  void take_state(Element*, ErrorHandler* errh) override;
  void cleanup(CleanupStage) override;
  PacketBatch* simple_action_batch(PacketBatch* batch) override;

 protected:
  /// Equal for two elements that can write one file.
  virtual String format() const = 0;
  virtual int write_header(ErrorHandler* errh) = 0;
  virtual void write_packet(const Packet* packet) = 0;

  String _filename;
  FILE* _stream = nullptr;
  bool _unbuffered = false;

 private:
  int try_header(ErrorHandler* errh);
  int create(ErrorHandler* errh);
  void flush();
  /// Reports the first failure.
  void check(bool succeeded);
  void reset_counts() { _count = 0; }

  uint64_t _count = 0;
  bool _failed = false;
  OptionalLock _lock;
  Predecessor<DumpSink> _predecessor;
};

}  // namespace flowkeel::driver
