"""A model of routers, agents and a faulty network, around the controller's state machines."""

import heapq
import itertools
import random
from dataclasses import dataclass, field

from flowkeel.control.failover import Failover, Probe, Propose, Resend, Save, Wake
from flowkeel.control.health import assess
from flowkeel.control.layout import Layout, Member, Router, RouterEvent, RouterStatus
from flowkeel.control.placement import Policy, first_layout

COPY_TIME = 0.1
HANDOVER_TIME = 0.02


@dataclass
class Node:
    router: Router
    layout: Layout = field(default_factory=lambda: Layout(epoch=0))
    running: bool = True
    connected: bool = True
    promotable: bool = True
    heard: dict = field(default_factory=dict)
    silent: set = field(default_factory=set)
    accused_at: float = 0.0
    reported_at: float = 0.0
    acting: dict = field(default_factory=dict)
    """By function, the group of the old term in which it goes on until a handover has finished."""
    installed_at: float = 0.0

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
        self.handed_over = set()  # (function, term)
        self.history = []
        self.store_works = True
        self.handovers_work = True
        self.drained = set()
        self.layouts = []
        self.installed = set()  # (node, epoch)
        self.audits = {}  # (function, node): what it reports
        self._queue, self._order, self._arrival = [], itertools.count(), {}
        for number in range(1, nodes + 1):
            self.boot(f"n{number}")
            self.later(self.random.uniform(0, 0.01), self._beat, f"n{number}")
        routers = [node.router for node in self.nodes.values()]
        self.stored = self.first_layout = first_layout(self.policy, routers, 1)
        self.machine = Failover(self.policy, self.stored, drained=self.drained)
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
        self.machine = Failover(self.policy, self.stored, paused=self.machine.paused, drained=self.drained)

    # The operator.

    def switchover(self, function, target=None):
        self._perform([self.machine.switchover(function, target, self.now)])

    def evict(self, name):
        self._issue(self.machine.evict(name, self.now))

    def drain(self, name):
        self.machine.require_room_without(name, self.now)
        self.drained.add(name)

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

    def run_until(self, condition, limit=5):
        end = self.now + limit
        while not condition():
            assert self.now < end, self.status
            self.run(0.0001)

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
                    assert not self.machine.paused
                    self._issue(effect)
                case Save(layout):
                    self.stored = layout
                case Resend(name):
                    self._check_order(name)
                    self._transmit(name, "down", lambda n=name, to=self.machine.layout: self._install(n, to))
                case Probe(names):
                    for name in names:
                        self._transmit(name, "down", lambda n=name: self._report(n))
                case Wake(at):
                    self.later(at - self.now, lambda: self._perform(self.machine.tick(self.now)))

    def _issue(self, proposal):
        self._check(self.machine.layout, proposal.layout)
        self._check_move(self.machine.layout, proposal.layout, {reason.kind for reason in proposal.reasons})
        self.stored = proposal.layout
        self.layouts.append(proposal.layout)
        self.machine.adopt(proposal, self.now)
        self.history += proposal.reasons
        self._perform([Resend(name) for name in self.nodes if not self.machine.held_back(name)])

    def _check_order(self, name):
        layout = self.machine.layout
        for group in layout.functions:
            if group.former and group.term == layout.epoch and name != group.head:
                assert (group.head, layout.epoch) in self.installed

    def _check_move(self, old, new, kinds):
        for before, after in zip(old.functions, new.functions, strict=True):
            assert not self.drained & {member.node for member in after.learners} - set(before.nodes)
            if kinds <= {"moving", "handed_over", "moved"}:
                assert len(after.replicas) >= min(len(before.replicas), self.policy.replicas)
            if after.former:
                assert (new.move.function, new.move.source, new.move.target) == (
                    after.name,
                    after.former,
                    after.head,
                )
                assert Member(node=after.former, since=after.term) in after.replicas
                assert not after.fresh
            if after.former and not before.former:
                assert (after.former, after.term, before.learners) == (before.head, new.epoch, ())
                assert all(
                    before.name not in self.nodes[name].acting
                    for name in before.nodes
                    if self.nodes[name].admitted
                )
                self.complete.add((after.name, Member(node=after.former, since=after.term)))
            elif before.former and not after.former and after.term == before.term:
                assert (before.name, before.term) in self.handed_over
            elif before.former and not after.former:
                pair = [n for n in (before.former, before.head) if new.router(n) == old.router(n)]
                assert after.term == new.epoch
                assert after.head in pair or not pair
                assert before.head not in [member.node for member in after.replicas]

    def _check(self, old, new):
        assert new.epoch == old.epoch + 1
        assert len(set(new.names)) == len(new.names)
        for before, after in zip(old.functions, new.functions, strict=True):
            moving = new.move is not None and new.move.function == after.name
            assert len(set(after.nodes)) == len(after.nodes) <= self.policy.replicas + 1 + moving
            assert set(after.nodes) <= set(new.names)
            holders = {member for member in before.members if (before.name, member) in self.complete}
            handing = {Member(node=before.head, since=new.epoch)} if after.former else set()
            assert set(after.replicas) <= holders | handing
            for member in after.members:
                assert member.since == new.epoch or new.router(member.node) == old.router(member.node)
                assert member.since == new.epoch or member in before.members
            if after.term == before.term:
                assert (new.router(after.head), after.fresh) == (old.router(before.head), before.fresh)
            elif not after.fresh:
                assert after.term == new.epoch
                successor = {before.head} if before.former else set()
                assert after.head in {member.node for member in holders} | successor
                assert new.router(after.head) == old.router(after.head)

    # The routers.

    def _has_synced(self, group, member):
        return (group.name, member, group.term) in self.synced

    def _install(self, name, layout):
        node = self.nodes[name]
        if not node.promotable and any(g.head == name and not g.fresh for g in layout.functions):
            return
        if node.running and layout.epoch > node.layout.epoch:
            known = node.layout.nodes if node.admitted else ()
            peers = [router for router in layout.nodes if router.name != name]
            node.heard = {r.name: node.heard[r.name] if r in known else self.now + 1 for r in peers}
            earlier = {group.name: group for group in node.layout.functions} | node.acting
            node.acting = {
                group.name: earlier[group.name]
                for group in layout.functions
                if group.former and name in group.nodes and known and earlier[group.name].term < group.term
            }
            node.layout, node.installed_at = layout, self.now
            self.installed.add((name, layout.epoch))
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
            self._hand_over(name)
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

    def _hand_over(self, name):
        node = self.nodes[name]
        for group in (group for group in node.layout.functions if group.name in node.acting):
            if name == group.former and self.handovers_work and self.now - node.installed_at >= HANDOVER_TIME:
                talking = self._reaches(name, group.head) and self._reaches(group.head, name)
                if talking and group.name in self.nodes[group.head].acting:
                    self.handed_over.add((group.name, group.term))
            if (group.name, group.term) in self.handed_over:
                del node.acting[group.name]

    def _report(self, name):
        node = self.nodes[name]
        if not node.running:
            return
        node.reported_at = self.now
        groups = [node.acting.get(g.name, g) for g in node.layout.functions] if node.admitted else []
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
        role = {"name": group.name, "term": group.term, "audit": self.audits.get((group.name, name))}
        if group.head == name:
            return role | {"role": "head", "lease": True, "members": members}
        return role | next((m | {"role": "replica"} for m in members if m["node"] == name), {"role": "none"})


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
