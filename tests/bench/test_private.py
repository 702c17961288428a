"""A short real run of PrefixMatch's measures. It checks what was counted, and never how fast."""

import pytest

from flowkeel.bench import dpdk, private, stopwatch
from flowkeel.bench.context import Context
from flowkeel.bench.router import Router, wait_until
from flowkeel.errors import FlowkeelError


@pytest.fixture
def context(driver, tmp_path):
    return Context(driver=driver, scratch=tmp_path, say=print, runs=1)


def test_every_measure_carries_all_its_packets(context):
    results = list(private.measure(context, private.Scale(rules=100, flows=200, packets=1000)))
    assert [(result.error, result.skipped, len(result.figure.samples)) for result in results] == [
        (None, None, 1)
    ] * 7


def test_a_lap_that_loses_packets_voids_the_run(context):
    stopwatch.write_datagrams(
        context.scratch / "in.pcap", [(1 << 24, 2 << 24, 9, port) for port in range(4)], 64
    )
    graph = (
        "FromDump(in.pcap) -> it :: Stopwatch -> [1]it[1] -> IPFilter(deny dst port 3, allow all) -> [2]it"
    )
    with Router.start(context, "router", dpdk.cores(1), [], graph) as router:
        wait_until(lambda: router.read("it.stored") == "4", "the capture")
        assert len(stopwatch.laps(router, "it", 3)) == 2
        with pytest.raises(FlowkeelError, match="only 75 of 100"):
            stopwatch.laps(router, "it", 100)
