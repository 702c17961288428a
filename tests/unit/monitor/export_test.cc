// When the monitor's records may leave, and what a failover does to them.
#include "tests/support/monitor_rig.hh"

#include <flowkeel/ipfix/session.hh>

namespace flowkeel::test {
namespace {

constexpr uint64_t kEpoch = 1'700'000'000'000;

uint64_t number_at(Bytes bytes, size_t at, size_t size) {
  uint64_t number = 0;
  for (uint8_t byte : bytes.subspan(at, size)) number = number << 8 | byte;
  return number;
}

// Packets, bytes, start and end after kEpoch, and the reason.
using Report = std::array<uint64_t, 5>;

std::vector<Report> taken(FlowMeter& meter) {
  std::vector<ipfix::Record> records;
  meter.reporter.take(records, SIZE_MAX);
  std::vector<Report> reports;
  reports.reserve(records.size());
  for (const ipfix::Record& record : records) {
    auto field = [&](size_t at) { return number_at(record.bytes(), at, 8); };
    reports.push_back({field(15), field(23), field(31) - kEpoch, field(39) - kEpoch, record.data[47]});
  }
  return reports;
}

struct ExportRig : MonitorRig {
  ExportRig() {
    EXPECT_TRUE(standby.flows.allocate(1024));
    replica.add("flows", standby.flows);
    replica.add("packets", standby.packets);
    replica.add("bytes", standby.bytes);
    head.add("outbox", meter.reporter);
    replica.add("outbox", standby.reporter);
    for (FlowMeter* each : {&meter, &standby}) {
      each->reporter.set_open(true);
      each->wall_clock = [this] { return kEpoch + wall; };
    }
  }
  void packet_at(uint64_t time, size_t payload = 2) {
    wall = time;
    EXPECT_TRUE(passes(kOut, udp_packet(kClient, kServer, Buffer(payload))));
  }
  void sweep_at(uint64_t time) {
    wall = time;
    head.expire();
  }
  // Chain time stands still meanwhile.
  std::vector<Report> take_over_at(uint64_t time) {
    wall = time;
    replica.set_mode(Partition::Mode::kLocal);
    replica.set_positions(0, 0);
    replica.expire();
    return taken(standby);
  }

  FlowMeter standby;
  uint64_t wall = 0;
};

const std::vector<Report> kNothing;

TEST(Export, ARecordWaitsForItsCommitAndTheNextHeadDoesNotRepeatIt) {
  ExportRig rig;
  rig.packet_at(100);
  rig.packet_at(300);
  rig.sweep_at(15'300);
  EXPECT_EQ(taken(rig.meter), kNothing);
  ASSERT_TRUE(rig.replicate());
  EXPECT_EQ(taken(rig.meter), (std::vector<Report>{{2, 60, 100, 300, 1}}));
  EXPECT_EQ(rig.take_over_at(99'000), kNothing);
}

TEST(Export, WhatADeposedHeadCouldNotCommitIsReportedByTheNextWithItsTrueTimes) {
  ExportRig rig;
  rig.packet_at(100);
  ASSERT_TRUE(rig.replicate());
  rig.sweep_at(15'100);
  rig.write();
  rig.head.set_mode(Partition::Mode::kDormant);
  EXPECT_EQ(rig.take_over_at(99'000), (std::vector<Report>{{1, 30, 100, 100, 1}}));
  rig.head.set_mode(Partition::Mode::kLogged);
  rig.commit();
  EXPECT_EQ(taken(rig.meter), kNothing) << "even when it is the head again";
}

TEST(Export, ReportingKeepsNoFlowAlive) {
  ExportRig rig;
  rig.packet_at(0);
  rig.wait(299'000);
  rig.sweep_at(299'000);
  rig.wait(2000);
  rig.sweep_at(301'000);
  rig.write();
  rig.commit();
  EXPECT_EQ(rig.meter.flows.size(), 0);
  EXPECT_EQ(taken(rig.meter).size(), 1);
}

TEST(Export, CountsPastFourGigabytesAndAClockSetBackLoseNothing) {
  ExportRig rig;
  rig.packet_at(50'000);
  rig.meter.flows.soft(rig.meter.flows.at(0)).unreported.bytes[0] = UINT32_MAX - 10;
  rig.packet_at(50'001);
  rig.packet_at(7);
  rig.sweep_at(8);
  ASSERT_TRUE(rig.replicate());
  EXPECT_EQ(taken(rig.meter),
            (std::vector<Report>{{1, UINT32_MAX - 10, 50'000, 50'000, 2}, {2, 60, 50'001, 50'001, 1}}));
}

TEST(Export, AFullOutboxCountsWhatItRefuses) {
  ExportRig rig;
  for (size_t i = 0; i < ipfix::Outbox::kCapacity + 3; i++) rig.meter.reporter.add({});
  EXPECT_EQ(rig.meter.reporter.overflows(), 3);
  rig.packet_at(0);
  rig.sweep_at(20'000);
  EXPECT_EQ(rig.meter.reporter.overflows(), 3) << "a flow that stays in its table waits there";
}

TEST(Export, AMessageThatCannotBeSentIsCountedAndLeavesAGapInTheSequence) {
  std::vector<std::pair<uint64_t, uint64_t>> sent;  // the first set, and the sequence number
  bool works = false;
  ipfix::Session session(ipfix::kFlowTemplates, [&](Bytes message) {
    if (works) sent.emplace_back(number_at(message, 16, 2), number_at(message, 8, 4));
    return works;
  });
  std::vector records(3, ipfix::flow_record(FlowKey{}, {}));
  session.send(records, 0);
  works = true;
  session.send(records, 1);
  session.send(records, 2);
  EXPECT_EQ(sent, (decltype(sent){{2, 3}, {256, 3}, {256, 6}}));
  EXPECT_EQ(session.counts().lost, 3);
  EXPECT_EQ(session.counts().records, 6);
}

}  // namespace
}  // namespace flowkeel::test
