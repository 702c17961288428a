"""The failover decision, against the model in world.py."""

import random

import pytest

from flowkeel.control.layout import RouterEvent
from flowkeel.control.machine import GRACE, URGENT_BACKOFF

from .network import inflict
from .world import World


def test_replicas_follow_their_head_round_the_ring():
    assert World().roles == {"fw": ["n1", "n2"], "mon": ["n2", "n3"], "nat": ["n3", "n1"]}
    assert World().status.spares == ["n4", "n5"]
    assert World(functions=1, replicas=2).roles == {"fw": ["n1", "n2", "n3"]}
    assert World(nodes=2).roles == {"fw": ["n1", "n2"], "mon": ["n2", "n1"], "nat": ["n1", "n2"]}


def test_a_crash_costs_one_epoch_one_spare_and_no_time_beyond_detection():
    world = World()
    world.stop("n3")
    world.run(world.policy.detect * 1.4 + 0.003)
    assert world.status.function("nat").active == "n1"
    assert not world.status.protected
    world.run(1)
    assert world.roles == {"fw": ["n1", "n2"], "mon": ["n2", "n4"], "nat": ["n1", "n4"]}
    assert (world.status.epoch, world.status.protected, world.status.spares) == (2, True, ["n5"])


def test_without_a_spare_the_survivors_restore_redundancy():
    world = World(nodes=3)
    world.stop("n2")
    world.run(1)
    assert world.status.protected
    assert world.status.nodes == {"n1", "n3"}


@pytest.mark.parametrize(("dead", "survivor"), [("n1", "n2"), ("n2", "n1")])
def test_of_two_nodes_the_one_that_answers_survives(dead, survivor):
    world = World(nodes=2)
    world.stop(dead)
    world.run(0.15)
    assert world.roles == {"fw": [survivor], "mon": [survivor], "nat": [survivor]}
    assert (world.status.forwarding, world.status.protected) == (True, False)


def test_two_crashes_at_once_lose_nothing_with_two_replicas():
    world = World(replicas=2)
    world.stop("n1", "n2")
    world.run(1)
    assert world.status.protected
    assert world.events("state_lost") == []


def test_an_exit_needs_no_detection():
    world = World()
    world.exit("n1")
    world.run(0.004)
    assert world.status.function("fw").active == "n2"


def test_an_instant_restart_is_not_mistaken_for_the_old_router():
    world = World(nodes=3)
    world.boot("n1")
    world.run(1)
    assert (world.events("promoted"), world.events("admitted")) == (["fw"], ["n1"])
    assert world.status.protected


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("mute_too", [False, True])
def test_a_node_that_hears_nobody_is_itself_at_fault(seed, mute_too):
    world = World(seed=seed)
    world.cuts = {(peer, "n2") for peer in world.nodes} | {("n2", peer) for peer in world.nodes if mute_too}
    world.run(0.4)
    assert world.events("evicted") == ["n2"]


def test_a_node_that_protection_needs_is_not_kept_waiting_long():
    world = World(nodes=2)
    world.cut("n1", "n2")
    world.run(40)
    assert len(set(world.events("evicted"))) == 1
    assert len(world.events("evicted")) <= 3 + 40 / URGENT_BACKOFF
    world.cuts.clear()
    world.run(URGENT_BACKOFF + 1)
    assert (world.status.protected, world.events("state_lost")) == (True, [])


@pytest.mark.parametrize("nodes", [3, 5])
def test_a_lasting_cut_evicts_one_of_the_pair_and_ever_more_rarely(nodes):
    world = World(nodes=nodes)
    world.cut("n1", "n2")
    world.run(40)
    evicted = world.events("evicted")
    assert len(set(evicted)) == 1
    assert 2 <= len(evicted) <= 7
    assert world.events("state_lost") == []


def test_a_false_alarm_ends_with_the_node_back_as_a_spare():
    world = World()
    world.stop("n3")
    world.run(0.1)
    world.thaw("n3")
    world.run(2)
    assert (world.status.protected, world.status.spares) == (True, ["n5", "n3"])


def test_old_epochs_and_evicted_nodes_accuse_in_vain():
    world = World()
    world.stop("n3")
    world.run(1)
    for name, epoch in [("n3", 2), ("n2", 1), ("n4", 1), ("n5", 1)]:
        assert (
            world.machine.event(name, RouterEvent(event="suspect", epoch=epoch, silent=("n1",)), world.now)
            == []
        )


@pytest.mark.parametrize(("replicas", "stopped"), [(0, ["n3"]), (1, ["n3", "n1"])])
@pytest.mark.parametrize("returns", [True, False])
def test_the_last_copy_is_given_up_only_after_the_grace_period(replicas, stopped, returns):
    world = World(replicas=replicas)
    world.stop(*stopped)
    world.run(GRACE - 0.1)
    assert world.events("state_lost") == []
    for name in stopped if returns else ():
        world.thaw(name)
    world.run(3)
    assert world.status.ready
    assert world.events("state_lost") == ([] if returns else ["nat"])
    assert world.status.function("nat").state_lost is not returns


def test_the_last_copy_is_given_up_at_once_when_its_router_has_ended():
    world = World(replicas=0)
    world.exit("n3")
    world.run(0.004)
    assert world.events("state_lost") == ["nat"]


def test_a_last_copy_that_cannot_be_promoted_is_given_up():
    world = World(functions=1)
    world.nodes["n2"].promotable = False
    world.exit("n1")
    world.run(GRACE - 0.1)
    assert (world.status.forwarding, world.events("state_lost")) == (False, [])
    world.run(3)
    assert (world.status.ready, world.events("state_lost")) == (True, ["fw"])


def test_a_restarted_controller_asks_learners_before_it_gives_up_state():
    world = World()
    world.stored = world.first_layout
    world.restart_controller()
    assert world.machine.gone("n3", world.now) == []
    world.stop("n3")
    world.run(1)
    assert (world.events("promoted"), world.events("state_lost")) == (["nat"], [])


def test_a_restarted_controller_remembers_who_caught_up():
    world = World()
    world.nodes["n1"].connected = False
    world.restart_controller()
    world.exit("n3")
    world.run(2 * GRACE)
    world.nodes["n1"].connected = True
    world.run(2)
    assert (world.status.protected, world.events("state_lost")) == (True, [])


def test_a_lost_agent_alone_moves_nothing():
    world = World()
    world.nodes["n1"].connected = False
    world.run(2)
    world.boot("n9")
    world.later(0, world._beat, "n9")
    world.run(10)
    assert (world.status.epoch, world.status.protected) == (1, False)


def test_nothing_moves_while_paused():
    world = World()
    world.machine.paused = True
    world.stop("n3")
    world.run(5)
    assert (world.status.epoch, world.status.protected) == (1, False)
    world.machine.paused = False
    world.run(1)
    assert (world.events("promoted"), world.status.protected) == (["nat"], True)


def test_a_layout_that_could_not_be_stored_is_proposed_again():
    world = World()
    world.store_works = False
    world.stop("n3")
    world.run(1)
    assert {node.layout.epoch for node in world.nodes.values()} == {1}
    world.store_works = True
    world.run(1)
    assert (world.status.epoch, world.status.protected) == (2, True)


def test_blocked_replication_shows_within_a_second_and_the_replica_is_replaced():
    world = World()
    world.log_cuts["n3", "n1"] = world.now
    world.run(1)
    assert not world.status.protected
    world.run(2)
    assert world.roles == {"fw": ["n1", "n2"], "mon": ["n2", "n3"], "nat": ["n3", "n4"]}
    assert world.status.protected


@pytest.mark.parametrize("seed", range(24))
def test_random_faults_break_no_rule_and_end_in_protection(seed):
    shape = random.Random(seed)
    nodes, fatal = shape.randint(2, 6), seed % 2 == 1
    world = World(nodes, shape.randint(1, 4), shape.randint(0, min(2, nodes - 1)), seed)
    for _ in range(3):
        for _ in range(4):
            inflict(world, fatal=fatal)
            world.run(world.random.expovariate(8))
        world.run(0.6)
    world.run(4 if fatal else 0)
    for _ in range(70):
        world.run(1)
        if world.status.ready and len(world.status.nodes) == nodes:
            break
    assert world.status.ready, world.status
    assert len(world.status.nodes) == nodes
    assert fatal or world.events("state_lost") == []
