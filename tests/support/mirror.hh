// A head and a replica joined by hand: records are written, applied and committed when the test says so.
#pragma once

#include "tests/support/packets.hh"

#include <flowkeel/state.hh>

namespace flowkeel::test {

class Mirror {
 public:
  Mirror() {
    head.set_mode(Partition::Mode::kLogged);
    head.set_positions(0, 0);
    replica.set_mode(Partition::Mode::kDormant);
  }

  // Ends a transaction. Its record stays uncommitted.
  Buffer write() {
    Buffer record(head.record_size());
    record.resize(head.write_record(record.data()));
    end_ += record.size();
    head.set_positions(committed_, end_);
    head.take_stamp();
    return record;
  }

  void commit() {
    committed_ = end_;
    head.set_positions(committed_, end_);
  }

  // Writes, applies and commits. False if the replica refused the record.
  [[nodiscard]] bool replicate() {
    Buffer record = write();
    changed_bytes += record.size() - Partition::kRecordHeader;
    commit();
    return replica.apply_record(record);
  }

  Partition head;
  Partition replica;
  size_t changed_bytes = 0;

 private:
  uint64_t committed_ = 0;
  uint64_t end_ = 0;
};

}  // namespace flowkeel::test
