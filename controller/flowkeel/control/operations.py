"""What an operator asks of running chains: verify, switchover, failover and drain."""

import asyncio
import logging
import time
from collections.abc import Callable

from flowkeel.control.audit import verify
from flowkeel.control.background import progress
from flowkeel.control.fleet import Fleet
from flowkeel.control.layout import Reason
from flowkeel.control.runner import ChainRunner
from flowkeel.control.store import Store
from flowkeel.errors import ConflictError, FlowkeelError, NotFoundError
from flowkeel.schema import ChainStatus, NodeStatus, SwitchoverResult, Verdict

log = logging.getLogger(__name__)

_PATIENCE = 2.0
"""How long an obstacle may take to pass by itself before a request is refused."""
_SETTLE_TIMEOUT = 10.0
_POLL = 0.02


class Operations:
    def __init__(self, store: Store, fleet: Fleet) -> None:
        self._store = store
        self._fleet = fleet

    async def verify(self, name: str) -> Verdict:
        progress("comparing the copies")
        return await verify(self._fleet.runner(name))

    async def switchover(self, name: str, function: str, target: str | None) -> SwitchoverResult:
        """Returns when the move has ended."""
        runner = self._fleet.runner(name)
        machine = runner.machine
        if function not in machine.functions:
            raise NotFoundError(f"{name} has no function called {function!r}")
        if target is not None:
            self._fleet.require_node(target)

        def there_already() -> bool:
            return machine.layout.move is None and machine.layout.active(function) == target

        def begin() -> None:
            if not there_already():
                runner.issue(machine.switchover(function, target, time.monotonic()))

        await _patiently(begin)
        if (move := machine.layout.move) is None:
            return SwitchoverResult(result="unchanged", function=function, chain=runner.status())
        ending = runner.end_of_move()
        while not ending.done():
            if runner.retired:
                raise ConflictError(f"{name} was deleted or replaced while {function} was moving")
            if machine.paused:
                raise ConflictError(
                    f"{name} was paused; the move to {move.target} goes on when it is resumed"
                )
            copying = move.target in runner.status().function(function).learners
            progress(f"{'copying' if copying else 'handing'} {function} to {move.target}")
            await asyncio.sleep(_POLL)
        if ending.result().kind == "abandoned":
            raise FlowkeelError(ending.result().message)
        return SwitchoverResult(result="moved", function=function, chain=await _settled(runner))

    async def failover(self, name: str, node: str) -> ChainStatus:
        runner = self._fleet.runner(name)
        self._fleet.require_node(node)
        runner.issue(runner.machine.evict(node, time.monotonic()))
        return await _settled(runner)

    async def drain(self, node: str) -> NodeStatus:
        """Returns at once. The chains empty the node, and carry on with that after a restart."""
        self._fleet.require_node(node)

        def check() -> None:
            for runner in self._fleet.runners.values():
                try:
                    runner.machine.require_room_without(node, time.monotonic())
                except ConflictError as error:
                    raise ConflictError(f"cannot drain {node} of {runner.name}: {error.message}") from None

        if node not in self._fleet.drained:
            await _patiently(check)
        return self._set_drained(node, True, Reason(kind="drained", node=node, message=f"{node} is drained"))

    async def empty(self, node: str) -> NodeStatus:
        """Drains a node, and returns when it has no role and its chains forward."""
        status = await self.drain(node)
        while status.roles:
            progress("; ".join([f"{node} has {status.roles} role(s) left", *status.problems]))
            await asyncio.sleep(5 * _POLL)
            if node not in self._fleet.drained:
                raise ConflictError(f"the drain of {node} was undone")
            status = self._fleet.node(node)
        for runner in [self._fleet.runners[name] for name in status.chains]:
            await _settled(runner)
        return status

    async def undrain(self, node: str) -> NodeStatus:
        self._fleet.require_node(node)
        reason = Reason(kind="undrained", node=node, message=f"{node} may take roles again")
        return self._set_drained(node, False, reason)

    def _set_drained(self, node: str, drained: bool, reason: Reason) -> NodeStatus:
        if drained != (node in self._fleet.drained):
            chains = [runner.name for runner in self._fleet.runners.values() if runner.may_use(node)]
            self._store.set_drained(node, drained, chains, reason)
            (self._fleet.drained.add if drained else self._fleet.drained.remove)(node)
            log.info("%s", reason.message)
        return self._fleet.node(node)


async def _patiently(attempt: Callable[[], None]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            return attempt()
        except ConflictError as error:
            if time.monotonic() >= deadline:
                raise
            progress(f"waiting: {error.message}")
        await asyncio.sleep(_POLL)


async def _settled(runner: ChainRunner) -> ChainStatus:
    """The status once traffic flows in the new layout."""
    deadline = time.monotonic() + _SETTLE_TIMEOUT
    while not (status := runner.status()).forwarding and time.monotonic() < deadline:
        progress(f"waiting for {runner.name} to forward")
        await asyncio.sleep(_POLL)
    return status
