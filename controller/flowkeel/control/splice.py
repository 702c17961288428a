"""Adds functions to a running chain, or removes some, while the others keep their state.

A router runs those functions of its graph that the layout names. So to add one, each router in turn is
emptied by planned moves and restarted with the larger graph, which changes nothing for the traffic. One
layout, stored with the revision, then puts the function in the path. To remove one, that layout is enough.
"""

import asyncio
import secrets
import time
from collections.abc import Callable
from dataclasses import replace

from flowkeel.chain.bundle import Bundle
from flowkeel.control import placement
from flowkeel.control.background import progress
from flowkeel.control.effects import Propose
from flowkeel.control.fleet import Fleet
from flowkeel.control.layout import Layout, Reason
from flowkeel.control.runner import ChainRunner
from flowkeel.control.store import Revision, Store
from flowkeel.errors import ConflictError, FlowkeelError, Problem

_POLL = 0.02
_PATIENCE = 70.0
"""For a step in which no move is under way. A router has 60 s to start."""
_MAX_EPOCHS = 200
"""For one step. Moves that are abandoned would otherwise be tried for ever."""


class Splice:
    def __init__(self, store: Store, fleet: Fleet, runner: ChainRunner, bundle: Bundle) -> None:
        self._store = store
        self._fleet = fleet
        self._runner = runner
        self._machine = runner.machine
        self._old = runner.revision
        self._new = replace(self._old, bundle=bundle, number=self._old.number + 1)
        before, after = ([f.name for f in r.chain.functions] for r in (self._old, self._new))
        self._adding = len(after) > len(before)
        self._names = ", ".join(name for name in (*before, *after) if (name in before) != (name in after))

    def check(self) -> None:
        """Raises if the change cannot begin."""
        self._require_unpaused()
        now = time.monotonic()
        for node in self._machine.layout.names if self._needs_new_routers() else ():
            if self._runner.link_to(node).graphs is None:
                raise ConflictError(f"the agent on {node} is too old to restart its router: upgrade it")
            try:
                self._machine.require_room_without(node, now)
            except ConflictError as error:
                raise ConflictError(f"{node} must be emptied to restart its router, but {error}") from None

    async def run(self) -> None:
        self.check()
        await self._store.stage(self._new.bundle)
        try:
            if self._needs_new_routers():
                self._new = replace(self._new, graph=secrets.token_hex(8))
                self._begin(self._new if self._adding else replace(self._old, graph=self._new.graph))
            while True:
                await self._until(self._unrest)
                if (node := self._next_node()) is None:
                    break
                await self._restart(node)
            self._commit()
        except FlowkeelError as error:
            message = f"{self._runner.name} would not take the change, so it has the functions that it had"
            raise FlowkeelError(message, [Problem(error.message)]) from None
        finally:
            self._runner.coming = self._machine.emptying = None
            self._fleet.reconcile()

    def _needs_new_routers(self) -> bool:
        now = time.monotonic()
        reports = (self._machine.fresh_report(node, now) for node in self._machine.layout.names)
        return self._adding or any(report and not report.status.partial_layouts for report in reports)

    def _begin(self, coming: Revision) -> None:
        message = f"the routers restart one by one, to {'add' if self._adding else 'remove'} {self._names}"
        layout = placement.with_streams(self._layout())
        self._runner.issue(Propose(layout, (Reason(kind="splicing", message=message),)))
        self._runner.coming = coming
        self._fleet.reconcile()

    def _next_node(self) -> str | None:
        """A spare goes first: it shows at no risk whether the new graph starts."""
        layout = self._machine.layout
        links = [self._runner.link_to(node) for node in layout.names] if self._runner.coming else []
        return min((k.name for k in links if self._runner.is_outdated(k)), key=layout.roles, default=None)

    async def _restart(self, node: str) -> None:
        machine, deployment = self._machine, self._old.deployment

        def occupied() -> str | None:
            if not machine.layout.roles(node):
                return self._unrest()
            # Just after a new epoch, the nodes that have not reported in it would not count as room.
            if not (unrest := self._unrest()):
                machine.require_room_without(node, time.monotonic())
            return f"emptying {node}: {unrest or machine.drain_obstacle(node, time.monotonic())}"

        def away() -> str | None:
            if self._fleet.links.get(node) is not link or not link.alive:
                return None  # The chain does without it, as after any failure.
            if why := link.problems.get(deployment):
                raise FlowkeelError(why)
            back = machine.layout.router(node) not in (None, former)
            return None if back else f"restarting the router on {node}"

        machine.emptying = node
        await self._until(occupied)
        machine.emptying = None
        if (former := machine.layout.router(node)) is None:
            return
        link = self._runner.link_to(node)
        reason = Reason(kind="restarting", node=node, message=f"{node} is empty, and restarts its router")
        self._store.record(self._runner.name, reason)
        link.problems.pop(deployment, None)
        link.remove(deployment)
        self._fleet.reconcile()
        await self._until(away)

    def _commit(self) -> None:
        now = time.monotonic()
        for node in self._machine.layout.names:
            if not ((status := self._machine.current_status(node, now)) and status.partial_layouts):
                raise ConflictError(f"the router on {node} is too old to change its functions: upgrade it")
        policy = placement.policy_of(self._new.chain, self._fleet.domains)
        layout = placement.splice(policy, self._layout(), self._machine.drained)
        done = "added" if self._adding else "removed"
        message = f"revision {self._new.number} {done} {self._names}, and the others kept their state"
        self._runner.issue(Propose(layout, (Reason(kind="spliced", message=message),)), self._new)

    def _unrest(self) -> str | None:
        layout, now = self._machine.layout, time.monotonic()
        if move := layout.move:
            return f"moving {move.function} from {move.source} to {move.target}"
        silent = [node for node in layout.names if not self._machine.current_status(node, now)]
        return f"waiting for {silent[0]} to report" if silent else None

    async def _until(self, obstacle: Callable[[], str | None]) -> None:
        """Returns without giving way once there is no obstacle, so the caller acts on what was checked."""
        since, first_epoch = time.monotonic(), self._machine.layout.epoch
        while True:
            self._require_unpaused()
            if (why := obstacle()) is None:
                return
            progress(why)
            if self._machine.layout.move:
                since = time.monotonic()
            if time.monotonic() - since > _PATIENCE or self._machine.layout.epoch - first_epoch > _MAX_EPOCHS:
                raise FlowkeelError(f"gave up {why}")
            self._runner.probe()  # Each report may take a move a step further.
            await asyncio.sleep(_POLL)

    def _require_unpaused(self) -> None:
        if self._machine.paused:
            raise ConflictError(f"{self._runner.name} is paused, so its functions cannot change")

    def _layout(self) -> Layout:
        assert isinstance(self._machine.layout, Layout)
        return self._machine.layout
