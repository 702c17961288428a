"""Rollback recovery under kernel TCP: faults of the master, the logger and the fabric."""

from functools import partial

import pytest

from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover

ROLES = ("master", "logger")


@pytest.fixture
def start(relaxed):
    return partial(relaxed, protection={"mode": "rollback"})


def crash(lab, role):
    node = getattr(lab.wait_ready(), role)
    lab.crash(node)
    assert lab.wait_ready(without=[node]).protected


def sound(lab):
    history = [entry.kind for entry in lab.api.history(limit=10_000)]
    return {"state_lost", "diverged", "quarantined"}.isdisjoint(history)


@pytest.mark.parametrize("roles", [ROLES, ["logger"]], ids=" then ".join)
def test_crashes_break_none_of_a_thousand_connections(start_lab, root, intact, roles):
    lab = start_lab(root / "conf/edge-rollback.yaml")
    with Traffic(lab, connections=1000, arrivals=50) as traffic:
        before = traffic.baseline
        assert {seen.partition(":")[0] for seen in before.mappings.values()} == {"198.18.2.254"}
        for role in roles:
            crash(lab, role)  # The second leaves only a copy that was made after the first.
            report = intact(traffic)
            assert report.open == 1000
            assert report.opened > before.opened
            assert report.probes_answered > before.probes_answered
            before = report
        assert all(public in lab.read("nat", "mappings") for public in list(before.mappings.values())[::100])
    assert sound(lab)


def test_a_frozen_master_or_logger_does_no_harm_when_it_thaws(start, intact):
    lab = start(spares=1)
    with Traffic(lab, connections=50) as traffic:
        for added, role in enumerate(ROLES, 1):
            node = getattr(lab.wait_ready(), role)
            lab.freeze(node)
            traffic.open(10)
            lab.wait_ready(without=[node])
            lab.thaw(node)
            lab.wait_for(lambda status, node=node: status.ready and node in status.nodes)
            intact(traffic, added=10 * added)
    assert sound(lab)


def test_a_lossy_fabric_and_unlike_threads_break_nothing(start, intact):
    lab = start(keys={"shards": 4, "threads": {"n1": 2, "n2": 1, "n3": 3, "n4": 2}})
    with Traffic(lab, connections=50) as traffic:
        lab.loss(5)
        for added, role in enumerate(ROLES, 1):
            traffic.open(10)
            crash(lab, role)
            intact(traffic, added=10 * added)
        lab.heal()
        lab.wait_ready()
        assert lab.api.verify("edge").problems == []
    assert sound(lab)


def test_blocked_logs_show_and_are_mended(start, command, intact):
    lab = start(spares=1)
    with Traffic(lab, connections=30) as traffic:
        before = lab.wait_ready()
        assert command(lab, "verify", "--json")["safe"]
        lab.api.pause("edge")
        lab.partition(before.master, before.logger, logs_only=True)
        assert f"{before.logger} has had no snapshot from {before.master}" in command(lab, "verify", status=1)
        assert (lab.status().protected, lab.status().epoch) == (False, before.epoch)
        lab.api.resume("edge")
        lab.wait_for(lambda status: status.ready and status.master != before.master)
        intact(traffic)
    assert sound(lab)


def test_the_last_node_serves_alone_until_another_returns(start, intact):
    lab = start(spares=0)
    with Traffic(lab, connections=30) as traffic:
        for role in ROLES:
            node = getattr(lab.wait_ready(), role)
            lab.crash(node)
            alone = lab.wait_for(lambda status, node=node: status.forwarding and node not in status.nodes)
            assert (alone.master, alone.protected) == (alone.logger, False)
            intact(traffic)
            lab.power_on(node)
            assert lab.wait_ready().master == node
        intact(traffic)
    assert sound(lab)


def test_a_stalling_chain_forwards_nothing_with_one_node(start, intact):
    lab = start(spares=0, protection={"mode": "rollback", "degraded": "stall"})
    with Traffic(lab, connections=10, idle=True) as traffic:
        node = lab.wait_ready().master
        lab.crash(node)
        lab.wait_for(lambda status: "stalls" in "".join(status.problems))
        assert lab.run("client", "ping", "-c1", "-w1", lab.server).returncode != 0
        lab.power_on(node)
        lab.wait_ready()
        intact(traffic)
    assert sound(lab)
