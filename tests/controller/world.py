"""A model of chain replication, around the controller's state machines."""

from flowkeel.control.failover import Failover
from flowkeel.control.health import assess
from flowkeel.control.layout import Member
from flowkeel.control.placement import Policy, first_layout

from .network import Network

COPY_TIME = 0.1
HANDOVER_TIME = 0.02


class World(Network):
    """Checks the controller's rules of docs/chain-node.md at every layout.

    A node's `roles` has, by function, the group of the old term in which it goes on during a handover.
    """

    def __init__(self, nodes=5, functions=3, replicas=1, seed=0):
        self.synced = set()  # (function, member, term)
        self.complete = set()  # (function, member), in any term
        self.copying_since = {}
        self.handed_over = set()  # (function, term)
        self.handovers_work = True
        self.audits = {}  # (function, node): what it reports
        super().__init__(Policy(("fw", "mon", "nat", "ids")[:functions], replicas), nodes, seed)

    def _place(self, routers):
        return first_layout(self.policy, routers, 1)

    def _controller(self, paused):
        return Failover(self.policy, self.stored, paused=paused, drained=self.drained)

    @property
    def status(self):
        return assess(self.machine, name="edge", revision=1, first_epoch=1, now=self.now)

    @property
    def roles(self):
        return {f.name: [f.active, *f.replicas] for f in self.status.functions}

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
                    before.name not in self.nodes[name].roles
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

    def _check(self, old, new, kinds):
        self._check_move(old, new, kinds)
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
        if self.nodes[name].promotable or not any(g.head == name and not g.fresh for g in layout.functions):
            super()._install(name, layout)

    def _take_roles(self, name, layout, known):
        node = self.nodes[name]
        earlier = {group.name: group for group in node.layout.functions} | node.roles
        node.roles = {
            group.name: earlier[group.name]
            for group in layout.functions
            if group.former and name in group.nodes and known and earlier[group.name].term < group.term
        }

    def _work(self, name):
        self._copy(name)
        self._hand_over(name)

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
        for group in (group for group in node.layout.functions if group.name in node.roles):
            if name == group.former and self.handovers_work and self.now - node.installed_at >= HANDOVER_TIME:
                talking = self._reaches(name, group.head) and self._reaches(group.head, name)
                if talking and group.name in self.nodes[group.head].roles:
                    self.handed_over.add((group.name, group.term))
            if (group.name, group.term) in self.handed_over:
                del node.roles[group.name]

    def _describe(self, name):
        node = self.nodes[name]
        groups = [node.roles.get(g.name, g) for g in node.layout.functions] if node.admitted else []
        ends = zip(("inside", "outside"), groups[:1] + groups[-1:], strict=False)
        sides = [side for side, group in ends if group.head == name]
        return {"sides": sides, "functions": [self._role(name, group) for group in groups]}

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
