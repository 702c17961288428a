"""Who takes which role: at first deployment, and when nodes leave and join."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType

from flowkeel.chain.instances import INLET, OUTLET, instance_name
from flowkeel.chain.model import Chain
from flowkeel.control.instances.tiers import Aims, Tier, tiers_of
from flowkeel.control.layout import BaseLayout, Group, Layout, Member, Move, Reason, Router
from flowkeel.errors import ConflictError

NO_DOMAINS: Mapping[str, str] = MappingProxyType({})


@dataclass(frozen=True)
class Policy:
    """What placement and failover need to know of a chain."""

    functions: tuple[str, ...]
    replicas: int
    min_replicas: int = 0
    detect: float = 0.05
    snapshot_ms: int = 100
    domains: Mapping[str, str] = field(default_factory=dict)
    """The failure domain of each node that has one. Any other fails alone."""
    tiers: tuple[Tier, ...] = ()
    """The functions that have other instances, here or at another site."""

    def apart(self, node: str, others: Iterable[str]) -> bool:
        """Whether it is none of the others, and in the domain of none."""
        domain = self.domains.get(node)
        return not any(other == node or (domain and self.domains.get(other) == domain) for other in others)

    def spread(self, nodes: Iterable[str], beside: Sequence[str] = ()) -> list[str]:
        """The first node of each domain, but for the domains of `beside`."""
        chosen = list(beside)
        for node in nodes:
            if self.apart(node, chosen):
                chosen.append(node)
        return chosen[len(beside) :]

    def crowded(self, nodes: Sequence[str]) -> list[str]:
        """Those that share a domain with an earlier one."""
        return [n for i, n in enumerate(nodes) if not self.apart(n, nodes[:i])] if self.domains else []


def policy_of(chain: Chain, domains: Mapping[str, str] = NO_DOMAINS) -> Policy:
    protection = chain.protection
    return Policy(
        functions=tuple(stage.name for stage in chain.stages),
        tiers=tiers_of(chain),
        replicas=protection.replicas,
        min_replicas=protection.replicas if protection.degraded == "stall" else 0,
        detect=protection.detect_ms / 1000,
        snapshot_ms=protection.snapshot_ms,
        domains=domains,
    )


def usable_nodes(policy: Policy, routers: Sequence[Router], drained: Collection[str]) -> list[str]:
    """Raises ConflictError if they are too few for a first layout."""
    usable = [router.name for router in routers if router.name not in drained]
    if len(usable) <= policy.replicas:
        needed = policy.replicas + 1
        raise ConflictError(f"the chain needs {needed} node(s) that are not drained, and has {len(usable)}")
    if (domains := len(policy.spread(usable))) <= policy.replicas:
        raise ConflictError(
            f"the chain needs nodes in {policy.replicas + 1} failure domains, and has {domains}"
        )
    return usable


def first_layout(
    policy: Policy,
    routers: Sequence[Router],
    epoch: int,
    drained: Collection[str] = (),
    others: Sequence[BaseLayout] = (),
) -> Layout:
    """Function i on node i and its replicas on the next nodes of the ring, where its packets go anyway.

    The ring starts with the nodes that the `others` use least, and takes each domain in turn.
    """
    waiting = usable_nodes(policy, routers, drained)
    waiting.sort(key=lambda node: (sum(o.heads(node) for o in others), sum(o.roles(node) for o in others)))
    nodes: list[str] = []
    while len(nodes) < len(waiting):
        nodes += policy.spread(node for node in waiting if node not in nodes)
    later = {name for tier in policy.tiers for name in tier.stages[tier.instances.min :]}
    functions = [name for name in policy.functions if name not in later]
    ring = nodes[: max(len(functions), policy.replicas + 1)]
    groups = []
    for index, function in enumerate(functions):
        start = index % len(ring)
        head, *members = policy.spread([*ring[start:], *ring[:start]])[: policy.replicas + 1]
        learners = tuple(Member(node=node, since=epoch) for node in members)
        groups.append(Group(name=function, head=head, term=epoch, fresh=True, learners=learners))
    return _with_tiers(policy, routers, epoch, groups)


def planned_layout(
    policy: Policy, routers: Sequence[Router], epoch: int, drained: Collection[str], aims: Aims
) -> Layout:
    """The ends of the chain keep no state, so the plan has no replicas for them. Theirs go on busy nodes."""
    busy = {node for own in aims.values() for head, aim in own.items() for node in (head, *aim.replicas)}
    usable = sorted(usable_nodes(policy, routers, drained), key=lambda node: node not in busy)
    groups = []
    for function, own in aims.items():
        for number, (head, aim) in enumerate(own.items()):
            members = policy.spread([*aim.replicas, *usable], [head])[: policy.replicas]
            learners = tuple(Member(node=node, since=epoch) for node in members)
            name, weight = instance_name(function, number), aim.weight if len(own) > 1 else None
            groups.append(
                Group(name=name, head=head, term=epoch, fresh=True, learners=learners, weight=weight)
            )
    return _with_tiers(policy, routers, epoch, groups)


def _with_tiers(policy: Policy, routers: Sequence[Router], epoch: int, groups: list[Group]) -> Layout:
    for tier in policy.tiers:
        for index, group in enumerate(groups):
            own = (
                {"instance_of": tier.function, "weight": group.weight or 1}
                if group.name in tier.stages
                else {}
            )
            groups[index] = group.model_copy(update=own | {"stream": policy.functions.index(group.name)})
        groups = [*tier.dealt(groups)]
    return Layout(
        epoch=epoch, min_replicas=policy.min_replicas, nodes=tuple(routers), functions=tuple(groups)
    )


def is_replaceable(group: Group, groups: Iterable[Group], failing: Collection[str]) -> bool:
    """Whether it keeps no state, or another instance that serves has what it had."""
    siblings = (
        other for other in groups if other.instance_of == group.instance_of and other.name != group.name
    )
    backed = group.instance_of is not None and any(
        other.weight and other.head not in failing for other in siblings
    )
    return backed or group.name in (INLET, OUTLET)


def with_streams(layout: Layout) -> Layout:
    """The next layout, which gives the number that each function already has in frames."""
    groups = tuple(
        group.model_copy(update={"stream": index}) if group.stream is None else group
        for index, group in enumerate(layout.functions)
    )
    return layout.model_copy(update={"epoch": layout.epoch + 1, "functions": groups})


def splice(policy: Policy, layout: Layout, drained: Collection[str]) -> Layout:
    """The next layout, with the policy's functions. New ones start empty, on the least loaded nodes."""
    layout = with_streams(layout)
    groups, epoch = {group.name: group for group in layout.functions}, layout.epoch

    def load(node: str) -> tuple[int, int]:
        return sum(node == g.head for g in groups.values()), sum(node in g.nodes for g in groups.values())

    for name in (function for function in policy.functions if function not in groups):
        nodes = sorted(usable_nodes(policy, layout.nodes, drained), key=load)
        head, *members = policy.spread(nodes)[: policy.replicas + 1]
        groups[name] = Group(
            name=name,
            head=head,
            term=epoch,
            fresh=True,
            learners=tuple(Member(node=node, since=epoch) for node in members),
            stream=next(n for n in itertools.count() if all(g.stream != n for g in groups.values())),
            added=epoch,
        )
    return layout.model_copy(update={"functions": tuple(groups[name] for name in policy.functions)})


@dataclass
class Amendment:
    """The differences wanted between one layout and the next."""

    evict: Mapping[str, str] = field(default_factory=dict)
    """Nodes that leave, with the reason for each."""
    admit: Sequence[Router] = ()
    drop: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """(function, node): members that leave one group only, with the reason for each."""
    doubtful: Collection[str] = ()
    """Nodes that stay, but get a new role only if no other can take it."""
    shunned: Collection[tuple[str, str]] = ()
    """(function, node): groups that a node may not join for now."""
    drained: Collection[str] = ()
    """Nodes that join no group, and run a function only if no other can."""


def comings_and_goings(evict: Mapping[str, str], admit: Sequence[Router]) -> list[Reason]:
    reasons = [Reason(kind="evicted", node=node, message=why) for node, why in evict.items()]
    return reasons + [Reason(kind="admitted", node=r.name, message=f"{r.name} joined") for r in admit]


def amend(policy: Policy, layout: Layout, amendment: Amendment) -> tuple[Layout, list[Reason]]:
    """The next layout and its reasons. No reasons means that there is nothing to change, or no way to."""
    routers = [router for router in layout.nodes if router.name not in amendment.evict]
    routers += amendment.admit
    if not routers:
        return layout, []
    draft = _Draft(policy, layout, amendment, [router.name for router in routers])
    for index, group in enumerate(layout.functions):
        draft.groups[index] = draft.without_leavers(group)
    for index, group in enumerate(draft.groups):
        draft.groups[index] = draft.with_learners(group)
    move = draft.surviving(layout.move)
    changes = {"epoch": draft.epoch, "nodes": tuple(routers), "functions": tuple(draft.groups), "move": move}
    return layout.model_copy(update=changes), draft.reasons


class _Draft:
    def __init__(self, policy: Policy, layout: Layout, amendment: Amendment, nodes: list[str]) -> None:
        self.policy = policy
        self.amendment = amendment
        self.nodes = nodes
        self.epoch = layout.epoch + 1
        self.groups = list(layout.functions)
        # A spare stays first choice for the whole step, so that one failure uses up one spare.
        self.spares = {node for node in nodes if node in amendment.evict or not layout.roles(node)}
        self.reasons = comings_and_goings(amendment.evict, amendment.admit)

    def without_leavers(self, group: Group) -> Group:
        staying = []
        for member in group.members:
            if why := self.amendment.drop.get((group.name, member.node)):
                self._note("dropped", group, member.node, why)
            elif member.node not in self.amendment.evict:
                staying.append(member)
        replicas = [member for member in staying if member in group.replicas]
        learners = tuple(member for member in staying if member not in replicas)
        changes: dict[str, object] = {}
        if group.head in self.amendment.evict and replicas:
            heir = min(replicas, key=lambda m: (m.node != group.former, *self._reluctance(m.node)))
            replicas.remove(heir)
            changes = {"head": heir.node, "term": self.epoch, "fresh": False}
            self._note("promoted", group, heir.node, f"{group.name} moved from {group.head} to {heir.node}")
        elif group.head in self.amendment.evict:
            learners = ()
            changes = self._afresh(group)
        elif group.former and all(member.node != group.former for member in replicas):
            changes = {"term": self.epoch}  # The successor waits for the old head no longer.
        if changes:
            changes["former"] = None
        return group.model_copy(update=changes | {"replicas": tuple(replicas), "learners": learners})

    def _afresh(self, group: Group) -> dict[str, object]:
        taken = [
            other.head
            for other in self.groups
            if group.instance_of and other.instance_of == group.instance_of
        ]
        head = min(
            self.nodes, key=lambda node: (self._reluctance(node), node in taken, self._preference(node))
        )
        changes: dict[str, object] = {"head": head, "term": self.epoch, "fresh": True}
        if not is_replaceable(group, self.groups, self.amendment.evict):
            why = f"{group.name} lost its state with {group.head}, and starts empty on {head}"
            self._note("state_lost", group, head, why)
            return changes
        self._note(
            "replaced", group, head, f"{group.name} ended with {group.head}, and starts again on {head}"
        )
        return changes | {"added": self.epoch} | ({"weight": 0} if group.instance_of else {})

    def with_learners(self, group: Group) -> Group:
        barred = {*group.nodes, *self.amendment.doubtful, *self.amendment.drained}
        barred |= {
            node for name, node in (*self.amendment.shunned, *self.amendment.drop) if name == group.name
        }
        candidates = sorted((node for node in self.nodes if node not in barred), key=self._preference)
        chosen = self.policy.spread(candidates, group.nodes)[
            : max(0, self.policy.replicas - len(group.members))
        ]
        for node in chosen:
            self._note("learner", group, node, f"{node} is copying {group.name} from {group.head}")
        learners = group.learners + tuple(Member(node=node, since=self.epoch) for node in chosen)
        return group.model_copy(update={"learners": learners})

    def surviving(self, move: Move | None) -> Move | None:
        """A move ends when either of its two nodes leaves the group."""
        if move is None:
            return None
        for node in (move.source, move.target):
            why = self.amendment.evict.get(node) or self.amendment.drop.get((move.function, node))
            if why:
                self.reasons.append(move.abandoned(why))
                return None
        return move

    def _reluctance(self, node: str) -> tuple[bool, bool]:
        return node in self.amendment.doubtful, node in self.amendment.drained

    def _preference(self, node: str) -> tuple[bool, bool, int]:
        load = 0 if node in self.spares else 1 + sum(node in group.nodes for group in self.groups)
        return *self._reluctance(node), load

    def _note(self, kind: str, group: Group, node: str, message: str) -> None:
        self.reasons.append(Reason(kind=kind, function=group.name, node=node, message=message))
