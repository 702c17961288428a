// What the elements that check a header share: keywords, handlers, and the counts of bad packets.
#pragma once
#include <click/args.hh>

#include "driver/standard/batches.hh"

namespace flowkeel::driver {

/// Provides the keywords CHECKSUM, VERBOSE and DETAILS, and the handlers `drops` and `drop_details`.
class HeaderCheck : public Element {
 public:
  const char* port_count() const override { return PORTS_1_1X2; }
  const char* processing() const override { return PROCESSING_A_AH; }
  int configure(Vector<String>& conf, ErrorHandler* errh) override;
  void add_handlers() override;
  PacketBatch* simple_action_batch(PacketBatch* batch) override;

 protected:
  static constexpr int no_fault = -1;

  HeaderCheck(const char* protocol, std::initializer_list<const char*> faults)
      : _protocol(protocol), _faults(faults), _drops_by_fault(faults.size()) {}
  /// An index into the faults, or no_fault.
  virtual int check(Packet* packet) const = 0;
  int complete(Args& args);

  bool _checksum = true;

 private:
  String drop_details() const;

  const char* _protocol;
  Vector<const char*> _faults;
  Vector<uint64_t> _drops_by_fault;
  uint64_t _drops = 0;
  bool _verbose = false;
};

}  // namespace flowkeel::driver
