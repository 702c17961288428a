"""Planned moves: what the routers report and the time in; the next layout with its reasons out.

A move takes one role of one function from a source to a target. The target is copied to, unless it is a
replica already; is handed the function, if the source runs it; and then the source leaves, if the group has a
member too many. The layout records the move and shows how far it has got, so a restarted controller carries
on. Evictions in the middle of a move are placement's business.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from flowkeel.control.layout import MAX_LAG_MS, Group, Layout, Member, Move, Reason, RoleStatus, RouterStatus
from flowkeel.control.placement import Policy
from flowkeel.errors import ConflictError

STALL = 10.0
"""How long a move may make no progress."""
HANDOVER_STALL = 4.0
"""The same while the function is being handed over, when packets may be waiting."""
LONGEST_COPY = 600.0
"""After this long, a target that advances but never catches up no longer counts as progress."""

Step = tuple[Layout, tuple[Reason, ...]]


@dataclass(frozen=True)
class View:
    """What is known of a chain at one moment."""

    layout: Layout
    policy: Policy
    statuses: Mapping[str, RouterStatus]
    """Recent ones, at the layout's epoch."""
    drained: Collection[str] = ()
    shunned: Collection[tuple[str, str]] = ()

    def role(self, node: str, group: Group) -> RoleStatus | None:
        """None unless the node reports the part that the layout gives it."""
        role = self.statuses[node].role(group.name) if node in self.statuses else None
        expected = "head" if node == group.head else "replica"
        return role if role and (role.role, role.term) == (expected, group.term) else None

    def unsettled(self, group: Group) -> str | None:
        """Why the group is not at rest, with every member in sync in the current term."""
        for node in self.layout.names:
            if self.layout.roles(node) and node not in self.statuses:
                return f"{node} has no recent report for epoch {self.layout.epoch}"
        roles = {node: self.role(node, group) for node in group.nodes}
        head = roles[group.head]
        if head is None:
            return f"{group.head} does not run {group.name} yet"
        seen = {(member.node, member.since): member for member in head.members}
        for member in group.members:
            own, status = roles[member.node], seen.get((member.node, member.since))
            if member in group.learners or not (own and own.synced and status and status.synced):
                return f"{member.node} is still copying {group.name}"
            if status.error or status.lag_ms > MAX_LAG_MS:
                return f"{member.node} is behind on {group.name}"
        return None

    def newcomers(self, group: Group, source: str) -> list[str]:
        """The nodes that could take the place of `source` in the group, the least loaded first."""
        layout, barred = self.layout, {*group.nodes, *self.drained}
        able = [n for n in self.statuses if n not in barred and (group.name, n) not in self.shunned]
        able = [node for node in able if self.fits(node, group, source)]
        return sorted(able, key=lambda node: (layout.heads(node), layout.roles(node)))

    def fits(self, target: str, group: Group, source: str) -> bool:
        """Whether it shares a failure domain with no node that would stay in the group."""
        leaves = len(group.members) >= self.policy.replicas
        return self.policy.apart(target, (node for node in group.nodes if node != source or not leaves))


def switchover(view: View, function: str, target: str | None) -> Step:
    """The first step of handing a function to `target`, or to the replica that runs the fewest."""
    layout, group = view.layout, view.layout.group(function)
    _require_rest(view, group)
    if target is None:
        replicas = sorted((n for n in group.holders[1:] if n not in view.drained), key=layout.heads)
        if not (candidates := replicas or view.newcomers(group, group.head)):
            raise ConflictError(f"no other node can take {function}")
        target = candidates[0]
    if target in view.drained:
        raise ConflictError(f"{target} is drained")
    if target not in view.statuses:
        raise ConflictError(f"{target} is not admitted to the chain, or has no recent report")
    if target not in group.nodes and not view.fits(target, group, group.head):
        raise ConflictError(f"{target} shares its failure domain with another copy of {function}")
    return _begin(view, Move(function=function, source=group.head, target=target))


def drain(view: View, node: str) -> Step:
    """The first step of taking one role from a node: a function that it runs, while there is any."""
    group = min((g for g in view.layout.functions if node in g.nodes), key=lambda g: g.head != node)
    return relieve(view, group, node)


def relieve(view: View, group: Group, node: str) -> Step:
    """The first step of giving a node's part in a group to another."""
    _require_rest(view, group)
    if not (candidates := view.newcomers(group, node)):
        raise ConflictError(f"no other node can take {group.name} from {node}")
    return _begin(view, Move(function=group.name, source=node, target=candidates[0]))


def replace(view: View, move: Move) -> Step:
    """The first step of giving a replica's part to a node that is not in the group."""
    group = view.layout.group(move.function)
    _require_rest(view, group)
    if move.target not in view.statuses or (group.name, move.target) in view.shunned:
        raise ConflictError(f"{move.target} cannot take {group.name} now")
    return _begin(view, move)


class Mover:
    """Takes one move to its end. All that it remembers is when it last saw progress."""

    def __init__(self) -> None:
        self._stage: tuple[int, str | None] | None = None
        self._began_at = self._progress_at = 0.0
        self._position = 0

    def step(self, view: View, now: float) -> Step | None:
        move = view.layout.move
        assert move
        group = view.layout.group(move.function)
        stalled_for = now - self._last_progress(view, move, group, now)
        if group.former:
            if view.role(group.head, group) and view.role(group.former, group):
                why = _reason("handed_over", move, f"{group.head} took {group.name} over from {group.former}")
                return _step(view, group.model_copy(update={"former": None}), move, why)
            # Going back costs the successor its copy, so the old head must be known to be there.
            if stalled_for >= HANDOVER_STALL and group.former in view.statuses:
                return _take_back(view, move, group)
            return None
        if obstacle := view.unsettled(group):
            if stalled_for < STALL:
                return None
            if group.head != move.target:
                why = move.abandoned(f"no progress in {STALL:.0f} s: {obstacle}")
                return _step(view, _without_surplus(view, group, move.target), None, why)
        elif group.head == move.source:
            return _hand_over(view, move, group)
        rest = _without_surplus(view, group, move.source)
        role = "runs" if group.head == move.target else "replicates"
        left = "" if rest == group else f", and {move.source} has left its group"
        return _step(view, rest, None, _reason("moved", move, f"{move.target} {role} {group.name}{left}"))

    def _last_progress(self, view: View, move: Move, group: Group, now: float) -> float:
        if self._stage != (stage := (group.term, group.former)):
            self._stage, self._began_at, self._progress_at = stage, now, now
        copying = any(member.node == move.target for member in group.learners)
        role = view.role(move.target, group)
        if copying and role and role.position != self._position and now - self._began_at < LONGEST_COPY:
            self._position, self._progress_at = role.position, now
        return self._progress_at


def _require_rest(view: View, group: Group) -> None:
    if move := view.layout.move:
        raise ConflictError(f"{move.function} is moving from {move.source} to {move.target}")
    if obstacle := view.unsettled(group):
        raise ConflictError(f"{group.name} cannot move now: {obstacle}")


def _begin(view: View, move: Move) -> Step:
    group = view.layout.group(move.function)
    if move.target in group.nodes:
        return _hand_over(view, move, group)
    learner = Member(node=move.target, since=view.layout.epoch + 1)
    why = _reason("moving", move, f"{move.target} is copying {group.name}, to relieve {move.source}")
    return _step(view, group.model_copy(update={"learners": (*group.learners, learner)}), move, why)


def _hand_over(view: View, move: Move, group: Group) -> Step:
    term = view.layout.epoch + 1
    replicas = (*group.without(move.target).replicas, Member(node=move.source, since=term))
    changes = {"head": move.target, "term": term, "fresh": False, "former": move.source, "replicas": replicas}
    why = _reason("moving", move, f"{move.source} is handing {group.name} to {move.target}")
    return _step(view, group.model_copy(update=changes), move, why)


def _take_back(view: View, move: Move, group: Group) -> Step:
    term, rest = view.layout.epoch + 1, group.without(move.source)
    learners = (*rest.learners, Member(node=move.target, since=term))
    rest = rest.model_copy(update={"head": move.source, "term": term, "former": None, "learners": learners})
    why = move.abandoned(f"the handover did not finish in {HANDOVER_STALL:.0f} s")
    return _step(view, _without_surplus(view, rest, move.target), None, why)


def _without_surplus(view: View, group: Group, node: str) -> Group:
    return group.without(node) if len(group.members) > view.policy.replicas else group


def _reason(kind: str, move: Move, message: str) -> Reason:
    return Reason(kind=kind, function=move.function, node=move.target, message=message)


def _step(view: View, group: Group, move: Move | None, reason: Reason) -> Step:
    groups = tuple(group if other.name == group.name else other for other in view.layout.functions)
    changes = {"epoch": view.layout.epoch + 1, "functions": groups, "move": move}
    return view.layout.model_copy(update=changes), (reason,)
