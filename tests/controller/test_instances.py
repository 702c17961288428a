"""Chain files with instances and sites, and the decisions on scaling and rosters, with no lab."""

import json
from dataclasses import replace

import pytest
import yaml

from flowkeel.chain import live
from flowkeel.chain.loader import load_chain
from flowkeel.control import placement
from flowkeel.control.instances.rosters import (
    PATIENCE,
    PeerReport,
    Roster,
    Seat,
    SharingStatus,
    is_outcast,
    next_roster,
)
from flowkeel.control.instances.scaling import Scaler, View
from flowkeel.control.layout import RoleStatus, Router, RouterStatus
from flowkeel.errors import InputError

NODES = ["n1", "n2", "n3"]


@pytest.fixture
def load(root, tmp_path):
    """conf/two-sites.yaml with some keys, or some of a function's, replaced. None removes one."""
    (tmp_path / "edge.rules").write_text((root / "conf/edge.rules").read_text())

    def run(**changes):
        chain = yaml.safe_load((root / "conf/two-sites.yaml").read_text())
        for function in chain["functions"]:
            function.update(changes.pop(function["name"], {}))
        (tmp_path / "chain.yaml").write_text(
            json.dumps({k: v for k, v in (chain | changes).items() if v is not None})
        )
        return load_chain(tmp_path / "chain.yaml").bundle

    return run


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"fw": {"instances": 0}}, "1"),
        ({"fw": {"instances": {"min": 3, "max": 2}}}, "above 'max'"),
        ({"fw": {"instances": 9}}, "so 8 at each"),
        ({"instances": 5}, "there are 20"),
        ({"fw": {"strict": True}}, "only one direction"),
        ({"nat": {"ports": "2000-2100"}}, "at least 1024"),
        ({"protection": {"mode": "rollback"}}, "no replay"),
        ({"shards": 2}, "one shard"),
        ({"sharing": {"multicast": "10.0.0.1:7600"}}, "not a multicast group"),
        ({"nodes": ["n1"]}, "with 'sites' cannot"),
        ({"sites": {"a": {"nodes": "n1"}, "b": {"nodes": "n1"}}}, "n1 appears twice"),
        (
            {"protection": {"mode": "chain", "failures": 2}},
            "sites.west: this protection needs at least 3 nodes",
        ),
        ({"guard": {"scan": {"targets": 70_000}}}, "below 'capacity'"),
    ],
)
def test_mistakes_are_named(load, changes, cause):
    with pytest.raises(InputError) as caught:
        load(**changes)
    assert cause in "\n".join(map(str, caught.value.problems))


def test_each_site_is_a_chain_with_seats_and_ports_of_its_own(load):
    east, west = (placement.policy_of(each.chain).tiers[2] for each in load().site_bundles)
    assert [each.chain.name for each in load().site_bundles] == ["two-sites-east", "two-sites-west"]
    assert (east.roster, east.first_seat, west.first_seat) == (west.roster, 0, 8)
    assert sorted(east.blocks + west.blocks) == [*range(64)]


def test_only_the_most_instances_cannot_change_live(load):
    before = load(sites=None)
    assert (
        live.obstacles(before, load(sites=None, fw={"instances": {"min": 3, "max": 3, "packets": 9}})) == []
    )
    assert "most instances" in live.obstacles(before, load(sites=None, fw={"instances": 4}))[0]


class World:
    """Routers that do at once what the layout says, under a load that the test sets."""

    def __init__(self, bundle):
        self.policy = placement.policy_of(bundle.chain)
        routers = [Router(name=name, incarnation=name, ether="", ip="") for name in NODES]
        self.layout = placement.first_layout(self.policy, routers, 1)
        self.tier, self.scaler = self.policy.tiers[-1], Scaler()
        self.now, self.packets, self.kinds = 0, {}, []
        self.sharing = SharingStatus(active=True, caught_up=True, drained=True)

    @property
    def groups(self):
        return self.tier.groups(self.layout.functions)

    def run(self, seconds, load):
        """Returns how many instances serve."""
        for _ in range(round(seconds * 10)):
            self.now += 0.1
            serving = [group.name for group in self.groups if group.weight]
            for name in serving:
                self.packets[name] = self.packets.get(name, 0) + round(load / 10 / len(serving))
            roles = [
                RoleStatus(name=g.name, role="head", lease=True, packets=self.packets.get(g.name, 0))
                for g in self.groups
            ]
            status = RouterStatus(incarnation="", epoch=self.layout.epoch, admitted=True, functions=roles)
            heard = {group.name: self.sharing for group in self.groups}
            view = View(
                self.layout, self.policy, dict.fromkeys(NODES, status), dict.fromkeys(NODES, self.now), heard
            )
            if proposal := self.scaler.step(self.tier, view, self.now):
                self.layout = proposal.layout
                self.kinds.append(proposal.reasons[0].kind)
                assert sorted(block for group in self.groups for block in group.blocks) == [*range(64)]
        return sum(group.weight for group in self.groups)


@pytest.fixture
def world(load):
    return World(load(sites=None, fw={"instances": 1}, nat={"instances": {"max": 4, "packets": 1000}}))


def test_scaling_follows_lasting_load_and_does_not_flap(world):
    steps = [(60, 950), (1, 5000), (10, 900), (4, 1500), (100, 800), (20, 600), (15, 600), (60, 990)]
    assert [world.run(*step) for step in steps] == [1, 1, 1, 2, 2, 2, 1, 1]
    assert world.kinds == ["joining", "serving", "leaving", "left"]


def test_scaling_stops_when_every_node_has_an_instance(world):
    assert world.run(10, 9000) == 3
    assert ({group.head for group in world.groups}, world.scaler.obstacle) == (
        {*NODES},
        "every node already runs one",
    )
    assert sorted(len(group.blocks) for group in world.groups) == [21, 21, 22]


def test_an_instance_serves_only_with_the_state_and_leaves_only_once_its_own_is_safe(world):
    ready = world.sharing
    world.sharing = SharingStatus(active=True)
    assert (world.run(10, 1500), len(world.groups)) == (1, 2)
    world.sharing = SharingStatus(active=True, caught_up=True)
    assert (world.run(1, 1500), world.run(60, 0), len(world.groups)) == (2, 1, 2)
    world.sharing = ready
    assert (world.run(1, 0), len(world.groups)) == (1, 1)
    world.sharing = ready.model_copy(update={"peers": (PeerReport(seat=8, silent=True),)})
    assert (world.run(10, 1500), world.scaler.obstacle) == (1, "it cannot hear all its instances")


def test_a_dead_instance_s_flows_go_to_the_others_until_it_is_replaced(world):
    world.run(4, 1500)
    dead = world.groups[1].head
    layout, reasons = placement.amend(world.policy, world.layout, placement.Amendment({dead: "it died"}))
    first, second = world.tier.groups(layout.functions)
    assert (first.weight, second.weight, second.head in (dead, first.head)) == (1, 0, False)
    assert [reason.kind for reason in reasons if reason.function == "nat@2"] == ["replaced"]


def seat(number, incarnation, **status):
    own = SharingStatus(
        active=True, incarnation=incarnation, address="198.18.3.1:1", **{"ready": True} | status
    )
    return Seat(number, "chain", "fw", [number], own, 0)


def test_a_member_out_of_reach_keeps_its_seat_until_a_newcomer_needs_it_gone():
    roster, _ = next_roster(Roster(key="k"), [seat(0, "a"), seat(8, "b")])
    silent, lost = (
        (PeerReport(seat=8, silent=True),),
        replace(seat(8, "b"), status=None, unheard=100 * PATIENCE),
    )
    assert next_roster(roster, [seat(0, "a", peers=silent), lost])[0] is roster

    waiting = seat(0, "c", ready=False, peers=silent)
    assert next_roster(roster, [waiting, seat(8, "b")])[0].has("b")
    after, reasons = next_roster(roster, [waiting, lost])
    assert ([member.incarnation for member in after.members], reasons[0][1].kind) == (["c"], "unseated")

    back = seat(8, "b", admitted=True)
    assert is_outcast(after, back.status)
    assert next_roster(after, [waiting, back])[0] is after
