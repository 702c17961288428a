"""The failover decision for one chain: reports, events and time in; effects with reasons out.

Nothing here does I/O or reads a clock. A proposal takes effect only when the caller has stored it and called
`adopt`; if that fails, the next input proposes again.
"""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from flowkeel.control import moves
from flowkeel.control.layout import Group, Layout, Reason, Router, RouterEvent, RouterStatus
from flowkeel.control.placement import Amendment, Policy, amend
from flowkeel.control.suspicion import Accusation, Suspicions
from flowkeel.errors import ConflictError
from flowkeel.names import MAX_NODES

GRACE = 3.0
"""How long the last copy of a function's state may be out of reach before it is given up."""
FRESH = 1.5
"""How long a report describes the present."""
STUCK_MS = 2000
"""The lag at which a member is replaced although its heartbeats arrive."""
SHUN = 10.0
"""How long such a member stays out of that group."""
BACKOFF, MAX_BACKOFF = 0.5, 60.0
"""The wait before an evicted router is admitted again. It doubles while admissions end in eviction."""
URGENT_BACKOFF = 4.0
"""The most that it waits while a function is short of replicas."""
PROBATION = 5.0
"""An admission that lasts this long resets the back-off."""
_RESEND = 0.1


@dataclass(frozen=True)
class Propose:
    """Store this layout, call `adopt`, then send it to every node that is not `held_back`."""

    layout: Layout
    reasons: tuple[Reason, ...]


@dataclass(frozen=True)
class Save:
    """Store the current layout again, as learners have become replicas. Nodes need not hear of it."""

    layout: Layout


@dataclass(frozen=True)
class Resend:
    """Send the current layout to a node that lacks it."""

    node: str


@dataclass(frozen=True)
class Probe:
    """Ask these nodes for a report now."""

    nodes: tuple[str, ...]


@dataclass(frozen=True)
class Wake:
    """Call `tick` at this time."""

    at: float


Effect = Propose | Save | Resend | Probe | Wake


@dataclass(frozen=True)
class Report:
    time: float
    router: Router
    status: RouterStatus


@dataclass
class _Node:
    report: Report | None = None
    asked_at: float | None = None
    """When it was sent a probe that it has not answered."""
    resent_at: float = -math.inf
    admitted_at: float = -math.inf
    evicted_at: float = -math.inf
    backoff: float = 0.0
    behind_since: float | None = None
    refusing_since: float | None = None
    """When its unbroken run of reports from an older epoch began."""
    gone_since: float | None = None
    """When the router that the layout names was found to have ended."""


_Membership = tuple[str, int, str, int]
"""Function, term, node and `since`."""


def _synced_members(node: str, status: RouterStatus) -> set[_Membership]:
    own = {(r.name, r.term, node, r.since) for r in status.functions if r.role == "replica" and r.synced}
    return own | {(r.name, r.term, m.node, m.since) for r in status.functions for m in r.members if m.synced}


class Failover:
    def __init__(
        self, policy: Policy, layout: Layout, *, paused: bool = False, drained: Collection[str] = ()
    ) -> None:
        self.policy = policy
        self.layout = layout
        self.paused = paused
        self.drained = drained
        self._mover = moves.Mover()
        self._nodes: dict[str, _Node] = {name: _Node() for name in layout.names}
        self._suspicions = Suspicions(policy.detect)
        self._shunned: dict[tuple[str, str], float] = {}
        self._failed_targets: dict[tuple[str, str], float] = {}
        self._probed_at = -math.inf

    # Inputs.

    def report(self, router: Router, status: RouterStatus, now: float) -> list[Effect]:
        node = self._nodes.setdefault(router.name, _Node())
        held_back = [name for name in self.layout.names if self.held_back(name)]
        if status.epoch >= self.layout.epoch:
            node.refusing_since = None
        elif node.refusing_since is None or not self.fresh_report(router.name, now):
            node.refusing_since = now
        node.report = Report(now, router, status)
        node.asked_at = None
        listed = self.layout.router(router.name)
        dropped_out = status.epoch == self.layout.epoch and not status.admitted
        effects: list[Effect] = []
        if listed and (listed.incarnation != router.incarnation or dropped_out):
            self._mark_gone(node, now)
        elif listed:
            effects += self._graduate(_synced_members(router.name, status))
            if status.epoch == self.layout.epoch:
                node.behind_since = None
            if status.epoch == self._epoch_due(router.name):
                self._suspicions.record(router.name, [p.name for p in status.peers if p.silent], now)
        if status.epoch < self.layout.epoch and now - node.resent_at >= _RESEND:
            node.resent_at = now
            effects += [] if self.held_back(router.name) else [Resend(router.name)]
        for name in held_back:
            if not self.held_back(name):
                self._note_sent(name, now)
                effects.append(Resend(name))
        return effects + self._decide(now)

    def event(self, name: str, event: RouterEvent, now: float) -> list[Effect]:
        if self.layout.router(name) is None or self._nodes[name].gone_since is not None:
            return []
        self._nodes[name].asked_at = None
        if event.event == "synced":
            saves = self._graduate({(event.function, event.term, event.member, event.since)})
            return saves + self._decide(now)
        if event.event == "suspect" and event.epoch == self._epoch_due(name):
            self._suspicions.record(name, event.silent, now)
        return self._decide(now)

    def gone(self, name: str, now: float) -> list[Effect]:
        """The node's agent says that no router of this chain runs there."""
        node = self._nodes.setdefault(name, _Node())
        node.report = None
        if self.layout.router(name):
            self._mark_gone(node, now)
        return self._decide(now)

    def tick(self, now: float) -> list[Effect]:
        """Ends an inquiry: the accusers' next reports uphold their accusations or withdraw them."""
        accusers = sorted({a.accuser for a in self._suspicions.standing(self.layout.names, now)})
        return [*self._decide(now), *([Probe(tuple(accusers))] if accusers else [])]

    def adopt(self, proposal: Propose, now: float) -> None:
        before, self.layout = self.layout, proposal.layout
        if self.layout.move is None:
            self._mover = moves.Mover()
        for router in before.nodes:
            if router not in self.layout.nodes:
                self._evicted(router.name, now)
        for router in self.layout.nodes:
            node = self._nodes[router.name]
            if router not in before.nodes:
                node.admitted_at = now
            if not self.held_back(router.name):
                self._note_sent(router.name, now)
        self._shunned = {key: until for key, until in self._shunned.items() if until > now}
        for reason in proposal.reasons:
            if reason.kind == "dropped" and reason.function and reason.node:
                self._shunned[reason.function, reason.node] = now + SHUN
            elif reason.kind == "abandoned" and reason.function and reason.node:
                self._failed_targets[reason.function, reason.node] = now + SHUN

    # An operator's requests. Each raises ConflictError if it cannot be met now.

    def switchover(self, function: str, target: str | None, now: float) -> Propose:
        self._require_unpaused()
        return Propose(*moves.switchover(self._view(now), function, target))

    def evict(self, name: str, now: float) -> Propose:
        if self.layout.router(name) is None:
            raise ConflictError(f"{name} is not admitted to the chain")
        view = self._view(now)
        for group in self.layout.functions:
            if name in group.holders and not any(n != name and n in view.statuses for n in group.holders):
                raise ConflictError(f"{name} has the only copy of {group.name} that is within reach")
        doubtful = [node for node in self.layout.names if node not in view.statuses]
        amendment = Amendment({name: f"an operator evicted {name}"}, doubtful=doubtful, drained=self.drained)
        layout, reasons = amend(self.policy, self.layout, amendment)
        return Propose(layout, tuple(reasons))

    def require_room_without(self, name: str, now: float) -> None:
        if not self.layout.roles(name):
            return
        self._require_unpaused()
        others = [node for node in self._view(now).statuses if node != name and node not in self.drained]
        if len(others) <= self.policy.replicas:
            needed = self.policy.replicas + 1
            raise ConflictError(
                f"there is nowhere to go: it needs {needed} other node(s), and has {len(others)}"
            )

    # Queries.

    def held_back(self, name: str) -> bool:
        """A layout that hands a function over goes to the others once the successor has taken it."""
        for group in self.layout.functions:
            if group.former and group.term == self.layout.epoch and name != group.head:
                report = self._nodes[group.head].report
                return report is None or report.status.epoch < self.layout.epoch
        return False

    def drain_obstacle(self, name: str, now: float) -> str | None:
        """What a node that still has a role is waiting for."""
        try:
            self._require_unpaused()
            moves.drain(self._view(now), name)
        except ConflictError as error:
            return error.message
        return None

    def fresh_report(self, name: str, now: float) -> Report | None:
        report = self._nodes[name].report if name in self._nodes else None
        return report if report and now - report.time <= FRESH else None

    def current_status(self, name: str, now: float) -> RouterStatus | None:
        """A recent status from the very router that the layout names, at the layout's epoch."""
        report = self.fresh_report(name, now)
        if report and report.router in self.layout.nodes and report.status.epoch == self.layout.epoch:
            return report.status
        return None

    # Bookkeeping.

    def _require_unpaused(self) -> None:
        if self.paused:
            raise ConflictError("the chain is paused, so a failure during the move would not be repaired")

    def _view(self, now: float) -> moves.View:
        statuses = {name: status for name in self.layout.names if (status := self.current_status(name, now))}
        shunned = [
            key for key, until in (*self._shunned.items(), *self._failed_targets.items()) if until > now
        ]
        return moves.View(self.layout, self.policy.replicas, statuses, self.drained, shunned)

    def _epoch_due(self, name: str) -> int:
        """The epoch in which a node's accusations count: the one before, while it is held back."""
        report = self._nodes[name].report
        has_it = report is not None and report.status.epoch == self.layout.epoch
        return self.layout.epoch - (self.held_back(name) and not has_it)

    def _note_sent(self, name: str, now: float) -> None:
        node = self._nodes[name]
        node.resent_at = now
        if node.behind_since is None:
            node.behind_since = now

    @staticmethod
    def _mark_gone(node: _Node, now: float) -> None:
        if node.gone_since is None:
            node.gone_since = now

    def _evicted(self, name: str, now: float) -> None:
        node = self._nodes[name]
        if node.gone_since is not None:
            node.backoff = 0.0  # Its agent paces restarts.
        else:
            relapsed = now - node.admitted_at < PROBATION
            node.backoff = min(max(2 * node.backoff if relapsed else 0, BACKOFF), MAX_BACKOFF)
        node.evicted_at = now
        node.gone_since = node.behind_since = None
        self._suspicions.forget(name)

    def _graduate(self, synced: set[_Membership]) -> list[Effect]:
        """Lists learners that have caught up as replicas. Their heads already wait for them."""
        groups = list(self.layout.functions)
        for index, group in enumerate(groups):
            if done := tuple(
                m for m in group.learners if (group.name, group.term, m.node, m.since) in synced
            ):
                learners = tuple(member for member in group.learners if member not in done)
                groups[index] = group.model_copy(
                    update={"replicas": group.replicas + done, "learners": learners}
                )
        if tuple(groups) == self.layout.functions:
            return []
        self.layout = self.layout.model_copy(update={"functions": tuple(groups)})
        return [Save(self.layout)]

    # The decision.

    def _decide(self, now: float) -> list[Effect]:
        if self.paused:
            self._suspicions = Suspicions(self.policy.detect)  # Or resuming would judge with no inquiry.
            return []
        running = [name for name in self.layout.names if self._nodes[name].gone_since is None]
        accusations = self._suspicions.standing(running, now)
        evict = self._evictions(running, now)
        open_accusations = [a for a in accusations if a.accuser not in evict and a.accused not in evict]
        # Other changes can wait for a verdict: a new epoch would void the accusations on their way here.
        if not evict and any(now - a.since < self.policy.detect + FRESH for a in open_accusations):
            return self._inquire(open_accusations, now)

        unheard = {name for name in running if name not in evict and not self.fresh_report(name, now)}
        doubtful = unheard | {a.accused for a in open_accusations}
        doubtful |= {name for name in self.layout.names if name not in running and name not in evict}
        amendment = Amendment(
            evict=evict,
            admit=self._admissions(evict, now),
            drop={} if evict or accusations else self._stuck_members(now),
            doubtful=doubtful,
            shunned=[key for key, until in self._shunned.items() if until > now],
            drained=self.drained,
        )
        # A node whose agent is away would miss the new epoch, which one more spare is not worth. Nor is it
        # worth sending a handover's layout to the others before the successor has it.
        calm = not self._any_role(unheard) and not any(group.former for group in self.layout.functions)
        if evict or amendment.drop or self._short() or (amendment.admit and calm):
            layout, reasons = amend(self.policy, self.layout, amendment)
            if reasons:
                return [Propose(layout, tuple(reasons))]
        return self._inquire(open_accusations, now) if open_accusations else self._move(now)

    def _move(self, now: float) -> list[Effect]:
        """Planned moves go on while there is no failure to deal with."""
        if self.layout.move:
            step = self._mover.step(self._view(now), now)
            return [Propose(*step)] if step else []
        for name in self.layout.names:
            if name in self.drained and self.layout.roles(name):
                with suppress(ConflictError):
                    return [Propose(*moves.drain(self._view(now), name))]
        return []

    def _short(self) -> bool:
        return any(len(group.members) < self.policy.replicas for group in self.layout.functions)

    def _any_role(self, names: set[str]) -> bool:
        return any(self.layout.roles(name) for name in names)

    def _inquire(self, accusations: list[Accusation], now: float) -> list[Effect]:
        """Asks the newly accused for a sign of life."""
        accused = sorted({a.accused for a in accusations if a.since > self._probed_at})
        if not accused:
            return []
        self._probed_at = now
        for node in (self._nodes[name] for name in accused):
            if node.asked_at is None:
                node.asked_at = now
        return [Probe(tuple(accused)), Wake(now + self._suspicions.inquiry)]

    def _answers(self, name: str, now: float) -> bool:
        asked_at = self._nodes[name].asked_at
        overdue = asked_at is not None and now - asked_at >= self._suspicions.inquiry / 2
        return not overdue and self.fresh_report(name, now) is not None

    def _evictions(self, running: list[str], now: float) -> dict[str, str]:
        """Who must go, and why. Suspicion alone costs no function its last copy until GRACE has passed."""
        gone = {n: t for n in self.layout.names if (t := self._nodes[n].gone_since) is not None}
        faults = self._suspicions.faults(running, now, lambda n: self._answers(n, now), self._worth)
        evict = {name: f"the router on {name} ended" for name in gone} | {f.node: f.why for f in faults}
        since = gone | {fault.node: fault.since for fault in faults}
        lost = {*gone, *(fault.node for fault in faults if now - fault.since >= GRACE)}
        for name in running:
            behind = self._nodes[name].behind_since
            if behind is not None and now - behind >= GRACE and name not in evict:
                evict[name] = f"{name} did not take up epoch {self.layout.epoch}"
                since[name] = behind
                # It is in reach and has been sent the layout all along, so its copy cannot be promoted.
                refusing = self._nodes[name].refusing_since
                if refusing is not None and now - refusing >= GRACE and self.fresh_report(name, now):
                    lost.add(name)

        kept: set[str] = set()
        for group in self.layout.functions:
            holders = group.holders
            if not all(name in evict for name in holders):
                continue
            if not lost.issuperset(holders):
                kept.update(name for name in holders if name not in gone)
                kept.add(group.head)  # Or an heir that is itself in doubt would be promoted.
            elif self._may_have_caught_up(group, evict, since[group.head], now):
                kept.add(group.head)
        return {name: why for name, why in evict.items() if name not in kept}

    def _may_have_caught_up(self, group: Group, evict: dict[str, str], since: float, now: float) -> bool:
        """Whether a learner has yet to say how far it got before its head failed."""
        reports = [self._nodes[member.node].report for member in group.learners if member.node not in evict]
        return now - since < GRACE and any(report is None or report.time <= since for report in reports)

    def _worth(self, name: str) -> tuple[float, ...]:
        """Orders nodes by the harm of losing them. Among equals the newcomer goes, so roles stay put."""
        last_copies = sum(
            [holder for holder in group.holders if self._nodes[holder].gone_since is None] == [name]
            for group in self.layout.functions
        )
        return last_copies, self.layout.heads(name), -self._nodes[name].admitted_at, self.layout.roles(name)

    def _admissions(self, evict: dict[str, str], now: float) -> list[Router]:
        """Routers that are alive and know that they hold no role."""
        staying = [name for name in self.layout.names if name not in evict]
        longest = URGENT_BACKOFF if self._short() else MAX_BACKOFF
        ready = []
        for name, node in self._nodes.items():
            report = self.fresh_report(name, now)
            if report is None or name in staying or report.status.admitted:
                continue
            waited = report.time - node.evicted_at >= min(node.backoff, longest)
            if waited and report.router not in self.layout.nodes:
                ready.append(report.router)
        return ready[: MAX_NODES - len(staying)]

    def _stuck_members(self, now: float) -> dict[tuple[str, str], str]:
        stuck = {}
        for group in self.layout.functions:
            status = self.current_status(group.head, now)
            role = status.role(group.name) if status else None
            if group.former or status is None or role is None or any(peer.silent for peer in status.peers):
                continue
            for member in role.members:
                if (member.error or member.lag_ms >= STUCK_MS) and member.node in group.nodes:
                    why = member.error or f"it left the log unacknowledged for {member.lag_ms:.0f} ms"
                    stuck[group.name, member.node] = f"{member.node} no longer replicates {group.name}: {why}"
        return stuck
