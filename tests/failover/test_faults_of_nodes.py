"""Nodes die together, freeze, restart and return, under kernel TCP."""

import os
import signal
import time

import pytest

from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover


def test_both_ends_crash_at_once_and_then_two_more_nodes(relaxed, intact):
    lab = relaxed(failures=2, spares=2)
    with Traffic(lab, connections=200, arrivals=50) as traffic:
        status = lab.wait_ready()
        first = {status.function("fw").active, status.function("nat").active}
        traffic.open(100)
        lab.crash(*first)
        lab.wait_ready(without=first)
        intact(traffic, added=100)

        # The node that is left has only what was copied to it after the first two died.
        status = lab.wait_ready()
        last = min(status.nodes, key=lambda node: node not in ("n4", "n5"))
        lab.crash(*status.nodes - {last})
        status = lab.wait_for(lambda status: status.forwarding and status.nodes == {last})
        assert not any(function.state_lost for function in status.functions)
        intact(traffic, added=100)


@pytest.mark.parametrize("function", ["fw", "nat"], ids=["inside", "outside"])
def test_a_head_that_was_frozen_for_five_seconds_harms_no_flow_opened_meanwhile(
    relaxed, intact, router_pid, router_status, function
):
    lab = relaxed(spares=1)
    with Traffic(lab, connections=200, arrivals=50) as traffic:
        node = lab.wait_ready().function(function).active
        lab.freeze(node)
        frozen_at = time.monotonic()
        traffic.open(100)
        lab.wait_ready(without=[node])
        during = intact(traffic, added=100)
        time.sleep(max(0, frozen_at + 5 - time.monotonic()))

        # The router wakes before its agent, so no layout tells it that it has been replaced.
        os.kill(router_pid(lab, node), signal.SIGCONT)
        traffic.open(50)
        intact(traffic, added=150)
        woken = router_status(lab, node)
        assert (woken["admitted"], woken["sides"]) == (False, [])
        assert {role["role"] for role in woken["functions"]} == {"none"}

        lab.thaw(node)
        lab.wait_for(lambda status: status.ready and node in status.nodes)
        assert intact(traffic, added=150).mappings.items() >= during.mappings.items()


def test_a_router_that_restarts_empty_is_silent_until_it_is_admitted(
    relaxed, intact, eventually, router_pid, router_status
):
    lab = relaxed(spares=0)
    with Traffic(lab, connections=200, arrivals=50) as traffic:
        for turn, function in enumerate(("nat", "fw"), 1):
            lab.wait_for(lambda status: status.ready and len(status.nodes) == 3)
            # With failover paused, the new router is up, at the old one's addresses, before anything moves.
            node = lab.api.pause("edge").function(function).active
            old = router_status(lab, node)["incarnation"]
            pid = router_pid(lab, node)
            os.kill(pid, signal.SIGKILL)
            eventually(lambda node=node, pid=pid: router_pid(lab, node) not in (None, pid))
            eventually(lambda node=node: router_status(lab, node))
            traffic.open(50)
            time.sleep(0.5)
            new = router_status(lab, node)
            assert new["incarnation"] != old
            assert (new["admitted"], new["sides"], new["counters"]["frames_sent"]) == (False, [], 0)

            lab.api.resume("edge")
            status = lab.wait_for(lambda status, node=node: status.ready and node in status.nodes)
            assert not any(function.state_lost for function in status.functions)
            intact(traffic, added=50 * turn)


def test_losing_every_copy_is_reported_and_new_traffic_flows(relaxed, flowkeel):
    lab = relaxed(spares=1)
    with Traffic(lab, connections=50, idle=True) as traffic:
        before = lab.wait_ready()
        holders = {before.function("nat").active, *before.function("nat").replicas}
        lost = {f.name for f in before.functions if holders >= {f.active, *f.replicas}}
        lab.crash(*holders)
        status = lab.wait_ready(without=holders)
        assert {function.name for function in status.functions if function.state_lost} == lost
        assert {entry.function for entry in lab.api.history() if entry.kind == "state_lost"} == lost
        assert "(state lost)" in flowkeel("status", FLOWKEEL_LAB=str(lab.state.directory)).stdout
        assert traffic.report(patience=1).broken == 50
    with Traffic(lab, connections=100, port=7001) as traffic:
        assert (traffic.baseline.open, traffic.baseline.broken, traffic.baseline.refused) == (100, 0, 0)
        assert traffic.baseline.probes_answered > 0


def test_connections_open_while_the_controller_is_stopped_and_it_wakes_calmly(relaxed, intact):
    lab = relaxed(spares=0)
    with Traffic(lab, connections=100) as traffic:
        epoch = lab.wait_ready().epoch
        lab.freeze("controller")
        time.sleep(3.5)  # Longer than any lease, and than the controller's own patience with a node.
        traffic.open(100)
        intact(traffic, added=100)
        lab.thaw("controller")
        intact(traffic, added=100)
        assert lab.wait_ready().epoch == epoch
