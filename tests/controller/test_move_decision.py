"""Switchover, drain and eviction by hand, against the model in world.py, which checks every layout."""

import json
import random
from contextlib import suppress

import pytest

from flowkeel.control.moves import HANDOVER_STALL, STALL
from flowkeel.control.placement import first_layout
from flowkeel.errors import ConflictError

from .network import inflict
from .world import World


def handing_over(world):
    return any(group.former for group in world.stored.functions)


def test_a_switchover_to_a_replica_swaps_two_roles():
    world = World()
    world.switchover("fw")
    assert world.status.move.target == "n2"
    world.run(1)
    assert world.roles == {"fw": ["n2", "n1"], "mon": ["n2", "n3"], "nat": ["n3", "n1"]}
    assert [reason.kind for reason in world.history] == ["moving", "handed_over", "moved"]
    assert (world.status.protected, world.status.move) == (True, None)


def test_routers_are_told_of_the_old_head_only_during_the_handover():
    world = World()
    world.switchover("fw")
    world.run(1)
    during, after = (json.loads(layout.for_routers()) for layout in world.layouts[:2])
    assert [group.get("from", "absent") for group in during["functions"]] == ["n1", "absent", "absent"]
    assert "from" not in after["functions"][0]
    assert set(during) == {"version", "epoch", "min_replicas", "nodes", "functions"}


@pytest.mark.parametrize(("replicas", "group"), [(0, ["n5"]), (1, ["n5", "n2"]), (2, ["n5", "n2", "n3"])])
def test_a_target_outside_the_group_is_copied_to_and_the_old_head_leaves(replicas, group):
    world = World(replicas=replicas)
    world.switchover("fw", "n5")
    world.run(0.05)
    assert (world.status.function("fw").learners, world.status.ready) == (["n5"], True)
    world.run(2)
    assert (world.roles["fw"], world.status.ready) == (group, True)


def test_requests_that_cannot_be_met_change_nothing():
    world = World()
    world.drain("n4")
    for target, cause in [("n4", "n4 is drained"), ("n9", "not admitted")]:
        with pytest.raises(ConflictError, match=cause):
            world.switchover("fw", target)
    world.log_cuts["n1", "n2"] = world.now
    world.run(0.7)
    with pytest.raises(ConflictError, match="n2 is behind on fw"):
        world.switchover("fw")
    world.machine.paused = True
    for request in (lambda: world.switchover("nat"), lambda: world.drain("n1")):
        with pytest.raises(ConflictError, match="paused"):
            request()
    assert world.layouts == []


def test_one_function_moves_at_a_time():
    world = World()
    world.switchover("fw")
    with pytest.raises(ConflictError, match="fw is moving from n1 to n2"):
        world.switchover("nat")


@pytest.mark.parametrize("delay", [0, 0.01, 0.05])
@pytest.mark.parametrize(("dead", "head"), [("n1", "n5"), ("n5", "n1"), ("n2", "n5"), ("n4", "n5")])
def test_a_crash_during_the_handover_costs_only_its_detection(dead, head, delay):
    world = World()
    world.switchover("fw", "n5")
    world.run_until(lambda: handing_over(world))
    world.run(delay)
    world.stop(dead)
    world.run(0.15)
    assert world.events("evicted") == [dead]
    world.run(2)
    assert (world.roles["fw"][0], world.status.protected, world.status.move) == (head, True, None)
    assert world.events("abandoned") == (["fw"] if dead in ("n1", "n5") else [])
    assert world.events("state_lost") == []


@pytest.mark.parametrize("target", ["n2", "n5"])
def test_a_handover_that_does_not_finish_is_taken_back(target):
    world = World()
    before = world.roles
    world.handovers_work = False
    world.switchover("fw", target)
    world.run(HANDOVER_STALL + 1.5)
    assert (world.roles, world.status.protected) == (before, True)
    assert "the handover did not finish" in world.history[-1].message


def test_a_copy_that_makes_no_progress_is_abandoned(monkeypatch):
    world = World()
    before = world.roles
    monkeypatch.setattr(world, "_copy", lambda name: None)
    world.switchover("fw", "n5")
    world.run(STALL + 1)
    assert (world.roles, world.status.function("fw").learners, world.status.move) == (before, [], None)
    assert world.history[-1].message.endswith("no progress in 10 s: n5 is still copying fw")


def test_a_drain_tries_another_node_when_one_cannot_be_copied_to():
    world = World()
    world.log_cuts["n1", "n4"] = world.now
    world.drain("n1")
    world.run(5)
    assert (world.events("abandoned"), world.roles["fw"]) == (["fw"], ["n5", "n2"])
    assert "n1" in world.status.spares


def test_a_controller_that_restarts_after_every_step_finishes_a_drain():
    world = World()
    world.drain("n1")
    while world.stored.roles("n1"):
        world.run_until(lambda epoch=world.stored.epoch: world.stored.epoch > epoch)
        world.restart_controller()
    world.run(1)
    assert world.roles == {"fw": ["n4", "n2"], "mon": ["n2", "n3"], "nat": ["n3", "n5"]}
    assert (world.status.protected, world.events("abandoned")) == (True, [])


def test_a_drained_node_gets_no_role_until_that_is_undone():
    world = World(nodes=3)
    world.drain("n1")
    world.run(3)
    with pytest.raises(ConflictError, match="nowhere to go"):
        world.drain("n2")
    world.stop("n2")
    world.run(1)
    assert (world.status.spares, world.status.protected) == (["n1"], False)
    world.drained.clear()
    world.run(1)
    assert world.status.protected


def test_a_new_chain_avoids_drained_nodes():
    world = World(nodes=3)
    assert first_layout(world.policy, world.stored.nodes, 1, {"n1"}).spares == ["n1"]
    with pytest.raises(ConflictError, match="not drained"):
        first_layout(world.policy, world.stored.nodes, 1, {"n1", "n2"})


def test_an_operator_can_evict_while_paused_but_never_a_last_copy():
    world = World()
    world.machine.paused = True
    world.stop("n3")
    world.run(2)
    with pytest.raises(ConflictError, match="n2 has the only copy of mon"):
        world.evict("n2")
    world.evict("n3")
    world.run(1)
    assert (world.roles["nat"], world.status.protected) == (["n1", "n4"], True)


def meddle(world):
    name = world.random.choice(sorted(world.nodes))
    with suppress(ConflictError):
        match world.random.randrange(4):
            case 0:
                world.drain(name)
            case 1:
                world.drained.clear()
            case _:
                group = world.random.choice(world.stored.functions)
                world.switchover(group.name, None if name == group.head else name)


@pytest.mark.parametrize("seed", range(24))
def test_random_moves_and_faults_break_no_rule_and_end_in_protection(seed):
    shape = random.Random(seed)
    nodes, fatal = shape.randint(3, 6), seed % 2 == 1
    world = World(nodes, shape.randint(1, 4), shape.randint(0, 2), seed)
    world.switchover("fw")
    for _ in range(6):
        meddle(world)
        world.run(world.random.expovariate(10))
        inflict(world, fatal=fatal)
        world.run(world.random.uniform(0.5, 1))
    world.run(4 if fatal else 0)

    def at_rest():
        status = world.status
        empty = world.drained <= set(status.spares)
        return status.ready and len(status.nodes) == nodes and status.move is None and empty

    if nodes - len(world.drained) <= world.policy.replicas:
        world.drained.clear()
    for _ in range(70):
        world.run(1)
        if at_rest():
            break
    assert at_rest(), world.status
    assert fatal or world.events("state_lost") == []
