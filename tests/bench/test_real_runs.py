"""Short real runs of the measures. They check what was counted, and never how fast."""

import json
import os
from dataclasses import replace

import pytest

from flowkeel.bench import memory, nat, paging, protected, rollback
from flowkeel.bench.context import Context
from flowkeel.bench.flows import POOL, capture
from flowkeel.bench.memif_chain import start_chain
from flowkeel.bench.round_trip import start_path
from flowkeel.bench.router import wait_until
from flowkeel.errors import FlowkeelError
from flowkeel.lab.machine import NoNamespacesError

two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="the replica needs a core of its own")


@pytest.fixture
def context(driver, tmp_path):
    return Context(driver=driver, scratch=tmp_path, say=print)


def test_the_shipped_graph_maps_every_flow(context):
    assert nat.run(context, context.driver, 100, ["WARM_UP=0.1", "MEASURE=0.3"]) > 0


def test_a_broken_graph_is_an_error_that_names_its_line(context, tmp_path):
    (tmp_path / "bad.click").write_text("\nIdle -> NoSuchElement;\n")
    with pytest.raises(FlowkeelError, match=r"bad\.click:2.*NoSuchElement"):
        nat.run(replace(context, graph=tmp_path / "bad.click"), context.driver, 100)


@two_cores
@pytest.mark.parametrize("with_replica", [True, False])
def test_only_a_protected_monitor_logs(context, with_replica):
    packets = capture(context.scratch, 100)
    with start_chain(context, ["Monitor"], packets, endless=True, protected=not with_replica) as chain:
        counts = protected.run(chain, 100, protected=with_replica)
    assert counts.delivered > 0
    assert (counts.log_bytes > 0) == with_replica


@two_cores
def test_missing_flows_void_a_run(context):
    small = f"NAT(ADDRESS {POOL[0]}, CAPACITY 60)"
    with start_chain(context, [small], capture(context.scratch, 100), endless=True, protected=True) as chain:
        chain.head.write("source.active", "true")
        wait_until(lambda: chain.holds(60), "a full table")
        chain.head.write("source.active", "false")
        with pytest.raises(FlowkeelError, match="holds 60 of 100 flows"):
            chain.verify(100)


@two_cores
def test_both_copies_take_memory_for_their_flows(context):
    each = memory.run(context, 50_000)
    assert set(each) == {"head", "replica"}
    assert min(each.values()) > 13  # No mapping is smaller than a 5-tuple.


@pytest.mark.failover
def test_paging_finds_and_deletes_every_flow_beside_live_traffic(context):
    try:
        spells = paging.run(context, 3000)
    except NoNamespacesError as error:
        pytest.skip(error.message)
    assert set(spells) == {"nothing", "list", "search", "delete"}
    assert all(spell.gap_ms > 0 for spell in spells.values())


def test_the_command_reports_another_graph_and_skips_fastclick(flowkeel, driver, tmp_path):
    (tmp_path / "fixed.click").write_text("DriverManager(print 2.5, stop);\n")
    result = flowkeel("bench", "nat", "--json", "--runs", 1, "--graph", "fixed.click")
    assert result.returncode == 0
    assert "run 1 of 1" in result.stderr
    for entry in json.loads(result.stdout)["results"]:
        assert entry["figure"]["samples"] == [2.5]
        assert (entry["verdict"], entry["met"]) == ("skipped", None)
        assert "--fastclick" in entry["skipped"]


@two_cores
def test_the_rollback_measures_count_every_packet(context):
    nat_function = rollback.functions(1000)[0]
    with start_path(context, nat_function.element, 100) as path:
        trip = path.send("rollback", 2000, rate=20_000)
        assert trip.seconds >= 0.1
        assert 0 < trip.median_us <= trip.p99_us
        assert rollback.replay_once(path, 5000, 100)["replay"] > 0
        with pytest.raises(FlowkeelError, match="recovered 100 of 101 flows"):
            rollback.replay_once(path, 10, 101)


@two_cores
def test_lost_packets_void_a_rollback_run(context):
    lossy = pytest.raises(FlowkeelError, match=r"40 of 100 packets were lost \(rollback\)")
    with lossy, start_path(context, rollback.functions(60)[0].element, 100):
        pass


@two_cores
def test_the_annotated_function_recovers_every_flow(context):
    function = rollback.annotated(context)
    with start_path(context, function.element, 100, function.preamble) as path:
        assert rollback.replay_once(path, 5000, 100)["replay"] > 0
