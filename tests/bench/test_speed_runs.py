"""Short real runs of the measures that compare speeds. They check what was counted, and never how fast."""

import os

import pytest

from flowkeel.bench import chain, latency, live, new_flows, scale, threads
from flowkeel.bench.context import Context
from flowkeel.bench.protected import FUNCTIONS
from flowkeel.errors import FlowkeelError
from flowkeel.lab.machine import NoNamespacesError

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="these need two cores")


@pytest.fixture
def context(driver, tmp_path):
    return Context(driver=driver, scratch=tmp_path, say=print)


def test_the_pool_maps_more_flows_than_one_address_could(context):
    with scale.start(context, [70_000]) as router:
        assert scale.run(router, 70_000, 1000).packets == 1000


def test_each_new_flow_counts_once(context):
    opened = new_flows.run_protected(context, 3200)
    assert (opened.dropped_percent, opened.replica_cycles > 0) == (0, True)
    assert new_flows.run_unprotected(context, context.driver, 3200).millions_a_second > 0


def test_both_chains_pass_every_flow(context):
    counts = chain.run_protected(context, 100, window=0.1)
    assert counts.log_bytes > 0
    assert 0 < counts.replica_busy < 2 * counts.seconds
    assert chain.run_unprotected(context, context.driver, 100, "WARM_UP=0.2", "MEASURE=0.2") > 0


@pytest.mark.failover
def test_every_timed_packet_comes_back(context):
    with latency.start(context, FUNCTIONS["Monitor"]) as pair:
        assert latency.run(pair, 2000).protected > 0
        assert latency.round_trip(pair, 2000) > 0


@pytest.mark.parametrize("sharded", [False, True])
def test_two_threads_map_the_flows_of_both_ports(context, sharded):
    assert threads.run(context, 2, sharded=sharded, window=0.1) > 0


@pytest.mark.failover
@pytest.mark.parametrize("bundled", [True, False], ids=["driver", "nftables"])
def test_tcp_is_translated(context, bundled):
    try:
        assert live.run(context, context.driver if bundled else None, seconds=1) > 0
    except NoNamespacesError as error:
        pytest.skip(error.message)


def test_a_missing_host_is_skipped_by_name(context):
    with pytest.raises(FlowkeelError, match="--click"):
        context.need_click()
