// Prints how many million packets a second one core translates. Runs on flowkeel-click and on FastClick.
//
//   flowkeel-click --dpdk --no-huge -m 2048 --no-pci --no-telemetry -l 0 \
//       --vdev net_pcap0,rx_pcap=flows.pcap,infinite_rx=1 -- conf/nat-rate.click

define($WARM_UP 1, $MEASURE 2);  // seconds

// net_pcap keeps the whole capture in mbufs, so the pool must be larger than it.
DPDKInfo(131071);

nat :: IPRewriter(pattern 198.19.255.1 1024-65535 - - 0 0);
translated :: Counter;

FromDPDKDevice(0, PROMISC false) -> Strip(14) -> CheckIPHeader(CHECKSUM true) -> nat -> translated -> Discard;

DriverManager(wait $WARM_UP,
              write translated.reset,
              wait $MEASURE,
              print $(div $(translated.count) $MEASURE 1000000),
              stop);
