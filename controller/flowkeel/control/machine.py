"""What the failover decisions of both modes share: which routers are alive, at fault, or ready to join.

Reports, events and time go in; effects with reasons come out. Nothing here does I/O or reads a clock. A
proposal takes effect only when the caller has stored it and called `adopt`; if that fails, the next input
proposes again.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from flowkeel.control.effects import Effect, Probe, Propose, Resend, Wake
from flowkeel.control.layout import BaseLayout, Router, RouterEvent, RouterStatus
from flowkeel.control.placement import Policy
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

L = TypeVar("L", bound=BaseLayout)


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


@dataclass(frozen=True)
class Faults:
    """The nodes that should go, before any thought for the state that they hold."""

    why: dict[str, str]
    since: dict[str, float]
    gone: set[str]
    """Their routers have ended."""
    lost: set[str]
    """What they hold will not come back: they are gone, or have been out of reach for GRACE."""


@dataclass(frozen=True)
class Situation:
    """What the next layout has to deal with."""

    evict: dict[str, str]
    admit: list[Router]
    doubtful: set[str]
    """Nodes that stay, but may not be there."""
    disputed: bool
    """Some node cannot hear another."""
    calm: bool
    """Every node with a role reports. One that does not would miss an epoch, which a spare is not worth."""


class Machine(ABC, Generic[L]):
    """A subclass knows what the roles are, and who holds the state."""

    def __init__(
        self, policy: Policy, layout: L, *, paused: bool = False, drained: Collection[str] = ()
    ) -> None:
        self.policy = policy
        self.layout = layout
        self.paused = paused
        self._drained = drained
        self.emptying: str | None = None
        """A node that is drained of this chain only, for as long as it takes to restart its router."""
        self._nodes: dict[str, _Node] = {name: _Node() for name in layout.names}
        self._suspicions = Suspicions(policy.detect)
        self._probed_at = -math.inf

    @property
    def drained(self) -> Collection[str]:
        return {*self._drained, self.emptying} if self.emptying else self._drained

    @property
    def functions(self) -> tuple[str, ...]:
        """Those that run now. The policy also has the instances that could."""
        return self.policy.functions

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
            effects += self._learn(router.name, status, now)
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
            return self._learn_synced(event) + self._decide(now)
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
        before, self.layout = self.layout, cast(L, proposal.layout)
        for router in before.nodes:
            if router not in self.layout.nodes:
                self._evicted(router.name, now)
        for router in self.layout.nodes:
            node = self._nodes[router.name]
            if router not in before.nodes:
                node.admitted_at = now
            if not self.held_back(router.name):
                self._note_sent(router.name, now)

    def postpone(self, delay: float, now: float) -> None:
        """The layout reached the nodes `delay` after it was adopted, which is not their fault."""
        for node in self._nodes.values():
            if node.behind_since is not None:
                node.behind_since = min(node.behind_since + delay, now)
            if node.refusing_since is not None:
                node.refusing_since = min(node.refusing_since + delay, now)

    # An operator's requests. Each raises ConflictError if it cannot be met now.

    @abstractmethod
    def switchover(self, function: str, target: str | None, now: float) -> Propose: ...

    @abstractmethod
    def evict(self, name: str, now: float) -> Propose: ...

    def require_room_without(self, name: str, now: float) -> None:
        if not self.layout.roles(name):
            return
        self._require_unpaused()
        others = [node for node in self._statuses(now) if node != name and node not in self.drained]
        if len(others) <= self.policy.replicas:
            needed = self.policy.replicas + 1
            raise ConflictError(
                f"there is nowhere to go: it needs {needed} other node(s), and has {len(others)}"
            )
        if len(self.policy.spread(others)) <= self.policy.replicas:
            needed = self.policy.replicas + 1
            raise ConflictError(
                f"there is nowhere to go: the other nodes are not in {needed} failure domains"
            )

    # Queries.

    def held_back(self, name: str) -> bool:
        """Whether the current layout must not be sent to this node yet."""
        return False

    def backup(self, now: float) -> str | None:
        """The node that is kept free to take over, in a mode that has one."""
        return None

    def drain_obstacle(self, name: str, now: float) -> str | None:
        """What a node that still has a role is waiting for."""
        try:
            self._require_unpaused()
            self._drain(name, now)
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

    # What a mode decides.

    @abstractmethod
    def _learn(self, name: str, status: RouterStatus, now: float) -> list[Effect]:
        """Takes in a report from a router that the layout names, of whatever epoch."""

    @abstractmethod
    def _learn_synced(self, event: RouterEvent) -> list[Effect]: ...

    @abstractmethod
    def _kept(self, faults: Faults, now: float) -> Collection[str]:
        """The nodes at fault that must stay for now, for the sake of a last copy."""

    @abstractmethod
    def _worth(self, name: str) -> tuple[float, ...]:
        """Orders nodes by the harm of losing them."""

    @abstractmethod
    def _short(self) -> bool:
        """Whether one more node would add protection."""

    @abstractmethod
    def _repair(self, situation: Situation, now: float) -> Propose | None: ...

    @abstractmethod
    def _move(self, now: float) -> list[Effect]:
        """Planned moves go on while there is no failure to deal with."""

    @abstractmethod
    def _drain(self, name: str, now: float) -> Propose:
        """The first step of taking one role from a node. Raises ConflictError if there is none yet."""

    # Bookkeeping.

    def _require_unpaused(self) -> None:
        if self.paused:
            raise ConflictError("the chain is paused, so a failure during the move would not be repaired")

    def _require_admitted(self, name: str) -> None:
        if self.layout.router(name) is None:
            raise ConflictError(f"{name} is not admitted to the chain")

    def _statuses(self, now: float) -> dict[str, RouterStatus]:
        return {name: status for name in self.layout.names if (status := self.current_status(name, now))}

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

    # The decision.

    def _decide(self, now: float) -> list[Effect]:
        if self.paused:
            self._suspicions = Suspicions(self.policy.detect)  # Or resuming would judge with no inquiry.
            return []
        running = [name for name in self.layout.names if self._nodes[name].gone_since is None]
        accusations = self._suspicions.standing(running, now)
        faults = self._faults(running, now)
        kept = self._kept(faults, now)
        evict = {name: why for name, why in faults.why.items() if name not in kept}
        open_accusations = [a for a in accusations if a.accuser not in evict and a.accused not in evict]
        # Other changes can wait for a verdict: a new epoch would void the accusations on their way here.
        if not evict and any(now - a.since < self.policy.detect + FRESH for a in open_accusations):
            return self._inquire(open_accusations, now)

        unheard = {name for name in running if name not in evict and not self.fresh_report(name, now)}
        doubtful = unheard | {a.accused for a in open_accusations}
        doubtful |= {name for name in self.layout.names if name not in running and name not in evict}
        calm = not any(self.layout.roles(name) for name in unheard)
        situation = Situation(evict, self._admissions(evict, now), doubtful, bool(accusations), calm)
        if proposal := self._repair(situation, now):
            return [proposal]
        return self._inquire(open_accusations, now) if open_accusations else self._move(now)

    def _next_drain(self, now: float) -> list[Effect]:
        for name in self.layout.names:
            if name in self.drained and self.layout.roles(name):
                with suppress(ConflictError):
                    return [self._drain(name, now)]
        return []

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

    def _faults(self, running: list[str], now: float) -> Faults:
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
        return Faults(evict, since, set(gone), lost)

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
