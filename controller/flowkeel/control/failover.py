"""The failover decision under chain replication, and with protection off."""

from collections.abc import Collection
from contextlib import suppress

from flowkeel.control import moves
from flowkeel.control.effects import Effect, Propose, Save
from flowkeel.control.layout import Group, Layout, RouterEvent, RouterStatus
from flowkeel.control.machine import GRACE, SHUN, STUCK_MS, Faults, Machine, Situation
from flowkeel.control.placement import Amendment, Policy, amend, is_replaceable
from flowkeel.errors import ConflictError

_Membership = tuple[str, int, str, int]
"""Function, term, node and `since`."""


def _synced_members(node: str, status: RouterStatus) -> set[_Membership]:
    own = {(r.name, r.term, node, r.since) for r in status.functions if r.role == "replica" and r.synced}
    return own | {(r.name, r.term, m.node, m.since) for r in status.functions for m in r.members if m.synced}


class Failover(Machine[Layout]):
    def __init__(
        self, policy: Policy, layout: Layout, *, paused: bool = False, drained: Collection[str] = ()
    ) -> None:
        super().__init__(policy, layout, paused=paused, drained=drained)
        self._mover = moves.Mover()
        self._shunned: dict[tuple[str, str], float] = {}
        self._failed_targets: dict[tuple[str, str], float] = {}

    @property
    def functions(self) -> tuple[str, ...]:
        return tuple(group.name for group in self.layout.functions)

    def adopt(self, proposal: Propose, now: float) -> None:
        super().adopt(proposal, now)
        if self.layout.move is None:
            self._mover = moves.Mover()
        self._shunned = {key: until for key, until in self._shunned.items() if until > now}
        for reason in proposal.reasons:
            if reason.kind == "dropped" and reason.function and reason.node:
                self._shunned[reason.function, reason.node] = now + SHUN
            elif reason.kind == "abandoned" and reason.function and reason.node:
                self._failed_targets[reason.function, reason.node] = now + SHUN

    def switchover(self, function: str, target: str | None, now: float) -> Propose:
        self._require_unpaused()
        return Propose(*moves.switchover(self.view(now), function, target))

    def evict(self, name: str, now: float) -> Propose:
        self._require_admitted(name)
        view = self.view(now)
        for group in self.layout.functions:
            if is_replaceable(group, self.layout.functions, [name]):
                continue
            if name in group.holders and not any(n != name and n in view.statuses for n in group.holders):
                raise ConflictError(f"{name} has the only copy of {group.name} that is within reach")
        doubtful = [node for node in self.layout.names if node not in view.statuses]
        amendment = Amendment({name: f"an operator evicted {name}"}, doubtful=doubtful, drained=self.drained)
        layout, reasons = amend(self.policy, self.layout, amendment)
        return Propose(layout, tuple(reasons))

    def held_back(self, name: str) -> bool:
        """A layout that hands a function over goes to the others once the successor has taken it."""
        for group in self.layout.functions:
            if group.former and group.term == self.layout.epoch and name != group.head:
                report = self._nodes[group.head].report
                return report is None or report.status.epoch < self.layout.epoch
        return False

    def view(self, now: float) -> moves.View:
        shunned = [
            key for key, until in (*self._shunned.items(), *self._failed_targets.items()) if until > now
        ]
        return moves.View(self.layout, self.policy, self._statuses(now), self.drained, shunned)

    def _learn(self, name: str, status: RouterStatus, now: float) -> list[Effect]:
        return self._graduate(_synced_members(name, status))

    def _learn_synced(self, event: RouterEvent) -> list[Effect]:
        return self._graduate({(event.function, event.term, event.member, event.since)})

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

    def _repair(self, situation: Situation, now: float) -> Propose | None:
        amendment = Amendment(
            evict=situation.evict,
            admit=situation.admit,
            drop={} if situation.evict or situation.disputed else self._stuck_members(now),
            doubtful=situation.doubtful,
            shunned=[key for key, until in self._shunned.items() if until > now],
            drained=self.drained,
        )
        # One more spare is not worth sending a handover's layout to the others before the successor has it.
        calm = situation.calm and not any(group.former for group in self.layout.functions)
        if amendment.evict or amendment.drop or self._short() or (amendment.admit and calm):
            layout, reasons = amend(self.policy, self.layout, amendment)
            if reasons:
                return Propose(layout, tuple(reasons))
        return None

    def _move(self, now: float) -> list[Effect]:
        if self.layout.move:
            step = self._mover.step(self.view(now), now)
            return [Propose(*step)] if step else []
        return self._next_drain(now) or self._separate(now)

    def _separate(self, now: float) -> list[Effect]:
        """A node's domain may change, and a failure may leave both ends of a move within one."""
        for group in self.layout.functions:
            for node in self.policy.crowded(group.nodes):
                with suppress(ConflictError):
                    return [Propose(*moves.relieve(self.view(now), group, node))]
        return []

    def _drain(self, name: str, now: float) -> Propose:
        return Propose(*moves.drain(self.view(now), name))

    def _short(self) -> bool:
        return any(len(group.members) < self.policy.replicas for group in self.layout.functions)

    def _kept(self, faults: Faults, now: float) -> Collection[str]:
        """Suspicion alone costs no function its last copy until GRACE has passed."""
        kept: set[str] = set()
        for group in self.layout.functions:
            holders = group.holders
            if not all(name in faults.why for name in holders):
                continue
            if is_replaceable(group, self.layout.functions, faults.why):
                continue
            if not faults.lost.issuperset(holders):
                kept.update(name for name in holders if name not in faults.gone)
                kept.add(group.head)  # Or an heir that is itself in doubt would be promoted.
            elif self._may_have_caught_up(group, faults.why, faults.since[group.head], now):
                kept.add(group.head)
        return kept

    def _may_have_caught_up(self, group: Group, evict: dict[str, str], since: float, now: float) -> bool:
        """Whether a learner has yet to say how far it got before its head failed."""
        reports = [self._nodes[member.node].report for member in group.learners if member.node not in evict]
        return now - since < GRACE and any(report is None or report.time <= since for report in reports)

    def _worth(self, name: str) -> tuple[float, ...]:
        """Among equals the newcomer goes, so roles stay put."""
        last_copies = sum(
            [holder for holder in group.holders if self._nodes[holder].gone_since is None] == [name]
            for group in self.layout.functions
        )
        return last_copies, self.layout.heads(name), -self._nodes[name].admitted_at, self.layout.roles(name)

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
