"""The connected agents: accepts them, passes on what they say, and keeps their routers as the store wants."""

import asyncio
import logging
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from flowkeel.control.instances.coordinator import Coordinator
from flowkeel.control.link import AgentLink, Inventory
from flowkeel.control.machine import Machine
from flowkeel.control.planning.planner import Planner
from flowkeel.control.provider.registry import Registry
from flowkeel.control.runner import ChainRunner
from flowkeel.control.store import Store, StoredChain
from flowkeel.errors import FlowkeelError, NotFoundError, UnavailableError
from flowkeel.names import NAME, NAME_RULE
from flowkeel.schema import NodeStatus
from flowkeel.wire import ON_STANDBY, PING_INTERVAL, REPORT_INTERVAL, Connection, Encryption, Message

log = logging.getLogger(__name__)

_RETRY_INTERVAL = 5.0
_CHORE_INTERVAL = 2.0
_REPORTS_PER_SECOND = 1000
"""From all routers together. Beyond this, each reports less often."""
_LONGEST_REPORT_INTERVAL = 1.0
"""Well within `machine.FRESH`."""


class Fleet:
    def __init__(self, store: Store, token: str) -> None:
        self.links: dict[str, AgentLink] = {}
        self.drained: set[str] = set()
        self.domains: dict[str, str] = {}
        self.runners: dict[str, ChainRunner] = {}
        self.on_trial: set[str] = set()
        """Deployments that an `apply` has started and not yet stored."""
        self._by_node: defaultdict[str | None, dict[str, ChainRunner]] = defaultdict(dict)
        """The chains that name each node. Those that name none are under None."""
        self.registry = Registry(store)
        self.planner = Planner(store, self.runners, self.links, self.domains)
        self.chores: list[Callable[[], Awaitable[None]]] = []
        """Done every few seconds while this controller leads."""
        self._store = store
        self._token = token
        self._tasks: set[asyncio.Task[None]] = set()
        self._providing: set[tuple[AgentLink, str]] = set()
        self._report_interval = REPORT_INTERVAL
        self._coordinator = Coordinator(store, self.runners)
        if store.role.leading:
            self._lead()

    def run(self, stored: StoredChain) -> ChainRunner:
        """Takes charge of a chain, in place of any earlier revision."""
        name, nodes = stored.revision.chain.name, stored.revision.chain.nodes
        self.forget(name)
        runner = self.runners[name] = ChainRunner(
            stored, self._store, self.links, self.drained, partial(self.others, name, nodes), self.domains
        )
        for node in nodes or (None,):
            self._by_node[node][name] = runner
        return runner

    def forget(self, name: str) -> None:
        if runner := self.runners.pop(name, None):
            runner.retire()
            for node in runner.revision.chain.nodes or (None,):
                del self._by_node[node][name]

    def runners_on(self, nodes: Collection[str]) -> list[ChainRunner]:
        """Those that may use any of the nodes."""
        found: dict[str, ChainRunner] = {}
        for node in (None, *nodes):
            found |= self._by_node.get(node, {})
        return list(found.values())

    def others(self, name: str, nodes: Collection[str] = ()) -> list[Machine[Any]]:
        """The decisions of the chains with which this one may share nodes: its `nodes`, or else any."""
        runners = self.runners_on(nodes) if nodes else self.runners.values()
        return [runner.machine for runner in runners if runner.name != name]

    @property
    def names(self) -> set[str]:
        """Every node that is connected, admitted to a chain, or drained."""
        admitted = (name for runner in self.runners.values() for name in runner.machine.layout.names)
        return {*self.links, *admitted, *self.drained}

    def runner(self, name: str) -> ChainRunner:
        if name not in self.runners:
            raise NotFoundError(f"there is no chain called {name!r}")
        return self.runners[name]

    def require_node(self, name: str) -> None:
        if name not in self.names:
            raise NotFoundError(f"there is no node called {name!r}")

    def node(self, name: str) -> NodeStatus:
        runners = sorted(self.runners_on([name]), key=lambda runner: runner.name)
        link = self.links.get(name)
        failed = link.problems if link else {}
        problems = [f"{r.name}: {why}" for r in runners if (why := failed.get(r.revision.deployment))]
        for runner in runners if name in self.drained else ():
            machine = runner.machine
            if machine.layout.roles(name) and (why := machine.drain_obstacle(name, time.monotonic())):
                problems.append(f"{runner.name}: not empty yet: {why}")
        return NodeStatus(
            name=name,
            connected=link is not None and link.alive,
            host=link.host if link else None,
            hosts=list(link.hosts) if link else [],
            chains=[runner.name for runner in runners if runner.machine.layout.router(name)],
            problems=problems,
            drained=name in self.drained,
            domain=self.domains.get(name),
            capacity=link.capacity if link else {},
            roles=sum(runner.machine.layout.roles(name) for runner in runners),
        )

    async def serve_agent(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, encryption: Encryption | None = None
    ) -> None:
        connection = Connection(reader, writer)
        link = None
        try:
            link = await self._welcome(connection, encryption)
            while True:
                self._dispatch(link, await connection.receive())
        except (OSError, ValueError, KeyError, TypeError, UnavailableError) as error:
            if str(error) != ON_STANDBY:
                log.warning("agent %s: %s", link.name if link else writer.get_extra_info("peername"), error)
        finally:
            connection.close()
            if link:
                link.close()
                if self.links.get(link.name) is link:
                    del self.links[link.name]

    async def maintain(self) -> None:
        await asyncio.gather(
            self._store.campaign(self._lead, self._stand_by),
            self._tend(),
            self._coordinator.run(),
            self._do_chores(),
            self.planner.run(),
        )

    def _lead(self) -> None:
        self.drained.update(self._store.drained())
        self.domains.update(self._store.domains())
        for stored in self._store.chains():
            self.run(stored)
        self._coordinator.lead()
        self.registry.lead()
        self.planner.lead()
        self._pace_reports()

    def _stand_by(self) -> None:
        """Forgets everything. The agents look for the next leader."""
        for runner in self.runners.values():
            runner.retire()
        for link in self.links.values():
            link.close()
        for known in (self.runners, self._by_node, self.links, self.drained, self.domains):
            known.clear()
        self._coordinator.stand_by()
        self.registry.stand_by()
        self.planner.stand_by()

    async def _do_chores(self) -> None:
        while True:
            await asyncio.sleep(_CHORE_INTERVAL)
            for chore in self.chores if self._store.role.leading else ():
                with suppress(FlowkeelError):  # The leadership has just ended.
                    await chore()

    async def _tend(self) -> None:
        """Pings the agents, and tries again to start the routers that would not."""
        retried_at = time.monotonic()
        while True:
            await asyncio.sleep(PING_INTERVAL)
            for link in self.links.values():
                link.connection.send("ping", report_interval=self._report_interval)
            if time.monotonic() - retried_at >= _RETRY_INTERVAL:
                retried_at = time.monotonic()
                self._pace_reports()
                await self._reconcile_gently()

    def _pace_reports(self) -> None:
        """Only routine ones. An event, a layout or a probe is answered at once."""
        routers = sum(len(runner.machine.layout.nodes) for runner in self.runners.values())
        wanted = max(routers / _REPORTS_PER_SECOND, REPORT_INTERVAL)
        self._report_interval = min(wanted, _LONGEST_REPORT_INTERVAL)

    async def _reconcile_gently(self) -> None:
        """Gives way after each node, so that no failover waits for all."""
        for name in list(self.links):
            with suppress(UnavailableError):
                if link := self.links.get(name):
                    self._reconcile(link)
            await asyncio.sleep(0)

    def reconcile(self) -> None:
        with suppress(UnavailableError):  # The leadership has just ended.
            for link in self.links.values():
                self._reconcile(link)

    async def _welcome(self, connection: Connection, encryption: Encryption | None) -> AgentLink:
        name = await connection.greet_agent(self._token, encryption)
        inventory = Inventory.model_validate(await connection.receive())
        if not re.fullmatch(NAME, name):
            raise connection.refuse(f"bad node name: {NAME_RULE}")
        if not self._store.role.leading:
            raise connection.refuse(ON_STANDBY)
        if earlier := self.links.get(name):
            if earlier.alive:
                raise connection.refuse(f"another agent called {name} is connected")
            earlier.close()
        self._set_domain(name, inventory.domain)
        link = self.links[name] = AgentLink(name, connection, inventory)
        log.info("agent %s connected", name)
        connection.send("welcome", report_interval=self._report_interval)
        self._reconcile(link)
        return link

    def _set_domain(self, node: str, domain: str | None) -> None:
        """It is stored, so that it is known while the node's agent is away."""
        if self.domains.get(node) != domain:
            self._store.set_domain(node, domain)
            self.domains.pop(node, None)
            self.domains.update({node: domain} if domain else {})

    def _dispatch(self, link: AgentLink, message: Message) -> None:
        link.heard_at = time.monotonic()
        if message["type"] == "reply":
            link.on_reply(message)
        elif "deployment" in message:
            runner = self.runners.get(link.routers.get(message["deployment"], ""))
            if runner and runner.revision.deployment == message["deployment"]:
                if message["type"] == "report":
                    link.configurations[message["deployment"]] = message.get("configuration")
                runner.on_message(link.name, message)
                if message["type"] == "exit":
                    link.problems[message["deployment"]] = str(message.get("message"))
                elif message["type"] == "report" and not runner.is_stale(link):
                    link.problems.pop(message["deployment"], None)
            elif (
                message["type"] == "report"
                and message["status"].get("epoch") == 0
                and message["deployment"] in link.routers.keys() - self.on_trial
            ):
                # A controller died during a chain's first apply. With no layout, this never carried traffic.
                link.remove(message["deployment"])

    def _reconcile(self, link: AgentLink) -> None:
        """A router of the right deployment is left alone, even if this version composes differently."""
        for deployment, chain in list(link.routers.items()):
            runner = self.runners.get(chain)
            if deployment in self.on_trial or (runner and runner.revision.deployment == deployment):
                continue
            # A controller started on an empty data directory by mistake must not stop anyone's traffic.
            if runner or self._store.latest(chain) != (0, 0):
                self._store.when_durable(partial(link.remove, deployment))
        for runner in self.runners_on([link.name]):
            deployment = runner.revision.deployment
            idle = (link, deployment) not in self._providing
            if idle and runner.is_outdated(link) and link.name not in runner.machine.layout.names:
                link.remove(deployment)
            absent = deployment not in link.routers
            if absent:
                runner.on_absent(link.name)
            if (absent or runner.is_stale(link)) and idle:
                self._providing.add((link, deployment))
                self._spawn(self._provide(link, runner))

    async def _provide(self, link: AgentLink, runner: ChainRunner) -> None:
        """Starts the chain's router, or brings it up to date. The revision may change meanwhile."""
        deployment = runner.revision.deployment
        try:
            if deployment not in link.routers:
                facts = await link.inspect(runner.revision.chain)
                await link.start(runner.coming or runner.revision, facts)
            if runner.is_stale(link):
                revision = runner.revision
                await link.prepare(revision, [])
                await link.reload(revision)
                log.info("%s: %s has caught up with revision %d", runner.name, link.name, revision.number)
        except FlowkeelError as error:
            if link.problems.get(deployment) != error.message:
                log.warning("%s: %s", runner.name, error)
            link.problems[deployment] = error.message
        finally:
            self._providing.remove((link, deployment))

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
