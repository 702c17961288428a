"""The controller's end of one agent's connection."""

import asyncio
import base64
import itertools
import time
from ipaddress import IPv4Address
from typing import Any

from pydantic import BaseModel

from flowkeel.chain.composer import NodeFacts, compose, stand_in_ether
from flowkeel.chain.devices import dpdk_arguments
from flowkeel.chain.model import NO_NETMAP, Chain
from flowkeel.control.layout import Router, RouterStatus
from flowkeel.control.store import Revision
from flowkeel.errors import ConflictError, FlowkeelError, UnavailableError
from flowkeel.hosts import HostKind
from flowkeel.wire import PING_INTERVAL, Connection, Message

_REQUEST_TIMEOUT = 10.0
_START_TIMEOUT = 60.0


class Inventory(BaseModel):
    """What an agent has when it connects."""

    host: HostKind
    """For chains that name none."""
    hosts: list[HostKind] = []
    routers: dict[str, str]
    """The chain of each deployment that runs there."""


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
        self.routers = inventory.routers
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
                },
                graph=compose(revision.bundle, facts, revision.port).text,
                files={name: base64.b64encode(content).decode() for name, content in files.items()},
                key=revision.frame_key,
            )
        except FlowkeelError:
            self.remove(revision.deployment)
            raise
        incarnation = RouterStatus.model_validate(reply).incarnation
        return Router(name=self.name, incarnation=incarnation, ether=ether, ip=ip)

    def remove(self, deployment: str) -> None:
        self.routers.pop(deployment, None)
        self.connection.send("remove", deployment=deployment)

    async def read(self, deployment: str, handler: str) -> str | None:
        """None if there is no such handler."""
        value = await self._request("read", deployment=deployment, handler=handler)
        return None if value is None else str(value)

    def on_reply(self, message: Message) -> None:
        future = self._waiting.get(message["id"])
        if future and not future.done():
            future.set_result(message)

    def close(self) -> None:
        self.connection.close()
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
            raise FlowkeelError(f"{self.name}: {reply['error']}")
        return reply.get("result")
