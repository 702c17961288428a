"""Verification and planned moves, on real routers."""

from contextlib import suppress

import pytest

from flowkeel.errors import ConflictError, FlowkeelError, NotFoundError
from flowkeel.lab import machine
from flowkeel.traffic.api import Traffic

pytestmark = pytest.mark.failover


@pytest.fixture
def start(start_lab, root):
    """With a long detection time, as a false alarm would lose packets that a move must not."""
    return lambda spares: start_lab(root / "conf/edge.yaml", profile="relaxed", spares=spares)


def kinds(lab):
    return [entry.kind for entry in lab.api.history()]


def test_a_switchover_loses_duplicates_and_reorders_nothing(start, command, numbered_udp):
    lab = start(spares=1)
    with numbered_udp(lab):
        for name in ("fw", "mon", "nat"):
            before = lab.wait_ready().function(name)
            after = lab.api.switchover("edge", name).chain.function(name)
            assert (after.active, after.replicas) == (before.replicas[0], [before.active])

            outsider = min(set(lab.nodes) - {after.active, *after.replicas}, key=lambda n: n != "n4")
            last = lab.api.switchover("edge", name, outsider).chain.function(name)
            assert (last.active, last.replicas) == (outsider, after.replicas)
    assert kinds(lab).count("moved") == 6
    assert lab.api.verify("edge").safe

    assert "nat moved to n1" in command(lab, "switchover", "nat", "--to", "n1")
    assert command(lab, "switchover", "edge", "nat", "--to", "n1", "--json")["result"] == "unchanged"
    for function, node in [("absent", None), ("nat", "absent")]:
        with pytest.raises(NotFoundError, match="absent"):
            lab.api.switchover("edge", function, node)


@pytest.mark.parametrize("victim", ["old head", "successor"])
def test_a_node_that_fails_as_the_handover_begins_breaks_nothing(start, intact, victim):
    lab = start(spares=1)
    with Traffic(lab, connections=30) as traffic:
        nat = lab.wait_ready().function("nat")
        pair = [nat.active, nat.replicas[0]]
        dead, survivor = pair if victim == "old head" else reversed(pair)
        lab.freeze(dead)
        with suppress(FlowkeelError):  # Abandoned, unless the node was evicted even before the request.
            lab.api.switchover("edge", "nat", nat.replicas[0])
        status = lab.wait_ready(without=[dead])
        assert (status.function("nat").active, status.move) == (survivor, None)
        intact(traffic)
    assert "moved" not in kinds(lab)


def test_a_rolling_upgrade_breaks_no_connection(start, command, intact):
    lab = start(spares=0)
    with Traffic(lab, connections=30) as traffic:
        for node in lab.nodes:
            drained = lab.api.drain(node)
            assert (drained.drained, drained.roles) == (True, 0)
            assert lab.wait_ready().spares == [node]

            machine.kill_and_wait(lab.processes(node))
            lab.wait_ready(without=[node])
            lab.start_daemon(node)
            lab.wait_for(lambda status, node=node: status.ready and status.spares == [node])
            lab.api.undrain(node)
        intact(traffic)
    assert {"promoted", "abandoned", "state_lost"}.isdisjoint(kinds(lab))

    assert command(lab, "drain", "n1", "--json")["roles"] == 0
    assert "nowhere to go" in command(lab, "drain", "n2", status=1)
    assert not command(lab, "drain", "n1", "--undo", "--json")["drained"]


def test_a_drain_outlasts_its_controller(start, intact):
    lab = start(spares=1)
    with Traffic(lab, connections=30) as traffic:
        lab.partition("n1", "n4", logs_only=True)  # Holds up the first move.
        with pytest.raises(FlowkeelError, match="the drain goes on"):
            lab.api.drain("n1", timeout=0)
        lab.wait_for(lambda status: status.move)
        lab.crash("controller")
        lab.heal()
        lab.power_on("controller")
        lab.wait_for(lambda status: status.protected and status.spares == ["n1"] and not status.move)
        intact(traffic)
    with pytest.raises(ConflictError, match="n1 is drained"):
        lab.api.switchover("edge", "fw", "n1")


def test_verify_passes_only_while_a_server_may_die(start, command, intact):
    lab = start(spares=1)
    with Traffic(lab, connections=30) as traffic:
        result = command(lab, "verify", "--json")
        assert result["safe"]
        hashes = [[copy["hash"] for copy in f["copies"]] for f in result["chains"][0]["functions"]]
        assert [len(set(pair)) for pair in hashes] == [1, 1, 1]
        assert len({pair[0] for pair in hashes}) == 3

        lab.api.pause("edge")  # Or the replica would be replaced before the command has started.
        assert lab.api.verify("edge").problems == ["automatic failover is paused"]
        nat = lab.status().function("nat")
        lab.partition(nat.active, nat.replicas[0], logs_only=True, one_way=True)
        assert not lab.api.verify("edge").functions[2].equal
        assert "ms behind on nat" in command(lab, "verify", status=1)

        assert f"{nat.replicas[0]} was evicted" in command(lab, "failover", nat.replicas[0])
        lab.heal()
        lab.api.resume("edge")
        lab.wait_for(lambda status: status.ready and len(status.nodes) == 4)
        assert lab.api.verify("edge").safe
        intact(traffic)


def test_a_move_to_a_node_that_cannot_be_copied_to_is_abandoned(start, numbered_udp):
    lab = start(spares=1)
    before = lab.status().function("nat")
    lab.partition(before.active, "n4", logs_only=True)
    with numbered_udp(lab), pytest.raises(FlowkeelError, match="to n4 was abandoned: "):
        lab.api.switchover("edge", "nat", "n4")
    after = lab.wait_ready().function("nat")
    assert (after.active, after.replicas, after.learners) == (before.active, before.replicas, [])
