"""Failure domains, and chains that share nodes."""

import random
from dataclasses import replace

import pytest

from flowkeel.control.layout import Router
from flowkeel.control.placement import Policy, first_layout
from flowkeel.errors import ConflictError

from .rollback_world import RollbackWorld
from .world import World


def racks(*numbers):
    return {f"n{index}": f"rack{number}" for index, number in enumerate(numbers, 1)}


def routers(names):
    return [Router(name=name, incarnation=name, ether=name, ip=name) for name in names]


def in_racks(kind, domains, **options):
    class Racked(kind):
        def _place(self, nodes):
            self.policy = replace(self.policy, domains=domains)
            return super()._place(nodes)

    return Racked(nodes=len(domains), **options)


def spread(world):
    """For each function, the domains of its copies."""
    return [[world.policy.domains[node] for node in (f.active, *f.replicas)] for f in world.status.functions]


def test_a_first_layout_keeps_copies_apart_or_is_refused():
    chance = random.Random(1)
    for _ in range(500):
        domains = racks(*(chance.randrange(4) for _ in range(chance.randint(4, 9))))
        policy = Policy(tuple("abcde"[: chance.randint(1, 5)]), chance.randint(1, 3), domains=domains)
        if len(set(domains.values())) <= policy.replicas:
            with pytest.raises(ConflictError, match=f"nodes in {policy.replicas + 1} failure domains"):
                first_layout(policy, routers(domains), 1)
            continue
        for group in first_layout(policy, routers(domains), 1).functions:
            assert len({domains[node] for node in group.nodes}) == len(group.nodes) == policy.replicas + 1


def test_chains_spread_over_the_nodes_that_they_share():
    nodes, layouts = routers(["n1", "n2", "n3", "n4"]), []
    for _ in range(4):
        layouts.append(first_layout(Policy(("fw", "nat"), 1), nodes, 1, others=layouts))
    assert [sum(layout.heads(node.name) for layout in layouts) for node in nodes] == [2, 2, 2, 2]


@pytest.mark.parametrize("kind", [World, RollbackWorld])
@pytest.mark.parametrize("seed", range(8))
def test_losing_one_domain_after_another_loses_no_state(kind, seed):
    chance = random.Random(seed)
    domains = racks(*chance.sample([1, 1, 2, 2, 3, 3, 4], 7))
    world = in_racks(kind, domains, seed=seed)
    for _ in range(2):
        rack = chance.choice(spread(world)[0])
        world.stop(*(victims := {node for node in domains if domains[node] == rack}))
        world.run_until(lambda gone=victims: world.status.ready and gone.isdisjoint(world.status.nodes))
        assert all(len(set(each)) == 2 for each in spread(world))
    assert world.events("state_lost") == []


@pytest.mark.parametrize("kind", [World, RollbackWorld])
def test_a_spare_in_the_same_domain_is_no_protection(kind):
    world = in_racks(kind, racks(1, 2, 1, 1))
    world.stop("n2")
    world.run(3)
    assert (world.status.forwarding, world.status.protected) == (True, False)
    assert not any(function.replicas or function.learners for function in world.status.functions)
    world.boot("n2")
    world.run_until(lambda: world.status.ready, 10)


@pytest.mark.parametrize("kind", [World, RollbackWorld])
def test_moves_keep_copies_apart(kind):
    world = (
        in_racks(kind, racks(1, 2, 1, 2), functions=1) if kind is World else in_racks(kind, racks(1, 2, 1, 2))
    )
    function = world.status.functions[0].name
    with pytest.raises(ConflictError, match="n4 shares its failure domain"):
        world.switchover(function, "n4")
    world.drain("n2")
    world.run_until(lambda: "n2" in world.status.spares and world.status.ready)
    assert world.status.functions[0].replicas == ["n4"]
    world.run(1)
    with pytest.raises(ConflictError, match="not in 2 failure domains"):
        world.drain("n4")


@pytest.mark.parametrize("kind", [World, RollbackWorld])
def test_copies_part_when_their_nodes_turn_out_to_share_a_domain(kind):
    domains = racks(1, 2, 3, 4)
    world = in_racks(kind, domains)
    domains["n2"] = "rack1"
    assert not world.status.protected
    assert "in the domain rack1" in world.status.problems[0]
    world.run_until(lambda: world.status.ready and not world.status.move)
    assert all(len(set(each)) == 2 for each in spread(world))
