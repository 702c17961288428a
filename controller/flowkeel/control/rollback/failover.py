"""The failover decision under rollback. It replaces one copy of the state only while the other exists."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from flowkeel.control.effects import Effect, Propose, Save
from flowkeel.control.layout import (
    MAX_LAG_MS,
    LoggerStatus,
    MasterStatus,
    Reason,
    Router,
    RouterEvent,
    RouterStatus,
)
from flowkeel.control.machine import GRACE, Faults, Machine, Situation
from flowkeel.control.placement import Policy
from flowkeel.control.rollback import news
from flowkeel.control.rollback.layout import RollbackLayout
from flowkeel.control.rollback.placement import Change, Neighbours, amend, begin_move
from flowkeel.control.rollback.setbacks import Setbacks
from flowkeel.errors import ConflictError

RESTART_WAIT = 1.0
"""How long a master's router gets to start again before the logger's node replays instead. The packet that
ended one would end the other, and the last copy with it."""

Others = Callable[[], Sequence[Machine[Any]]]


class RollbackFailover(Machine[RollbackLayout]):
    def __init__(
        self,
        policy: Policy,
        layout: RollbackLayout,
        *,
        paused: bool = False,
        drained: Collection[str] = (),
        others: Others = tuple,
    ) -> None:
        super().__init__(policy, layout, paused=paused, drained=drained)
        self._others = others
        self._setbacks = Setbacks()

    def adopt(self, proposal: Propose, now: float) -> None:
        pair = [self._router(name) for name in (self.layout.master.node, self.layout.logger.node)]
        dropped = [reason.node for reason in proposal.reasons if reason.kind == "dropped"]
        for router, partner in (pair, pair[::-1]):
            if router not in proposal.layout.nodes:
                self._setbacks.forgive_failures_with(router)
            elif router.name in dropped:
                self._setbacks.record(router, partner, now)
        super().adopt(proposal, now)

    # An operator's requests.

    def switchover(self, function: str, target: str | None, now: float) -> Propose:
        """All the functions move together."""
        self._require_unpaused()
        self._require_rest(now)
        if target is None and (target := self._neighbours(now).master(self._backups(now))) is None:
            raise ConflictError("there is no backup to take the master's role")
        if target in self.drained:
            raise ConflictError(f"{target} is drained")
        if target == self.layout.logger.node:
            raise ConflictError(f"{target} is the logger, and with both roles it would be the only copy")
        if not self.policy.apart(target, [self.layout.logger.node]):
            raise ConflictError(f"{target} shares its failure domain with the logger")
        if self.current_status(target, now) is None:
            raise ConflictError(f"{target} is not admitted to the chain, or has no recent report")
        return begin_move(self.layout, "master", target)

    def evict(self, name: str, now: float) -> Propose:
        self._require_admitted(name)
        if self.layout.roles(name) and not (self.layout.holders - {name}) & self._statuses(now).keys():
            raise ConflictError(f"{name} has the only copy of the state that is within reach")
        change = Change({name: f"an operator evicted {name}"})
        if not self._fill_vacancies(change, [node for node in self._standby(now) if node != name], now):
            raise ConflictError(f"no node can replace {name}, and the chain would stall")
        return amend(self.policy, self.layout, change)

    # Queries.

    def backup(self, now: float) -> str | None:
        return self._least_loaded(self._backups(now))

    def passed_over(self, now: float) -> list[str]:
        """The spares that are given no role for now, because they failed in one."""
        return [name for name in self.layout.spares if self._setbacks.bars(self._router(name), now)]

    def master_status(self, now: float) -> MasterStatus | None:
        return news.master_status(self.layout, self.current_status(self.layout.master.node, now))

    def logger_status(self, now: float) -> LoggerStatus | None:
        return news.logger_status(self.layout, self.current_status(self.layout.logger.node, now))

    def unsettled(self, now: float) -> str | None:
        """Why the master and the logger are not both at work, with a recent snapshot between them."""
        master, logger = self.master_status(now), self.logger_status(now)
        master_node, logger_node = self.layout.master.node, self.layout.logger.node
        if master is None or logger is None:
            return (
                f"{logger_node if master else master_node} has no recent report for epoch {self.layout.epoch}"
            )
        if master.error:
            return f"{master_node} cannot recover: {master.error}"
        if master.phase != "live" or not news.is_synced(self.layout, logger):
            doing = {"restoring": "restoring a snapshot from", "replaying": "replaying the log from"}
            return f"{master_node} is {doing.get(master.phase, 'sending a snapshot to')} {logger_node}"
        if logger.snapshot_age_ms - self.layout.snapshot_ms > MAX_LAG_MS:
            return f"{logger_node} has had no snapshot from {master_node} for {logger.snapshot_age_ms:.0f} ms"
        return None

    # What the routers say.

    def _learn(self, name: str, status: RouterStatus, now: float) -> list[Effect]:
        return self._save(*news.learn(self.layout, status, self.policy.functions))

    def _learn_synced(self, event: RouterEvent) -> list[Effect]:
        current = (event.term, event.since) == (self.layout.master.term, self.layout.logger.since)
        return self._save(news.synced(self.layout), []) if current else []

    def _save(self, layout: RollbackLayout, reasons: Sequence[Reason]) -> list[Effect]:
        if layout == self.layout:
            return []
        self.layout = layout
        return [Save(layout, tuple(reasons))]

    # Failures.

    def _kept(self, faults: Faults, now: float) -> Collection[str]:
        pair = {self.layout.master.node, self.layout.logger.node}
        at_fault = pair & faults.why.keys()
        if not at_fault or self.layout.holders - at_fault:
            return ()
        # The other one may have completed its copy without our hearing of it yet.
        settled_at = max(faults.since[name] for name in at_fault) + GRACE
        reports = [self._nodes[name].report for name in pair - at_fault]
        hopeless = at_fault <= faults.lost and all(r and r.time >= settled_at for r in reports)
        return () if hopeless else pair

    def _worth(self, name: str) -> tuple[float, ...]:
        """Replacing the master loses no packet, so it goes before the logger."""
        alive = {holder for holder in self.layout.holders if self._nodes[holder].gone_since is None}
        roles = (name == self.layout.logger.node, name == self.layout.master.node)
        return alive == {name}, *roles, -self._nodes[name].admitted_at

    def _short(self) -> bool:
        pair = (self.layout.master.node, self.layout.logger.node)
        return self.layout.together or any(self._nodes[name].gone_since is not None for name in pair)

    def _repair(self, situation: Situation, now: float) -> Propose | None:
        change = Change(situation.evict, situation.admit)
        able = self._able({*situation.evict, *situation.doubtful}, now)
        able += [router.name for router in situation.admit if router.name not in self.drained]
        if any(self.layout.roles(name) for name in situation.evict):
            self._setbacks.reset()
            if self.policy.min_replicas and not able:  # A second try is better than a certain stall.
                unfit = {*situation.evict, *situation.doubtful, *self.drained}
                able = [name for name in self.passed_over(now) if name not in unfit]
            if not self._fill_vacancies(change, able, now):
                return None
        elif situation.disputed:
            self._setbacks.reset()
        else:
            self._unblock(change, able, now)
        wanted = change.evict or change.why or (change.admit and (situation.calm or self._short()))
        return amend(self.policy, self.layout, change) if wanted else None

    def _fill_vacancies(self, change: Change, able: list[str], now: float) -> bool:
        """Appoints successors to those who leave. False if the chain has to wait for a node instead."""
        master, logger = self.layout.master.node, self.layout.logger.node
        if master not in change.evict and logger not in change.evict:
            return True
        if not self.layout.holders - change.evict.keys():
            return self._start_afresh(change, able, now)
        if logger in change.evict:
            change.logger = self._neighbours(now).logger(self._apart(able, master)) or self._last_resort(
                master
            )
            return change.logger is not None
        ended_at = self._nodes[master].gone_since
        restarting = ended_at is not None and now - ended_at < RESTART_WAIT
        change.master = self._least_loaded(self._apart(able, logger)) or (
            None if restarting else self._last_resort(logger)
        )
        return change.master is not None

    def _start_afresh(self, change: Change, able: list[str], now: float) -> bool:
        staying = [name for name in self.layout.names if name not in change.evict]
        able = able + [name for name in staying if self.layout.roles(name) and name not in self.drained]
        anyone = staying + [router.name for router in change.admit]
        neighbours = self._neighbours(now)
        if (master := neighbours.master(able or anyone)) is None:
            return False
        change.master = master
        change.logger = neighbours.logger(self._apart(able, master)) or self._last_resort(master)
        return change.logger is not None

    def _unblock(self, change: Change, able: list[str], now: float) -> None:
        """Replaces a master that cannot recover, or one end of a log that does not flow."""
        layout, master, logger = self.layout, self.master_status(now), self.logger_status(now)
        if master is None or logger is None:
            self._setbacks.reset()
            return
        idle = self._setbacks.idle_for(layout, master, logger, now)
        logger_goes = layout.master.recovered and not layout.logger.stored
        node, partner = layout.master.node, layout.logger.node
        if logger_goes:
            node, partner = partner, node
        cause = master.error or self._setbacks.blockage(layout, master, logger, idle, self._router(node))
        if not cause:
            if self.unsettled(now) is None:
                self._setbacks.forgive([self._router(node), self._router(partner)])
            return
        neighbours = self._neighbours(now)
        successor = (neighbours.logger if logger_goes else neighbours.backup)(self._apart(able, partner))
        successor = successor or (None if layout.together else self._last_resort(partner))
        if successor and logger_goes:
            change.logger = successor
        elif successor and layout.logger.stored:
            change.master = successor
        elif successor and layout.master.fresh:  # Nothing has been forwarded yet.
            change.master, change.logger = successor, partner
        elif layout.together and master.error and idle >= GRACE and not layout.master.fresh:
            change.master = change.logger = node  # No node can read the snapshot, not even its own.
        else:
            return
        change.why = f"{node} is passed over as the {'logger' if logger_goes else 'master'}: {cause}"

    def _last_resort(self, partner: str) -> str | None:
        """The node with the other role takes both, unless the chain would rather stall."""
        return None if self.policy.min_replicas else partner

    # Planned moves.

    def _move(self, now: float) -> list[Effect]:
        if self.unsettled(now):
            return []
        if move := self.layout.move:
            reason = Reason(kind="moved", node=move.target, message=f"{move.target} is the {move.function}")
            return self._save(self.layout.model_copy(update={"move": None}), [reason])
        crowded = not self.policy.apart(self.layout.master.node, [self.layout.logger.node])
        if crowded and (target := self._neighbours(now).master(self._backups(now))):
            return [begin_move(self.layout, "master", target)]
        return self._next_drain(now)

    def _drain(self, name: str, now: float) -> Propose:
        self._require_rest(now)
        role, neighbours = "master" if self.layout.heads(name) else "logger", self._neighbours(now)
        partner = self.layout.logger.node if role == "master" else self.layout.master.node
        able = self._apart(self._standby(now), partner)
        target = (neighbours.master if role == "master" else neighbours.logger)(able)
        if target is None:
            raise ConflictError(f"no other node can be the {role} in place of {name}")
        return begin_move(self.layout, role, target)

    def _require_rest(self, now: float) -> None:
        if move := self.layout.move:
            raise ConflictError(f"the {move.function} is moving from {move.source} to {move.target}")
        if obstacle := self.unsettled(now):
            raise ConflictError(f"nothing can move now: {obstacle}")

    # Candidates.

    def _able(self, doubtful: Collection[str], now: float) -> list[str]:
        """The nodes with no role that could be given one."""
        spares = (n for n in self.layout.spares if n not in doubtful and n not in self.drained)
        return [name for name in spares if not self._setbacks.bars(self._router(name), now)]

    def _standby(self, now: float) -> list[str]:
        """Those of them that report, and that every node can hear."""
        accused = {a.accused for a in self._suspicions.standing(self.layout.names, now)}
        reports = {name: self.fresh_report(name, now) for name in self._able(accused, now)}
        return [name for name, report in reports.items() if report and report.router in self.layout.nodes]

    def _backups(self, now: float) -> list[str]:
        return self._apart(self._standby(now), self.layout.logger.node)

    def _apart(self, nodes: list[str], partner: str) -> list[str]:
        return [node for node in nodes if self.policy.apart(node, [partner])]

    def _least_loaded(self, nodes: list[str]) -> str | None:
        return Neighbours([machine.layout for machine in self._others()]).backup(nodes)

    def _neighbours(self, now: float) -> Neighbours:
        return Neighbours.of(self._others(), now)

    def _router(self, name: str) -> Router:
        router = self.layout.router(name)
        assert router
        return router
