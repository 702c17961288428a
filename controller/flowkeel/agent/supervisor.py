"""Keeps one deployment's router running, gives it layouts, and passes on what it says."""

import asyncio
import json
import logging
import os
import shutil
import socket
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from flowkeel.agent import flows
from flowkeel.agent.configuration import Configuration
from flowkeel.agent.control_socket import ControlSocket
from flowkeel.agent.counters import read_counters
from flowkeel.agent.dpdk import dpdk_options
from flowkeel.agent.network import claim_fabric_port
from flowkeel.agent.process import CONTROL_FILE, RouterProcess
from flowkeel.agent.steering import Steering
from flowkeel.endpoints import bind_unix
from flowkeel.errors import FlowkeelError, NotFoundError
from flowkeel.hosts import EVENTS_FILE, ClickHost, HostKind
from flowkeel.wire import MAX_MESSAGE_BYTES, REPORT_INTERVAL, Message

log = logging.getLogger(__name__)

_SETTINGS_FILE = "deployment.json"
_STABLE_RUN = 10.0
_MAX_RESTART_DELAY = 30.0


@dataclass(frozen=True)
class Settings:
    chain: str
    ether: str
    ip: str
    port: int
    shards: int = 1
    threads: int | None = None
    """What the chain file asks of this node."""
    host: HostKind | None = None
    dpdk: Sequence[str] = ()
    """The ports of a router that uses DPDK."""
    queues: int = 1
    cores: Sequence[int] = ()
    graph: str | None = None
    """The controller's name for the graph that it was started with."""

    def thread_count(self, configured: int | None) -> int:
        wanted = self.threads or configured or min(self.shards, len(os.sched_getaffinity(0)))
        return max(wanted, self.queues)

    def options(self, configured_threads: int | None) -> list[str]:
        """For the router's command line."""
        threads = self.thread_count(configured_threads)
        if self.dpdk:
            return dpdk_options(self.dpdk, threads, self.cores)
        return ["-j", str(threads)] if threads > 1 else []

    def save(self, directory: Path) -> None:
        (directory / _SETTINGS_FILE).write_text(json.dumps({"version": 1, **asdict(self)}))

    @classmethod
    def of(cls, values: Message) -> "Settings":
        return cls(**{field.name: values[field.name] for field in fields(cls) if field.name in values})

    @classmethod
    def load(cls, directory: Path) -> "Settings":
        return cls.of(json.loads((directory / _SETTINGS_FILE).read_text()))


class Supervisor:
    def __init__(
        self,
        directory: Path,
        hosts: Mapping[HostKind, ClickHost],
        steering: Steering,
        send: Callable[..., None],
        adopted: RouterProcess | None = None,
        threads: int | None = None,
    ) -> None:
        self.settings = Settings.load(directory)
        self.directory = directory
        self.configuration = Configuration(directory)
        self.report_interval = REPORT_INTERVAL
        self._deleting = asyncio.Lock()
        self._host = hosts.get(self.settings.host or next(iter(hosts)))
        self._steering = steering
        self._send = send
        self._threads = threads
        self._orders: dict[str, str] = {}
        """The latest value for each handler of `node` that is yet to be written."""
        self._sides: set[str] = set()
        self._wanted = asyncio.Event()
        self._first_status: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self._sink = claim_fabric_port(self.settings.ip, self.settings.port)
        self._events = bind_unix(directory / EVENTS_FILE, socket.SOCK_DGRAM)
        self._events.setblocking(False)
        asyncio.get_running_loop().add_reader(self._events, self._on_event)
        self._process = adopted
        if adopted:
            self._first_status.cancel()
        self._task = asyncio.create_task(self._supervise())

    async def first_status(self) -> Message:
        """Raises FlowkeelError if the router would not start."""
        return await self._first_status

    def set_layout(self, layout: str) -> None:
        self._orders["layout"] = layout
        self._wanted.set()

    def audit(self, number: int) -> None:
        self._orders["audit"] = str(number)
        self._wanted.set()

    def probe(self) -> None:
        self._wanted.set()

    async def prepare(self, request: Message) -> None:
        if self._host is None:
            raise FlowkeelError(f"this agent no longer has the host {self.settings.host}")
        await self.configuration.prepare(request["files"], request["trial"], self._host)

    async def reload(self, request: Message) -> None:
        try:
            async with self._control() as control:
                await self.configuration.change(control, request)
        finally:
            self.probe()

    async def inquire(self, request: Message) -> object:
        """About flows or drops. None if the element keeps no flows."""
        async with self._control() as control:
            if request["type"] == "drops":
                return await flows.read_drops(control)
            subject = (control, request["element"], request["query"], request["cursor"])
            with suppress(NotFoundError):
                if request["type"] == "delete_flows":
                    async with self._deleting:
                        return await flows.delete_flows(*subject)
                read = flows.list_flows if request["type"] == "flows" else flows.read_events
                return await read(*subject, request["limit"])
        return None

    async def read(self, handler: str, parameter: str = "") -> str | None:
        async with self._control() as control:
            try:
                value = await control.read(handler, parameter)
            except NotFoundError:
                return None
        if len(value) > MAX_MESSAGE_BYTES // 6:  # JSON may spend six bytes on one.
            raise FlowkeelError(f"{handler} is larger than {MAX_MESSAGE_BYTES // 6 >> 20} MiB")
        return value.decode(errors="replace")

    async def write(self, handler: str, value: str) -> bool:
        """False if there is no such handler."""
        async with self._control() as control:
            try:
                await control.write(handler, value.encode())
            except NotFoundError:
                return False
        return True

    async def counters(self, functions: list[str], *, drops: bool) -> Message:
        async with self._control() as control:
            return await read_counters(control, functions, drops=drops)

    async def remove(self) -> None:
        """Ends the router and deletes its files. Merely cancelling the agent does neither."""
        self._task.cancel()
        await asyncio.wait([self._task])
        if self._process:
            await self._process.kill()
        self._fail_start("the deployment was removed")
        self._set_sides(set())
        asyncio.get_running_loop().remove_reader(self._events)
        self._events.close()
        self._sink.close()
        shutil.rmtree(self.directory, ignore_errors=True)

    @asynccontextmanager
    async def _control(self) -> AsyncIterator[ControlSocket]:
        """A connection of its own, so that no layout queues behind a large table."""
        with closing(await ControlSocket.open(self.directory / CONTROL_FILE)) as control:
            await control.greet()
            yield control

    async def _supervise(self) -> None:
        delay = 0.0
        while True:
            began = time.monotonic()
            why = await self._run_once()
            log.warning("%s: %s", self.settings.chain, why)
            self._tell("exit", message=why)
            self._fail_start(why)
            self._set_sides(set())
            if time.monotonic() - began > _STABLE_RUN:
                delay = 0.0
            await asyncio.sleep(delay)
            delay = min(max(2 * delay, 0.25), _MAX_RESTART_DELAY)

    async def _run_once(self) -> str:
        """Returns why the router is no more."""
        try:
            if self._process is None:
                if self._host is None:
                    return f"this agent no longer has the host {self.settings.host}"
                self._process = await RouterProcess.start(
                    self.directory, self._host, self.settings.options(self._threads), self._sink.fileno()
                )
        except (OSError, FlowkeelError) as error:
            return str(error) or "the router did not open its ControlSocket"
        watch = asyncio.create_task(self._process.ended.wait())
        watch.add_done_callback(lambda _: self.probe())
        fault = None
        try:
            await self._converse(self._process)
        except OSError:
            self._tell("exit", message="the router ended")  # Now, not once the kernel has torn it down.
        except (FlowkeelError, ValueError) as error:
            fault = f"the router gave no status: {error}"
        finally:
            watch.cancel()
        epitaph = await self._process.kill()
        self._process = None
        return fault or epitaph

    async def _converse(self, process: RouterProcess) -> None:
        """There is no timeout: a hung router stops reporting, and its peers' heartbeats judge it."""
        control = process.control
        await control.greet()
        if self._host and self._host.kind != "bundled":
            process.enlarge_buffers()
        while True:
            self._wanted.clear()
            orders, self._orders = self._orders, {}
            for handler, value in orders.items():
                try:
                    await control.write(f"node.{handler}", value.encode())
                except FlowkeelError as error:
                    log.warning("%s: the router refused the %s: %s", self.settings.chain, handler, error)
            status = json.loads(await control.read("node.status"))
            self._tell(
                "report",
                ether=self.settings.ether,
                ip=self.settings.ip,
                status=status,
                configuration=self.configuration.label,
            )
            self._set_sides(set(status.get("sides", ())))
            if not self._first_status.done():
                self._first_status.set_result(status)
            timer = asyncio.get_running_loop().call_later(self.report_interval, self._wanted.set)
            await self._wanted.wait()
            timer.cancel()

    def _fail_start(self, why: str) -> None:
        if not self._first_status.done():
            self._first_status.set_exception(FlowkeelError(why))

    def _on_event(self) -> None:
        with suppress(BlockingIOError, ValueError):
            event = json.loads(self._events.recv(65536))
            self._tell("event", event=event)
            if event.get("event") != "suspect":
                self.probe()

    def _set_sides(self, sides: set[str]) -> None:
        """From status rather than from `side` events alone, which can be lost."""
        self._steering.changed(self.settings.chain, self._sides, sides)
        self._sides = sides

    def _tell(self, kind: str, **fields: object) -> None:
        self._send(kind, deployment=self.directory.name, **fields)
