"""A model of routers, agents and a faulty network, around a failover decision of either mode."""

import heapq
import itertools
import random
from dataclasses import dataclass, field

from flowkeel.control.effects import Probe, Propose, Resend, Save, Wake
from flowkeel.control.layout import BaseLayout, Layout, Router, RouterEvent, RouterStatus


@dataclass
class Node:
    router: Router
    layout: BaseLayout = field(default_factory=lambda: Layout(epoch=0))
    running: bool = True
    connected: bool = True
    promotable: bool = True
    heard: dict = field(default_factory=dict)
    silent: set = field(default_factory=set)
    accused_at: float = 0.0
    reported_at: float = 0.0
    roles: dict = field(default_factory=dict)
    """What the mode's data plane keeps in this router's memory."""
    installed_at: float = 0.0

    @property
    def admitted(self):
        return self.router in self.layout.nodes


class Network:
    """A subclass gives the routers their data plane, and checks each layout."""

    def __init__(self, policy, nodes, seed):
        self.random = random.Random(seed)
        self.now = 0.0
        self.policy = policy
        self.nodes = {}
        self.cuts = set()  # (sender, receiver)
        self.log_cuts = {}
        self.history = []
        self.store_works = True
        self.drained = set()
        self.layouts = []
        self.installed = set()  # (node, epoch)
        self._queue, self._order, self._arrival = [], itertools.count(), {}
        for number in range(1, nodes + 1):
            self.boot(f"n{number}")
            self.later(self.random.uniform(0, 0.01), self._beat, f"n{number}")
        self.stored = self.first_layout = self._place([node.router for node in self.nodes.values()])
        self.machine = self._controller(paused=False)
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
        self.machine = self._controller(self.machine.paused)

    # The operator.

    def switchover(self, function, target=None):
        self._perform([self.machine.switchover(function, target, self.now)])

    def evict(self, name):
        self._issue(self.machine.evict(name, self.now))

    def drain(self, name):
        self.machine.require_room_without(name, self.now)
        self.drained.add(name)

    # Looking.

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
                case Save(layout, reasons):
                    self.stored = layout
                    self.history += reasons
                case Resend(name):
                    self._check_order(name)
                    self._transmit(name, "down", lambda n=name, to=self.machine.layout: self._install(n, to))
                case Probe(names):
                    for name in names:
                        self._transmit(name, "down", lambda n=name: self._report(n))
                case Wake(at):
                    self.later(at - self.now, lambda: self._perform(self.machine.tick(self.now)))

    def _issue(self, proposal):
        self._check(self.machine.layout, proposal.layout, {reason.kind for reason in proposal.reasons})
        self.stored = proposal.layout
        self.layouts.append(proposal.layout)
        self.machine.adopt(proposal, self.now)
        self.history += proposal.reasons
        self._perform([Resend(name) for name in self.nodes if not self.machine.held_back(name)])

    def _check_order(self, name):
        """Whether the layout may go to this node yet."""

    # The routers.

    def _install(self, name, layout):
        node = self.nodes[name]
        if node.running and layout.epoch > node.layout.epoch:
            known = node.layout.nodes if node.admitted else ()
            peers = [router for router in layout.nodes if router.name != name]
            node.heard = {r.name: node.heard[r.name] if r in known else self.now + 1 for r in peers}
            self._take_roles(name, layout, bool(known))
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
            self._work(name)
            silent = {peer for peer, at in node.heard.items() if self.now - at > self.policy.detect}
            if silent - node.silent or (silent and self.now - node.accused_at >= self.policy.detect):
                node.accused_at = self.now
                event = RouterEvent(event="suspect", epoch=node.layout.epoch, silent=tuple(sorted(silent)))
                self._uplink(name, lambda: self.machine.event(name, event, self.now))
            node.silent = silent
        if self.now - node.reported_at >= 0.2:
            self._report(name)

    def _report(self, name):
        node = self.nodes[name]
        if not node.running:
            return
        node.reported_at = self.now
        silent = {
            peer: self.now - at > self.policy.detect for peer, at in node.heard.items() if node.admitted
        }
        status = RouterStatus(
            incarnation=node.router.incarnation,
            epoch=node.layout.epoch,
            admitted=node.admitted,
            peers=[{"name": peer, "silent": is_silent} for peer, is_silent in silent.items()],
            **self._describe(name),
        )
        self._uplink(name, lambda: self.machine.report(node.router, status, self.now))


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
