"""The failover state machine against a model of routers, agents and a faulty network."""

import heapq
import itertools
import random
from dataclasses import dataclass, field

import pytest

from flowkeel.control.failover import GRACE, URGENT_BACKOFF, Failover, Probe, Propose, Resend, Save, Wake
from flowkeel.control.health import assess
from flowkeel.control.layout import Layout, Router, RouterEvent, RouterStatus
from flowkeel.control.placement import Policy, first_layout

COPY_TIME = 0.1


@dataclass
class Node:
    router: Router
    layout: Layout = field(default_factory=lambda: Layout(epoch=0))
    running: bool = True
    connected: bool = True
    heard: dict = field(default_factory=dict)
    silent: set = field(default_factory=set)
    accused_at: float = 0.0
    reported_at: float = 0.0

    @property
    def admitted(self):
        return self.router in self.layout.nodes


class World:
    """Checks the controller's rules of docs/chain-node.md at every layout."""

    def __init__(self, nodes=5, functions=3, replicas=1, seed=0):
        self.random = random.Random(seed)
        self.now = 0.0
        self.policy = Policy(("fw", "mon", "nat", "ids")[:functions], replicas)
        self.nodes = {}
        self.cuts = set()  # (sender, receiver)
        self.log_cuts = {}
        self.synced = set()  # (function, member, term)
        self.complete = set()  # (function, member), in any term
        self.copying_since = {}
        self.history = []
        self.store_works = True
        self._queue, self._order, self._arrival = [], itertools.count(), {}
        for number in range(1, nodes + 1):
            self.boot(f"n{number}")
            self.later(self.random.uniform(0, 0.01), self._beat, f"n{number}")
        routers = [node.router for node in self.nodes.values()]
        self.stored = self.first_layout = first_layout(self.policy, routers, 1)
        self.machine = Failover(self.policy, self.stored)
        self.run(1)
        assert self.status.ready

    # Faults.

    def boot(self, name):
        incarnation = f"{self.random.getrandbits(64):016x}"
        self.nodes[name] = Node(Router(name=name, incarnation=incarnation, ether=name, ip=name))

    def stop(self, *names):
        for name in names:
            self.nodes[name].running = False

    def thaw(self, name):
        node = self.nodes[name]
        node.running, node.heard = True, dict.fromkeys(node.heard, self.now)

    def exit(self, name):
        self.stop(name)
        self._uplink(name, lambda: self.machine.gone(name, self.now))

    def cut(self, first, second):
        self.cuts |= {(first, second), (second, first)}

    def restart_controller(self):
        self.machine = Failover(self.policy, self.stored, paused=self.machine.paused)

    # Looking.

    @property
    def status(self):
        return assess(self.machine, name="edge", revision=1, first_epoch=1, now=self.now)

    @property
    def roles(self):
        return {f.name: [f.active, *f.replicas] for f in self.status.functions}

    def events(self, kind):
        return [reason.function or reason.node for reason in self.history if reason.kind == kind]

    # Time and messages.

    def later(self, delay, action, *arguments):
        heapq.heappush(self._queue, (self.now + delay, next(self._order), action, arguments))

    def run(self, seconds):
        end = self.now + seconds
        while self._queue[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(self._queue)
            action(*arguments)
        self.now = end

    def _transmit(self, name, direction, action):
        """Each agent's connection delays, and keeps order."""
        if self.nodes[name].connected:
            at = max(self._arrival.get((name, direction), 0), self.now + self.random.uniform(0.0002, 0.003))
            self._arrival[name, direction] = at + 1e-9
            self.later(at - self.now, action)

    def _uplink(self, name, give):
        self._transmit(name, "up", lambda: self._perform(give()))

    def _perform(self, effects):
        for effect in effects:
            match effect:
                case Propose() if self.store_works:
                    self._check(self.machine.layout, effect.layout)
                    self.stored = effect.layout
                    self.machine.adopt(effect, self.now)
                    self.history += effect.reasons
                    self._perform([Resend(name) for name in self.nodes])
                case Save(layout):
                    self.stored = layout
                case Resend(name):
                    self._transmit(name, "down", lambda n=name, to=self.machine.layout: self._install(n, to))
                case Probe(names):
                    for name in names:
                        self._transmit(name, "down", lambda n=name: self._report(n))
                case Wake(at):
                    self.later(at - self.now, lambda: self._perform(self.machine.tick(self.now)))

    def _check(self, old, new):
        assert not self.machine.paused
        assert new.epoch == old.epoch + 1
        assert len(set(new.names)) == len(new.names)
        for before, after in zip(old.functions, new.functions, strict=True):
            assert len(set(after.nodes)) == len(after.nodes) <= self.policy.replicas + 1
            assert set(after.nodes) <= set(new.names)
            holders = {member for member in before.members if (before.name, member) in self.complete}
            assert set(after.replicas) <= holders
            for member in after.members:
                assert member.since == new.epoch or new.router(member.node) == old.router(member.node)
                assert member.since == new.epoch or member in before.members
            if after.term == before.term:
                assert (new.router(after.head), after.fresh) == (old.router(before.head), before.fresh)
            elif not after.fresh:
                assert after.term == new.epoch
                assert after.head in {member.node for member in holders}
                assert new.router(after.head) == old.router(after.head)

    # The routers.

    def _has_synced(self, group, member):
        return (group.name, member, group.term) in self.synced

    def _install(self, name, layout):
        node = self.nodes[name]
        if node.running and layout.epoch > node.layout.epoch:
            known = node.layout.nodes if node.admitted else ()
            peers = [router for router in layout.nodes if router.name != name]
            node.heard = {r.name: node.heard[r.name] if r in known else self.now + 1 for r in peers}
            node.layout = layout
            node.silent &= {router.name for router in peers if router in known and node.admitted}
            self._report(name)

    def _reaches(self, sender, receiver):
        a, b = self.nodes[sender], self.nodes[receiver]
        listed = a.admitted and b.admitted and a.router in b.layout.nodes and b.router in a.layout.nodes
        return a.running and b.running and listed and (sender, receiver) not in self.cuts

    def _beat(self, name):
        self.later(self.policy.detect / 5, self._beat, name)
        node = self.nodes[name]
        if not node.running:
            return
        if node.admitted:
            for peer in node.heard:
                if self._reaches(name, peer):
                    self.nodes[peer].heard[name] = self.now
            self._copy(name)
            silent = {peer for peer, at in node.heard.items() if self.now - at > self.policy.detect}
            if silent - node.silent or (silent and self.now - node.accused_at >= self.policy.detect):
                node.accused_at = self.now
                event = RouterEvent(event="suspect", epoch=node.layout.epoch, silent=tuple(sorted(silent)))
                self._uplink(name, lambda: self.machine.event(name, event, self.now))
            node.silent = silent
        if self.now - node.reported_at >= 0.2:
            self._report(name)

    def _copy(self, name):
        for group in self.nodes[name].layout.functions:
            for member in group.learners if group.head == name else ():
                key = (group.name, member, group.term)
                flowing = self._reaches(name, member.node) and (name, member.node) not in self.log_cuts
                if flowing and self.now - self.copying_since.setdefault(key, self.now) >= COPY_TIME:
                    self.synced.add(key)
                    self.complete.add(key[:2])

    def _report(self, name):
        node = self.nodes[name]
        if not node.running:
            return
        node.reported_at = self.now
        groups = node.layout.functions if node.admitted else ()
        ends = zip(("inside", "outside"), groups[:1] + groups[-1:], strict=False)
        silent = {
            peer: self.now - at > self.policy.detect for peer, at in node.heard.items() if node.admitted
        }
        status = RouterStatus(
            incarnation=node.router.incarnation,
            epoch=node.layout.epoch,
            admitted=node.admitted,
            sides=[side for side, group in ends if group.head == name],
            peers=[{"name": peer, "silent": is_silent} for peer, is_silent in silent.items()],
            functions=[self._role(name, group) for group in groups],
        )
        self._uplink(name, lambda: self.machine.report(node.router, status, self.now))

    def _role(self, name, group):
        members = [
            {
                "node": member.node,
                "since": member.since,
                "synced": member in group.replicas or self._has_synced(group, member),
                "lag_ms": 1000 * (self.now - self.log_cuts.get((name, member.node), self.now)),
            }
            for member in group.members
        ]
        role = {"name": group.name, "term": group.term}
        if group.head == name:
            return role | {"role": "head", "lease": True, "members": members}
        return role | next((m | {"role": "replica"} for m in members if m["node"] == name), {"role": "none"})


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


def inflict(world, *, fatal):
    """One random fault. Unless it is fatal, it leaves every router's memory intact and ends within 0.5 s."""
    name, other = world.random.sample(sorted(world.nodes), 2)
    node, length = world.nodes[name], world.random.uniform(0.02, 4 if fatal else 0.5)
    match world.random.randrange(7 if fatal else 5):
        case 0:
            world.stop(name)
            world.later(length, lambda: world.nodes[name] is node and world.thaw(name))
        case 1:
            world.cut(name, other)
            world.later(length, world.cuts.clear)
        case 2:
            world.cuts |= {(peer, name) for peer in world.nodes if world.random.random() < 0.7}
            world.later(length, world.cuts.clear)
        case 3:
            node.connected = False
            world.later(length, setattr, node, "connected", True)
        case 4:
            world.restart_controller()
        case 5:
            world.boot(name)
        case 6:
            world.stop(name)
            world.later(length, world.boot, name)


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
