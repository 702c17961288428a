"""Notices when a master and a logger that hear each other get nowhere, and remembers who was to blame."""

from collections.abc import Iterable
from dataclasses import dataclass

from flowkeel.control.layout import LoggerStatus, MasterStatus, Router
from flowkeel.control.machine import SHUN, STUCK_MS
from flowkeel.control.rollback.layout import RollbackLayout
from flowkeel.control.rollback.news import is_synced

STALL = 4.0
"""How long a restore, a replay or a first snapshot may show no progress."""
_MAX_DOUBLINGS = 6


@dataclass(frozen=True)
class _Setback:
    count: int
    at: float
    partner: Router
    """The fault may as well have been this one's."""


class Setbacks:
    """Each setback of a router doubles its time out."""

    def __init__(self) -> None:
        self._of: dict[Router, _Setback] = {}
        self._signs: tuple[object, ...] = ()
        self._changed_at = 0.0

    def record(self, router: Router, partner: Router, now: float) -> None:
        count = min(self._count(router) + 1, _MAX_DOUBLINGS)
        self._of = {r: setback for r, setback in self._of.items() if r.name != router.name}
        self._of[router] = _Setback(count, now, partner)

    def forgive(self, routers: Iterable[Router]) -> None:
        for router in routers:
            self._of.pop(router, None)

    def forgive_failures_with(self, partner: Router) -> None:
        self.forgive([router for router, setback in self._of.items() if setback.partner == partner])

    def bars(self, router: Router, now: float) -> bool:
        setback = self._of.get(router)
        return setback is not None and now - setback.at < SHUN * 2 ** (setback.count - 1)

    def reset(self) -> None:
        """Time in which the two could not be watched does not count against them."""
        self._signs = ()

    def idle_for(
        self, layout: RollbackLayout, master: MasterStatus, logger: LoggerStatus, now: float
    ) -> float:
        signs = (layout.master.term, layout.logger.since, master.phase, master.error, master.received_bytes)
        if self._signs != (latest := (*signs, logger.synced, logger.state_bytes, logger.released)):
            self._signs, self._changed_at = latest, now
        return now - self._changed_at

    def blockage(
        self, layout: RollbackLayout, master: MasterStatus, logger: LoggerStatus, idle: float, suspect: Router
    ) -> str | None:
        """Why `suspect` should give up its role, if it should."""
        if is_synced(layout, logger):
            # Snapshots that are late while packets are released mean load, which a new master would not cure.
            overdue = logger.snapshot_age_ms - layout.snapshot_ms >= STUCK_MS and idle >= STUCK_MS / 1000
            return f"no snapshot was stored for {logger.snapshot_age_ms:.0f} ms" if overdue else None
        # A replay shows no progress however well it goes, so a router that ran out of time gets more.
        stalled = idle >= STALL * 2 ** (self._count(suspect) if master.phase == "replaying" else 0)
        return f"recovery made no progress in {idle:.0f} s" if stalled else None

    def _count(self, router: Router) -> int:
        return self._of[router].count if router in self._of else 0
