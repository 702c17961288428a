"""Asks instances how they stand, and carries out the decisions on rosters and scaling."""

import asyncio
import logging
import secrets
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from pydantic import ValidationError

from flowkeel.control.instances.rosters import Roster, Seat, SharingStatus, is_outcast, next_roster
from flowkeel.control.instances.scaling import View
from flowkeel.control.instances.watch import Heard
from flowkeel.control.layout import Layout
from flowkeel.control.runner import ChainRunner
from flowkeel.control.store import Store
from flowkeel.errors import FlowkeelError

log = logging.getLogger(__name__)

_TICK, _IDLE_POLL = 0.03, 0.25


class Coordinator:
    def __init__(self, store: Store, runners: Mapping[str, ChainRunner]) -> None:
        self._store, self._runners = store, runners
        self._rosters: dict[str, Roster] = {}
        self._durable: dict[str, Roster] = {}
        """No instance sees a roster that the next controller would not find in the store."""
        self._tasks: set[asyncio.Task[None]] = set()

    def lead(self) -> None:
        self._rosters = {
            name: Roster.model_validate_json(text) for name, text in self._store.rosters().items()
        }
        self._durable = dict(self._rosters)

    def stand_by(self) -> None:
        self._rosters, self._durable = {}, {}

    async def run(self) -> None:
        while True:
            runners = [runner for runner in self._runners.values() if runner.machine.policy.tiers]
            try:
                self._seat(runners, time.monotonic())
                for runner in runners:
                    self._poll(runner, time.monotonic())
                    self._scale(runner, time.monotonic())
            except FlowkeelError as error:
                log.error("instances: %s", error)
                runners = []
            await asyncio.sleep(_TICK if runners else _IDLE_POLL)

    def _seat(self, runners: list[ChainRunner], now: float) -> None:
        seats: defaultdict[str, list[Seat]] = defaultdict(list)
        for runner in runners:
            for tier in runner.machine.policy.tiers:
                for group in tier.groups(_layout(runner).functions) if tier.roster else ():
                    number = tier.first_seat + tier.stages.index(group.name)
                    status, unheard = runner.watch.status(group, now), now - runner.watch.of(group, now).time
                    seats[str(tier.roster)].append(
                        Seat(number, runner.name, group.name, group.blocks or (), status, unheard)
                    )
        for name in self._rosters.keys() - seats.keys():
            self._store.set_roster(name, None, [])
            del self._rosters[name]
            self._durable.pop(name, None)
        for name, some in seats.items():
            before = self._rosters.get(name) or Roster(key=secrets.token_hex(16))
            roster, reasons = next_roster(before, some)
            if roster is not before:
                self._store.set_roster(name, roster.model_dump_json(), reasons)
                self._rosters[name] = roster
                self._store.when_durable(partial(self._durable.__setitem__, name, roster))

    def _poll(self, runner: ChainRunner, now: float) -> None:
        groups = _layout(runner).functions
        moving = not all(group.weight != 0 for group in groups)
        for tier in runner.machine.policy.tiers:
            roster = self._durable.get(tier.roster or "")
            for group in tier.groups(groups) if tier.roster else ():
                heard, status = runner.watch.of(group, now), runner.watch.status(group, now)
                current = bool(status and roster and status.keyed and status.epoch >= roster.epoch)
                settled = current and status is not None and status.caught_up and not moving
                if heard.asking or (settled and heard.asked_at and now - heard.asked_at < _IDLE_POLL):
                    continue
                heard.asking, heard.asked_at = True, now
                task = asyncio.create_task(_ask(runner, group.name, heard, None if current else roster))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

    def _scale(self, runner: ChainRunner, now: float) -> None:
        machine, layout = runner.machine, _layout(runner)
        if machine.paused or runner.changing or not runner.is_stored:
            return
        reports = {
            name: r
            for name in layout.names
            if machine.current_status(name, now) and (r := machine.fresh_report(name, now))
        }
        routers, times = (
            {name: getattr(r, key) for name, r in reports.items()} for key in ("status", "time")
        )
        for tier in machine.policy.tiers:
            roster = self._rosters.get(tier.roster or "", Roster(key=""))
            heard = {
                g.name: status
                for g in tier.groups(layout.functions)
                if (status := runner.watch.status(g, now))
            }
            current = {
                name: status
                for name, status in heard.items()
                if status.epoch == roster.epoch and roster.has(status.incarnation)
            }
            outcasts = [name for name, status in heard.items() if is_outcast(roster, status)]
            aims = (
                (runner.watch.aims or {}).get(tier.function, {}) if runner.revision.chain.throughput else None
            )
            view = View(layout, machine.policy, routers, times, current, outcasts, machine.drained, aims)
            if proposal := runner.watch.scalers[tier.function].step(tier, view, now):
                runner.issue(proposal)
                return


def _layout(runner: ChainRunner) -> Layout:
    assert isinstance(runner.machine.layout, Layout)
    return runner.machine.layout


async def _ask(runner: ChainRunner, stage: str, heard: Heard, roster: Roster | None) -> None:
    node, term = heard.head
    try:
        with suppress(FlowkeelError, ValidationError):
            # Until it has this term, a node may still have an earlier instance's state under the same name.
            report = runner.machine.fresh_report(node, time.monotonic())
            if not (
                report and (role := report.status.role(stage)) and (role.role, role.term) == ("head", term)
            ):
                return
            link, deployment = runner.link_to(node), runner.revision.deployment
            if roster:
                await link.ask(
                    "write", deployment, handler=f"{stage}/Sharing.roster", value=roster.for_routers()
                )
            heard.status = SharingStatus.model_validate_json(
                await link.read(deployment, f"{stage}/Sharing.status") or ""
            )
            heard.time = time.monotonic()
    finally:
        heard.asking = False
