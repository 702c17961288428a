"""The failover decision under rollback, against the model in rollback_world.py."""

import random
from contextlib import suppress

import pytest

from flowkeel.control.machine import GRACE, SHUN
from flowkeel.control.rollback.failover import RESTART_WAIT
from flowkeel.control.rollback.health import judge
from flowkeel.control.rollback.setbacks import STALL
from flowkeel.errors import ConflictError

from .network import inflict
from .rollback_world import RollbackWorld


def protected(world, after=1):
    world.run(after)
    assert world.status.protected, world.status
    assert (world.flowing, world.events("state_lost")) == (True, [])
    return world.roles


def verdict(world):
    since = world.now
    while not (result := judge(world.machine, world.status, since, world.now)):
        world.run(0.05)
    return result


def block_logs(world, *names):
    world.log_cuts |= {(name, peer): world.now for name in names for peer in world.nodes}


def test_status_keeps_its_shape():
    status = RollbackWorld().status
    assert (status.mode, status.master, status.logger, status.backup) == ("rollback", "n1", "n2", "n3")
    assert [(f.name, f.active, f.replicas) for f in status.functions] == [
        ("fw", "n1", ["n2"]),
        ("nat", "n1", ["n2"]),
    ]
    assert status.spares == ["n3", "n4"]


@pytest.mark.parametrize(("dead", "roles"), [("n1", ("n3", "n2", "n4")), ("n2", ("n1", "n3", "n4"))])
def test_a_crash_costs_one_epoch_and_no_time_beyond_detection(dead, roles):
    world = RollbackWorld()
    world.stop(dead)
    world.run(world.policy.detect * 1.4 + 0.003)
    assert (world.roles, world.status.protected) == (roles, False)
    assert (protected(world), world.status.epoch) == (roles, 2)


def test_a_dead_backup_is_replaced_by_the_next():
    world = RollbackWorld()
    world.stop("n3")
    assert protected(world) == ("n1", "n2", "n4")


def test_a_master_that_dies_during_replay_is_replaced_again():
    world = RollbackWorld(nodes=5)
    world.stop("n1")
    world.run_until(lambda: (master := world.role("n3", "master")) and master.phase == "replaying")
    world.stop("n3")
    assert protected(world) == ("n4", "n2", "n5")


def test_a_backup_that_reports_an_error_is_passed_over():
    world = RollbackWorld()
    world.nodes["n3"].promotable = False
    world.stop("n1")
    assert protected(world) == ("n4", "n2", None)
    assert "another schema" in next(r.message for r in world.history if r.kind == "dropped")


def test_a_snapshot_that_no_node_can_read_is_given_up_once():
    world = RollbackWorld(nodes=3)
    for node in world.nodes.values():
        node.promotable = False
    world.stop("n1")
    world.run(GRACE)
    assert (world.flowing, world.events("state_lost")) == (False, [])
    world.run(2)
    assert (world.flowing, world.events("state_lost")) == (True, ["fw", "nat"])


@pytest.mark.parametrize(("dead", "survivor"), [("n1", "n2"), ("n2", "n1")])
def test_the_last_node_takes_both_roles_until_another_returns(dead, survivor):
    world = RollbackWorld(nodes=2)
    world.stop(dead)
    world.run(1)
    assert (world.roles, world.flowing, world.status.protected) == ((survivor, survivor, None), True, False)
    assert (world.status.forwarding, world.status.functions[0].replicas) == (True, [])
    since = world.machine.layout.logger.since
    world.boot(dead)
    assert protected(world) == (dead, survivor, None)
    assert (world.machine.layout.logger.since, world.events("moved")) == (since, [dead])


@pytest.mark.parametrize("dead", ["n1", "n2"])
@pytest.mark.parametrize("returns", ["thaw", "boot"])
def test_a_stalling_chain_waits_for_a_second_node(dead, returns):
    world = RollbackWorld(nodes=2, stall=True)
    world.stop(dead)
    world.run(3 * GRACE)
    assert (world.flowing, world.status.forwarding) == (False, False)
    assert "stalls" in world.status.problems[-1]
    with pytest.raises(ConflictError, match="would stall"):
        world.evict(dead)
    getattr(world, returns)(dead)
    assert protected(world) == ("n1", "n2", None)


@pytest.mark.parametrize("restarts", [True, False])
def test_what_ended_one_router_is_not_replayed_at_once_beside_the_last_copy(restarts):
    world = RollbackWorld(nodes=2)
    world.exit("n1")
    world.run(RESTART_WAIT / 2)
    assert world.status.epoch == 1
    if restarts:
        world.boot("n1")
    world.run(RESTART_WAIT)
    assert (world.flowing, world.status.master) == (True, "n1" if restarts else "n2")


@pytest.mark.parametrize(("first", "second"), [("n1", "n2"), ("n2", "n1")])
@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("returns", [True, False])
def test_the_last_copy_is_given_up_only_after_the_grace_period(first, second, at_once, returns):
    world = RollbackWorld(nodes=5)
    world.stop(first)
    world.run_until(lambda: at_once or world.status.epoch == 2)
    world.stop(second)
    world.run(GRACE - 0.1)
    assert world.events("state_lost") == []
    for name in (first, second) if returns else ():
        world.thaw(name)
    world.run(3)
    assert (world.status.protected, world.flowing) == (True, True)
    assert world.events("state_lost") == ([] if returns else ["fw", "nat"])
    assert world.status.function("nat").state_lost is not returns


def test_a_restarted_controller_asks_the_logger_before_it_gives_up_state():
    world = RollbackWorld()
    world.stored = world.first_layout
    world.restart_controller()
    assert world.machine.gone("n1", world.now) == []
    world.stop("n1")
    assert protected(world, after=2)[1] == "n2"


def test_a_master_that_starts_empty_unexpectedly_is_believed():
    world = RollbackWorld()
    world.switchover("fw")
    protected(world)
    world.role("n3", "master").origin = "empty"
    world.run(1)
    assert (world.events("state_lost"), world.status.function("fw").state_lost) == (["fw", "nat"], True)


def test_of_a_pair_that_is_cut_apart_the_master_goes():
    world = RollbackWorld()
    world.cut("n1", "n2")
    assert protected(world, after=0.45)[:2] == ("n3", "n2")


def test_blocked_logs_show_within_a_second_and_are_mended():
    world = RollbackWorld()
    assert verdict(world).safe
    world.log_cuts["n1", "n2"] = blocked_at = world.now
    result = verdict(world)
    assert (result.safe, world.status.protected) == (False, False)
    assert "n2 has had no snapshot from n1" in result.problems[0]
    assert world.now - blocked_at < 1
    assert protected(world, after=2.5) == ("n3", "n2", "n4")


@pytest.mark.parametrize("heals", [True, False])
def test_a_logger_that_can_send_no_logs_keeps_the_state_and_serves(heals):
    world = RollbackWorld(nodes=3)
    block_logs(world, "n2")
    world.run(3 + STALL + 1)
    assert (world.roles[:2], world.flowing) == (("n2", "n2"), True)
    assert "n1, n3; the fault may be n2's" in world.status.warnings[0]
    if heals:
        world.log_cuts.clear()
        protected(world, after=SHUN)
    else:
        outage = 0
        for _ in range(150):
            world.run(1)
            outage += not world.flowing
        assert len(world.events("dropped")) <= 10
        assert outage <= (STALL + 1) * (len(world.events("dropped")) - 2)
        assert world.events("state_lost") == []


@pytest.mark.parametrize(("stall", "dead"), [(False, "n2"), (True, "n2"), (True, "n3")])
def test_a_node_that_was_passed_over_stands_in_for_a_dead_one(stall, dead):
    world = RollbackWorld(nodes=3, stall=stall)
    world.log_cuts["n1", "n2"] = world.now
    assert protected(world, after=3) == ("n3", "n2", None)
    world.log_cuts.clear()
    world.stop(dead)
    assert "n1" in protected(world)[:2]


def test_a_new_logger_that_gets_no_snapshot_is_passed_over():
    world = RollbackWorld()
    block_logs(world, "n3")
    world.stop("n2")
    assert protected(world, after=STALL + 1)[:2] == ("n1", "n4")


def test_a_long_restore_that_advances_is_left_alone():
    world = RollbackWorld()
    world.restore_time = 3 * STALL
    world.stop("n1")
    assert protected(world, after=3 * STALL + 1)[0] == "n3"
    assert world.status.epoch == 2


def test_nothing_moves_while_paused_but_by_hand():
    world = RollbackWorld()
    world.machine.paused = True
    assert verdict(world).problems == ["automatic failover is paused"]
    world.stop("n1")
    world.run(5)
    assert (world.status.epoch, world.status.forwarding) == (1, False)
    with pytest.raises(ConflictError, match="n2 has the only copy"):
        world.evict("n2")
    world.evict("n1")
    assert protected(world) == ("n3", "n2", "n4")


@pytest.mark.parametrize(("node", "role"), [("n1", "master"), ("n2", "logger")])
def test_divergence_is_recorded_once_and_costs_the_protection(node, role):
    world = RollbackWorld()
    world.role(node, role).diverged = 3
    world.run(1)
    world.restart_controller()
    world.run(1)
    assert (world.events("diverged"), world.status.diverged, world.status.protected) == (["n1"], 3, False)
    assert (verdict(world).safe, verdict(world).functions[0].equal) == (False, False)
    world.switchover("fw")
    protected(world)
    assert "diverged 3 time(s)" in verdict(world).warnings[0]


def test_quarantined_packets_are_remembered_beyond_their_logger():
    world = RollbackWorld()
    world.role("n2", "logger").quarantined = 1
    world.run(1)
    world.stop("n2")
    protected(world)
    assert (world.events("quarantined"), world.status.quarantined) == (["n2"], 1)
    assert (verdict(world).safe, len(verdict(world).warnings)) == (True, 1)


def test_a_switchover_moves_the_master_and_outlasts_its_controller():
    world = RollbackWorld()
    world.drained.add("n3")
    for target, cause in [("n2", "is the logger"), ("n3", "is drained"), ("n9", "not admitted")]:
        with pytest.raises(ConflictError, match=cause):
            world.switchover("nat", target)
    world.switchover("nat")
    with pytest.raises(ConflictError, match="moving from n1 to n4"):
        world.switchover("nat")
    world.restart_controller()
    assert (protected(world), world.status.move, world.events("moved")) == (("n4", "n2", "n1"), None, ["n4"])


def test_a_switchover_to_a_node_that_cannot_recover_is_abandoned():
    world = RollbackWorld()
    world.nodes["n4"].promotable = False
    world.switchover("fw", "n4")
    assert (protected(world)[0], world.events("abandoned"), world.events("moved")) == ("n1", ["n4"], [])


def test_a_drain_moves_either_role_while_there_is_room():
    world = RollbackWorld()
    world.drain("n1")
    world.drain("n2")
    assert protected(world, after=2) == ("n3", "n4", None)
    with pytest.raises(ConflictError, match="nowhere to go"):
        world.drain("n3")


def sharing(nodes, chains):
    worlds = []
    for _ in range(chains):
        worlds.append(RollbackWorld(nodes=nodes, others=worlds))
    for world in worlds:
        world.others = [other for other in worlds if other is not world]
    return worlds


@pytest.mark.parametrize(("nodes", "chains"), [(3, 2), (4, 2), (4, 3), (6, 2), (6, 4)])
def test_chains_have_their_own_masters_and_one_backup(nodes, chains):
    worlds = sharing(nodes, chains)
    (backup,) = {world.status.backup for world in worlds}
    assert len({world.status.master for world in worlds}) == chains
    assert all(backup in world.status.spares for world in worlds)


@pytest.mark.parametrize("nodes", [5, 6])
def test_when_one_chain_uses_up_the_backup_the_others_choose_again(nodes):
    first, second = worlds = sharing(nodes, 2)
    dead, backup = first.status.master, first.status.backup
    for world in worlds:
        world.stop(dead)
    for _ in range(100):
        for world in worlds:
            world.run(0.01)
    assert first.status.master == backup
    assert first.status.backup == second.status.backup not in (None, backup)


@pytest.mark.parametrize("seed", range(20))
def test_random_faults_break_no_rule_and_end_in_protection(seed):
    shape = random.Random(seed)
    nodes, fatal = shape.randint(2, 5), seed % 2 == 1
    world = RollbackWorld(nodes, seed, stall=shape.random() < 0.3)
    for _ in range(3):
        for _ in range(4):
            name = world.random.choice(sorted(world.nodes))
            if world.random.random() < 0.3:
                with suppress(ConflictError):
                    world.switchover("fw", name)
            if world.random.random() < 0.1:
                block_logs(world, name)
                world.later(world.random.uniform(0, 8), world.log_cuts.clear)
            inflict(world, fatal=fatal)
            world.run(world.random.expovariate(8))
        world.run(0.6)
    world.run(4 if fatal else 0)
    for _ in range(70):
        world.run(1)
        if world.status.ready and len(world.status.nodes) == nodes:
            break
    assert (world.status.ready, world.flowing, len(world.status.nodes)) == (True, True, nodes), world.status
    assert fatal or world.events("state_lost") == []
