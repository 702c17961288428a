"""The controller's end of one agent's connection."""

import asyncio
import base64
import itertools
import math
import time
from collections.abc import Awaitable, Iterable, Mapping
from ipaddress import IPv4Address
from typing import Any, TypeVar

from pydantic import BaseModel

from flowkeel.chain import live
from flowkeel.chain.composer import NodeFacts, compose, stand_in_ether
from flowkeel.chain.devices import dpdk_arguments
from flowkeel.chain.fields import Name
from flowkeel.chain.model import NO_NETMAP, Chain
from flowkeel.control.layout import Router, RouterStatus
from flowkeel.control.store import Revision
from flowkeel.errors import ConflictError, FlowkeelError, Problem, UnavailableError
from flowkeel.hosts import HostKind
from flowkeel.planning.problem import Amount, ResourceName
from flowkeel.wire import PING_INTERVAL, Connection, Message

_REQUEST_TIMEOUT = 10.0
_START_TIMEOUT = 60.0

T = TypeVar("T")


class Inventory(BaseModel):
    """What an agent has when it connects."""

    host: HostKind
    """For chains that name none."""
    hosts: list[HostKind] = []
    routers: dict[str, str]
    """The chain of each deployment that runs there."""
    configurations: dict[str, str | None] = {}
    graphs: dict[str, str | None] | None = None
    domain: Name | None = None
    capacity: dict[ResourceName, Amount] = {}


class _Interface(BaseModel):
    ether: str
    mtu: int
    ip: IPv4Address | None


class AgentLink:
    def __init__(self, name: str, connection: Connection, inventory: Inventory) -> None:
        self.name = name
        self.connection = connection
        self.host = inventory.host
        self.hosts = inventory.hosts or [inventory.host]
        self.capacity = inventory.capacity
        self.routers = inventory.routers
        self.configurations = inventory.configurations
        """The `Revision.configuration` that each deployment's router has."""
        self.graphs = inventory.graphs
        """Likewise its `Revision.graph`. None if the agent is too old to keep that."""
        self.problems: dict[str, str] = {}
        """Why no router runs there, by deployment."""
        self.heard_at = time.monotonic()
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Message]] = {}

    @property
    def alive(self) -> bool:
        return time.monotonic() - self.heard_at < 3 * PING_INTERVAL

    async def inspect(self, chain: Chain) -> NodeFacts:
        """Brings up the chain's interfaces. Raises ConflictError if the node cannot serve the chain."""
        host = chain.host_of(self.name) or self.host
        if host not in self.hosts:
            mend = "install flowkeel-click there" if host == "bundled" else "give its agent --click PREFIX"
            raise ConflictError(f"{self.name} does not have the host {host}: {mend}")
        if (chain.io.type, host) == ("netmap", "bundled"):
            raise ConflictError(f"{self.name}: {NO_NETMAP}")
        names, sides = chain.interfaces, [side.interface for side in chain.sides.values()]
        # Under netmap a host leaves that to the kernel's driver.
        reply = await self._request(
            "interfaces", names=names, promiscuous=sides if chain.io.type == "netmap" else []
        )
        found = {name: _Interface.model_validate(facts) for name, facts in reply.items()}
        for name in chain.io.pci.keys() & sides:
            found.setdefault(name, _Interface(ether=stand_in_ether(self.name, name), mtu=1500, ip=None))
        if missing := [name for name in names if name not in found]:
            raise ConflictError(f"{self.name} has no Ethernet interface {missing[0]}")
        for side in chain.sides.values():
            if (mtu := found[side.interface].mtu) < side.mtu:
                raise ConflictError(f"{side.interface} on {self.name} has MTU {mtu}, less than {side.mtu}")
        fabric = found[chain.fabric.interface]
        if fabric.ip is None:
            raise ConflictError(f"{chain.fabric.interface} on {self.name} has no IPv4 address")
        if fabric.mtu < 1500:
            raise ConflictError(f"{chain.fabric.interface} on {self.name} has an MTU of less than 1500")
        ethers = {name: interface.ether for name, interface in found.items()}
        return NodeFacts(self.name, ethers, fabric.ip, fabric.mtu, host)

    async def start(self, revision: Revision, facts: NodeFacts) -> Router:
        """Starts a router, which stays silent until a layout names it."""
        files, io = revision.bundle.shipped_files(facts.host), revision.chain.io
        ether, ip = facts.ethers[revision.chain.fabric.interface], str(facts.fabric_ip)
        self.routers[revision.deployment] = revision.chain.name
        self.configurations[revision.deployment] = revision.configuration
        if self.graphs is not None:
            self.graphs[revision.deployment] = revision.graph
        try:
            reply = await self._request(
                "run",
                _START_TIMEOUT,
                deployment=revision.deployment,
                settings={
                    "chain": revision.chain.name,
                    "ether": ether,
                    "ip": ip,
                    "port": revision.port,
                    "shards": revision.chain.shards,
                    "threads": revision.chain.threads.get(self.name),
                    "host": facts.host,
                    "dpdk": dpdk_arguments(revision.chain) if io.type == "dpdk" else [],
                    "queues": io.queues,
                    "cores": io.cores,
                    "graph": revision.graph,
                },
                graph=compose(revision.bundle, facts, revision.port).text,
                files=_encoded(files),
                label=revision.configuration,
                elements=live.configurations(revision.bundle),
                key=revision.frame_key,
            )
        except FlowkeelError:
            self.remove(revision.deployment)
            raise
        incarnation = RouterStatus.model_validate(reply).incarnation
        return Router(name=self.name, incarnation=incarnation, ether=ether, ip=ip)

    async def prepare(self, revision: Revision, check: list[str]) -> None:
        """Ships what `reload` will need, and has the node try the functions in `check`."""
        host = revision.chain.host_of(self.name) or self.host
        trial = live.trial_graph(revision.bundle, check, host) if check else None
        files = _encoded(live.files(revision.bundle))
        await self._request(
            "prepare", _START_TIMEOUT, deployment=revision.deployment, files=files, trial=trial
        )

    async def reload(self, revision: Revision) -> None:
        """Brings a running router, and the graph that it would restart with, to a prepared revision."""
        facts = await self.inspect(revision.chain)
        await self._request(
            "reload",
            _START_TIMEOUT,
            deployment=revision.deployment,
            label=revision.configuration,
            graph=compose(revision.bundle, facts, revision.port).text,
            elements=live.configurations(revision.bundle),
            files=[revision.bundle.shipped_path(path) for path in revision.bundle.files],
        )
        self.configurations[revision.deployment] = revision.configuration

    async def ask(self, kind: str, deployment: str, **fields: object) -> Any:
        return await self._request(kind, _REQUEST_TIMEOUT, deployment=deployment, **fields)

    def remove(self, deployment: str) -> None:
        self.routers.pop(deployment, None)
        self.configurations.pop(deployment, None)
        if self.graphs:
            self.graphs.pop(deployment, None)
        self.connection.send("remove", deployment=deployment)

    async def read(self, deployment: str, handler: str, parameter: str = "") -> str | None:
        """None if there is no such handler."""
        value = await self._request("read", deployment=deployment, handler=handler, parameter=parameter)
        return None if value is None else str(value)

    def on_reply(self, message: Message) -> None:
        future = self._waiting.get(message["id"])
        if future and not future.done():
            future.set_result(message)

    def close(self) -> None:
        self.connection.close()
        self.heard_at = -math.inf
        for future in self._waiting.values():
            if not future.done():
                future.set_exception(UnavailableError(f"lost the connection to {self.name}"))

    async def _request(self, kind: str, timeout: float = _REQUEST_TIMEOUT, **fields: object) -> Any:
        number = next(self._ids)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        self.connection.send(kind, id=number, **fields)
        try:
            reply = await asyncio.wait_for(self._waiting[number], timeout)
        except TimeoutError:
            raise UnavailableError(f"{self.name} did not answer in {timeout:.0f} s") from None
        finally:
            del self._waiting[number]
        if "error" in reply:
            raise (UnavailableError if reply.get("unavailable") else FlowkeelError)(
                f"{self.name}: {reply['error']}"
            )
        return reply.get("result")


def _encoded(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: base64.b64encode(content).decode() for name, content in files.items()}


async def gather(work: Iterable[Awaitable[T]]) -> tuple[list[T], list[Problem]]:
    """Runs everything at once and to its end, and separates the results from the failures."""
    results: list[T] = []
    problems = []
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, FlowkeelError):
            problems.append(Problem(outcome.message))
        elif isinstance(outcome, BaseException):
            raise outcome
        else:
            results.append(outcome)
    return results, problems
