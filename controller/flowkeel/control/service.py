"""The operations of the API. All of them run on the controller's event loop."""

import asyncio
import itertools
import logging
import re
import secrets
import time
from dataclasses import replace

from flowkeel.chain import live
from flowkeel.chain.bundle import Bundle
from flowkeel.chain.composer import FIRST_FABRIC_PORT
from flowkeel.chain.model import Chain
from flowkeel.control import modes
from flowkeel.control.fleet import Fleet
from flowkeel.control.layout import Reason, Router
from flowkeel.control.link import gather
from flowkeel.control.live import change_live
from flowkeel.control.runner import ChainRunner
from flowkeel.control.store import Revision, Store, StoredChain
from flowkeel.errors import ConflictError, FlowkeelError, InputError, NotFoundError, Problem
from flowkeel.names import MAX_NODES, natural_order
from flowkeel.schema import ApplyResult, ChainStatus, HandlerValue, History, Status

log = logging.getLogger(__name__)

_SETTLE_TIMEOUT = 10.0
_HANDLER = re.compile(r"(?:(?P<element>[\w@]+(?:/[\w@]+)*)\.)?(?P<handler>\w+)", re.ASCII)


class Service:
    def __init__(self, store: Store, fleet: Fleet) -> None:
        self._store = store
        self._fleet = fleet
        self._changing = asyncio.Lock()

    async def status(self) -> Status:
        runners = [self._fleet.runners[name] for name in sorted(self._fleet.runners)]
        nodes = [self._fleet.node(name) for name in sorted(self._fleet.names, key=natural_order)]
        return Status(chains=[runner.status() for runner in runners], nodes=nodes)

    async def chain(self, name: str) -> ChainStatus:
        return self._fleet.runner(name).status()

    async def history(self, chain: str | None, limit: int) -> History:
        if chain is not None and self._store.latest(chain) == (0, 0):
            raise NotFoundError(f"there has been no chain called {chain!r}")
        return History(history=self._store.history(chain, limit))

    async def apply(self, bundle: Bundle, *, discard_state: bool) -> ApplyResult:
        name = bundle.chain.name
        async with self._changing:
            running = self._fleet.runners.get(name)
            if running and running.revision.bundle == bundle:
                return ApplyResult(result="unchanged", chain=running.status())
            if running and _differ_in_waivers(running.revision.bundle, bundle):
                revision = replace(running.revision, bundle=bundle)
                self._store.update_spec(revision, Reason(kind="waived", message="the waivers were changed"))
                running.revision = revision
                return ApplyResult(result="updated", chain=running.status())
            if running and not discard_state:
                if obstacles := live.obstacles(running.revision.bundle, bundle):
                    raise ConflictError(
                        f"{name} is running and differs in what cannot change live: {', '.join(obstacles)}. "
                        "Replacing it breaks its connections; to do so anyway, apply with --discard-state"
                    )
                await change_live(self._store, self._fleet, running, bundle)
                return ApplyResult(result="updated", chain=running.status())
            self._require_own_addresses(bundle.chain)
            runner = await self._deploy(self._next_revision(bundle))
        deadline = time.monotonic() + _SETTLE_TIMEOUT
        while not runner.status().settled and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        return ApplyResult(result="replaced" if running else "created", chain=runner.status())

    async def delete(self, name: str) -> None:
        async with self._changing:
            runner = self._fleet.runner(name)
            self._store.delete(name, Reason(kind="deleted", message=f"{name} was deleted"))
            runner.retire()
            del self._fleet.runners[name]
            self._fleet.reconcile()
            log.info("%s: deleted", name)

    async def set_paused(self, name: str, paused: bool) -> ChainStatus:
        runner = self._fleet.runner(name)
        if runner.machine.paused != paused:
            kind = "paused" if paused else "resumed"
            self._store.set_paused(name, paused, Reason(kind=kind, message=f"automatic failover was {kind}"))
            runner.machine.paused = paused
            log.info("%s: %s", name, kind)
        return runner.status()

    async def read(self, name: str, function: str, handler: str, parameter: str = "") -> HandlerValue:
        """`handler` is HANDLER, or ELEMENT.HANDLER for an element inside the function."""
        runner = self._fleet.runner(name)
        if function not in runner.machine.policy.functions:
            raise NotFoundError(f"{name} has no function called {function!r}")
        if not (match := _HANDLER.fullmatch(handler)):
            raise InputError(f"{handler!r} is neither HANDLER nor ELEMENT.HANDLER")
        link = runner.link_to(runner.machine.layout.active(function))
        element = f"{function}/{match['element']}" if match["element"] else function
        value = await link.read(runner.revision.deployment, f"{element}.{match['handler']}", parameter)
        if value is None:
            raise NotFoundError(f"{function} has no read handler {handler!r}")
        return HandlerValue(node=link.name, value=value)

    def _require_own_addresses(self, chain: Chain) -> None:
        def claims(of: Chain) -> set[tuple[str, int | None, str]]:
            return {(s.interface, s.vlan, str(a.ip)) for s in of.sides.values() for a in s.address}

        for runner in self._fleet.runners.values():
            other = runner.revision.chain
            apart = chain.nodes and other.nodes and set(chain.nodes).isdisjoint(other.nodes)
            if other.name != chain.name and not apart and (shared := claims(chain) & claims(other)):
                interface, _, address = shared.pop()
                raise ConflictError(f"chain {other.name} already answers for {address} on {interface}")

    def _next_revision(self, bundle: Bundle) -> Revision:
        name = bundle.chain.name
        number, epoch = self._store.latest(name)
        taken = {runner.revision.port for runner in self._fleet.runners.values() if runner.name != name}
        return Revision(
            bundle=bundle,
            number=number + 1,
            deployment=f"{name}-{number + 1}-{secrets.token_hex(4)}",
            port=next(port for port in itertools.count(FIRST_FABRIC_PORT) if port not in taken),
            first_epoch=epoch + 1,
            frame_key=secrets.token_hex(16) if bundle.chain.protection.authenticate else None,
        )

    async def _deploy(self, revision: Revision) -> ChainRunner:
        """Starts the new routers beside any old ones, which forward until the new revision is stored."""
        name = revision.chain.name
        self._fleet.on_trial.add(revision.deployment)
        try:
            routers = await self._start_routers(revision)
            # The old revision may have failed over meanwhile.
            epoch = self._store.latest(name)[1] + 1
            revision = replace(revision, first_epoch=epoch)
            layout = modes.first_layout(
                revision, routers, self._fleet.drained, self._fleet.others(name), time.monotonic()
            )
            message = f"revision {revision.number} began, with empty state, on {', '.join(layout.names)}"
            self._store.add_revision(revision, layout, Reason(kind="applied", message=message))
            log.info("%s: epoch %d: %s", name, epoch, message)
            old = self._fleet.runners.get(name)
            runner = self._fleet.run(StoredChain(revision, layout, paused=bool(old and old.machine.paused)))
        finally:
            self._fleet.on_trial.remove(revision.deployment)
            self._fleet.reconcile()
        runner.broadcast()
        return runner

    async def _start_routers(self, revision: Revision) -> list[Router]:
        chain = revision.chain
        wanted = chain.nodes or sorted(self._fleet.links, key=natural_order)
        links = {name: link for name in wanted if (link := self._fleet.links.get(name)) and link.alive}
        suitable, unsuitable = await gather(link.inspect(chain) for link in links.values())
        needed = chain.protection.replicas + 1
        if len(suitable) < needed:
            absent = [
                Problem(f"the agent on {name} is not connected") for name in wanted if name not in links
            ]
            message = f"{chain.name} needs {needed} usable node(s), and has {len(suitable)}"
            raise ConflictError(message, absent + unsuitable)
        routers, failures = await gather(links[f.name].start(revision, f) for f in suitable[:MAX_NODES])
        if failures:
            raise FlowkeelError(f"{chain.name} would not start, so nothing was changed", failures)
        return routers


def _differ_in_waivers(first: Bundle, second: Bundle) -> bool:
    return first.files == second.files and first.chain.without_waivers() == second.chain.without_waivers()
