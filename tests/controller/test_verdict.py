"""What `verify` concludes from the routers' reports."""

import pytest

from flowkeel.control.verdict import judge, worth_waiting

from .world import World

AUDIT = 7


def audited(**shape):
    world = World(**shape)
    for function, nodes in world.roles.items():
        world.audits |= {(function, node): {"id": AUDIT, "hash": f"{function}00"} for node in nodes}
    return world


def verdict(world, after=0.3):
    world.run(after)
    return judge(world.machine, world.status, AUDIT, world.now)


def test_equal_copies_in_sync_are_safe():
    result = verdict(audited(replicas=2))
    assert (result.safe, result.problems) == (True, [])
    copies = [(copy.node, copy.role, copy.hash, copy.lag_ms) for copy in result.functions[0].copies]
    assert copies == [
        ("n1", "active", "fw00", None),
        ("n2", "replica", "fw00", 0),
        ("n3", "replica", "fw00", 0),
    ]


def test_copies_that_differ_are_named():
    world = audited()
    world.audits["nat", "n1"] = {"id": AUDIT, "hash": "bad"}
    result = verdict(world)
    assert (result.safe, result.problems) == (False, ["the copies of nat differ: nat00 on n3, bad on n1"])


def test_the_hash_of_an_earlier_audit_does_not_count():
    world = audited()
    world.audits["nat", "n1"]["id"] -= 1
    result = verdict(world)
    assert (result.safe, result.problems) == (False, ["the audit of nat did not finish on n1"])
    assert worth_waiting(world.machine, AUDIT, 0, world.now)


def test_an_audit_behind_a_blocked_log_is_not_waited_for():
    world = audited()
    del world.audits["nat", "n1"], world.audits["fw", "n1"]  # Nor is a slow one beside it.
    world.log_cuts["n3", "n1"] = world.now + 0.25  # When the next record is due, at the latest.
    result = verdict(world, after=0.9)
    assert not result.safe
    assert "ms behind on nat" in result.problems[0]
    assert not worth_waiting(world.machine, AUDIT, 0, world.now)


@pytest.mark.parametrize(
    ("shape", "harm", "cause"),
    [
        ({}, lambda world: setattr(world.machine, "paused", True), "failover is paused"),
        ({}, lambda world: setattr(world.nodes["n2"], "connected", False), "n2 has no recent report"),
        ({"nodes": 2}, lambda world: world.stop("n2"), "fw has 0 of 1 replicas"),
        ({"replicas": 0}, lambda world: None, "protection is off"),
    ],
)
def test_equal_hashes_are_not_enough(shape, harm, cause):
    world = audited(**shape)
    harm(world)
    result = verdict(world, after=2)
    assert not result.safe
    assert cause in "; ".join(result.problems)
