"""The operations of the API. All of them run on the controller's event loop."""

import asyncio
import itertools
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import TypeVar
from weakref import WeakValueDictionary

from flowkeel.chain import live
from flowkeel.chain.bundle import Bundle
from flowkeel.chain.composer import FIRST_FABRIC_PORT, NodeFacts
from flowkeel.chain.model import Chain
from flowkeel.control import modes
from flowkeel.control.background import progress
from flowkeel.control.fleet import Fleet
from flowkeel.control.layout import Reason, Router
from flowkeel.control.link import AgentLink, gather
from flowkeel.control.live import change_live, try_live
from flowkeel.control.planning.planner import StoredPlan
from flowkeel.control.planning.statement import aims_of
from flowkeel.control.revisions import ALWAYS, Condition
from flowkeel.control.runner import ChainRunner
from flowkeel.control.splice import Splice
from flowkeel.control.store import Revision, Store, StoredChain
from flowkeel.errors import ConflictError, FlowkeelError, NotFoundError, Problem
from flowkeel.names import MAX_NODES, natural_order
from flowkeel.schema import Action, ApplyResult, ChainStatus, History, NodeStatus, Status

log = logging.getLogger(__name__)

_SETTLE_TIMEOUT = 10.0

T = TypeVar("T")
U = TypeVar("U")
_Nodes = list[tuple[AgentLink, NodeFacts]]


class Service:
    def __init__(self, store: Store, fleet: Fleet) -> None:
        self._store = store
        self._fleet = fleet
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._deploying = asyncio.Lock()
        """Addresses and ports are claimed by one chain at a time."""

    async def status(self, tenant: str | None = None) -> Status:
        """A tenant sees its own chains, and no nodes."""
        return Status(chains=await self.chains(tenant), nodes=[] if tenant else await self.nodes())

    async def chains(self, tenant: str | None = None) -> list[ChainStatus]:
        runners = (runner for _, runner in sorted(self._fleet.runners.items()))
        return await _each(
            ChainRunner.status, [r for r in runners if tenant in (None, r.revision.chain.tenant)]
        )

    async def nodes(self) -> list[NodeStatus]:
        return await _each(self._fleet.node, sorted(self._fleet.names, key=natural_order))

    async def node(self, name: str) -> NodeStatus:
        self._fleet.require_node(name)
        return self._fleet.node(name)

    async def chain(self, name: str) -> ChainStatus:
        return self._fleet.runner(name).status()

    async def history(self, chain: str | None, limit: int) -> History:
        if chain is not None and self._store.latest(chain) == (0, 0):
            raise NotFoundError(f"there has been no chain called {chain!r}")
        return History(history=self._store.history(chain, limit))

    async def apply(
        self, bundle: Bundle, *, discard_state: bool, condition: Condition = ALWAYS
    ) -> ApplyResult:
        name = bundle.chain.name
        async with self._turn(name):
            running = self._fleet.runners.get(name)
            condition.check(name, running.revision if running else None, bundle)
            if running and running.revision.bundle == bundle:
                return ApplyResult(result="unchanged", chain=running.status())
            if running and running.revision.bundle.differs_only_in_waivers(bundle):
                revision = replace(running.revision, bundle=bundle)
                self._store.update_spec(revision, Reason(kind="waived", message="the waivers were changed"))
                running.revision = revision
                return ApplyResult(result="updated", chain=running.status())
            if running and not discard_state:
                self._require_live(running, bundle)
                await self._fleet.planner.check(running, bundle.chain)
                if live.splices(running.revision.bundle, bundle):
                    await Splice(self._store, self._fleet, running, bundle).run()
                    return ApplyResult(result="updated", chain=await _settled(running))
                progress("checking the change on every node, and then switching each to it")
                await change_live(self._store, self._fleet, running, bundle)
                return ApplyResult(result="updated", chain=running.status())
            async with (
                self._deploying,
                self._fleet.planner.turn if bundle.chain.throughput else nullcontext(),
            ):
                self._require_own_addresses(bundle.chain)
                nodes = await self._suitable_nodes(bundle.chain)
                plan = await self._plan(bundle.chain, nodes)
                progress("starting a router on each node")
                runner = await self._deploy(self._next_revision(bundle), nodes, plan)
        return ApplyResult(result="replaced" if running else "created", chain=await _settled(runner))

    async def rehearse(self, bundle: Bundle, *, discard_state: bool, condition: Condition = ALWAYS) -> Action:
        """Refuses what `apply` would refuse before it starts a router, and says what it would do."""
        chain = bundle.chain
        async with self._turn(chain.name):
            running = self._fleet.runners.get(chain.name)
            condition.check(chain.name, running.revision if running else None, bundle)
            if running and running.revision.bundle.differs_only_in_waivers(bundle):
                return "none" if running.revision.bundle == bundle else "update"
            if running and not discard_state:
                self._require_live(running, bundle)
                await self._fleet.planner.check(running, bundle.chain)
                if live.splices(running.revision.bundle, bundle):
                    Splice(self._store, self._fleet, running, bundle).check()
                else:
                    await try_live(self._fleet, running, bundle)
                return "update"
            self._require_own_addresses(chain)
            await self._plan(chain, await self._suitable_nodes(chain))
            return "replace" if running else "create"

    async def delete(self, name: str, condition: Condition = ALWAYS) -> None:
        async with self._turn(name):
            runner = self._fleet.runner(name)
            condition.check(name, runner.revision)
            self._store.delete(name, Reason(kind="deleted", message=f"{name} was deleted"))
            self._fleet.forget(name)
            self._fleet.planner.keep(name, None)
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

    def _turn(self, name: str) -> asyncio.Lock:
        """A change that takes minutes holds up no other chain."""
        return self._turns.setdefault(name, asyncio.Lock())

    def _require_live(self, running: ChainRunner, bundle: Bundle) -> None:
        if obstacles := live.obstacles(running.revision.bundle, bundle):
            raise ConflictError(
                f"{running.name} is running and differs in what cannot change live: {', '.join(obstacles)}. "
                "Replacing it breaks its connections; to do so anyway, apply with --discard-state"
            )

    def _require_own_addresses(self, chain: Chain) -> None:
        def claims(of: Chain) -> set[tuple[str, int | None, str]]:
            return {(s.interface, s.vlan, str(a.ip)) for s in of.sides.values() for a in s.address}

        for runner in self._fleet.runners.values():
            other = runner.revision.chain
            if other.name != chain.name and chain.site and other.site == chain.site:
                raise ConflictError(
                    f"chain {other.name} is already site {chain.site.number} of {chain.site.group}"
                )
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

    async def _plan(self, chain: Chain, nodes: _Nodes) -> StoredPlan | None:
        usable = [facts.name for _, facts in nodes if facts.name not in self._fleet.drained]
        return await self._fleet.planner.make(chain, usable) if chain.throughput else None

    async def _deploy(self, revision: Revision, nodes: _Nodes, plan: StoredPlan | None) -> ChainRunner:
        """Starts the new routers beside any old ones, which forward until the new revision is stored."""
        name = revision.chain.name
        self._fleet.on_trial.add(revision.deployment)
        try:
            routers = await self._start_routers(revision, nodes)
            await self._store.stage(revision.bundle)
            # The old revision may have failed over meanwhile.
            epoch = self._store.latest(name)[1] + 1
            revision = replace(revision, first_epoch=epoch)
            others = self._fleet.others(name, revision.chain.nodes)
            layout = modes.first_layout(
                revision,
                routers,
                self._fleet.drained,
                others,
                time.monotonic(),
                self._fleet.domains,
                aims_of(plan.plan) if plan else None,
            )
            message = f"revision {revision.number} began, with empty state, on {', '.join(layout.names)}"
            self._store.add_revision(revision, layout, Reason(kind="applied", message=message))
            log.info("%s: epoch %d: %s", name, epoch, message)
            self._fleet.planner.keep(name, plan)
            old = self._fleet.runners.get(name)
            runner = self._fleet.run(StoredChain(revision, layout, paused=bool(old and old.machine.paused)))
        finally:
            self._fleet.on_trial.remove(revision.deployment)
            self._fleet.reconcile()
        runner.broadcast()
        return runner

    async def _suitable_nodes(self, chain: Chain) -> _Nodes:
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
        return [(links[facts.name], facts) for facts in suitable[:MAX_NODES]]

    async def _start_routers(self, revision: Revision, nodes: _Nodes) -> list[Router]:
        chain = revision.chain
        routers, failures = await gather(link.start(revision, facts) for link, facts in nodes)
        if failures:
            raise FlowkeelError(f"{chain.name} would not start, so nothing was changed", failures)
        return routers


async def _settled(runner: ChainRunner) -> ChainStatus:
    deadline = time.monotonic() + _SETTLE_TIMEOUT
    while not (status := runner.status()).settled and time.monotonic() < deadline:
        progress(f"waiting for protection: {'; '.join(status.problems)}")
        await asyncio.sleep(0.02)
    return status


async def _each(describe: Callable[[T], U], items: list[T]) -> list[U]:
    """Gives way every millisecond, so that no failover waits for a report on a thousand chains."""
    found, since = [], time.monotonic()
    for item in items:
        found.append(describe(item))
        if time.monotonic() - since > 0.001:
            await asyncio.sleep(0)
            since = time.monotonic()
    return found
