"""`flowkeel agent`: stays connected to the controller and does as it says."""

import asyncio
import base64
import fcntl
import gc
import logging
import os
import re
import shutil
import signal
import time
from collections.abc import Coroutine, Mapping, Sequence
from pathlib import Path
from typing import Any

from flowkeel.agent.configuration import Configuration
from flowkeel.agent.network import prepare_interfaces
from flowkeel.agent.process import RouterProcess
from flowkeel.agent.steering import Steering
from flowkeel.agent.supervisor import Settings, Supervisor
from flowkeel.endpoints import Endpoint
from flowkeel.errors import ConflictError, FlowkeelError
from flowkeel.hosts import ClickHost, HostKind, stage
from flowkeel.wire import MAX_MESSAGE_BYTES, PING_INTERVAL, REPORT_INTERVAL, Connection, Encryption, Message

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT = 3.0
_MAX_RECONNECT_DELAY = 0.5
_SILENCE = 2 * PING_INTERVAL
"""After this, the agent asks the other controllers whether one of them leads now."""


class Agent:
    def __init__(
        self,
        name: str,
        controllers: Sequence[Endpoint],
        token: str,
        run_dir: Path,
        hosts: Mapping[HostKind, ClickHost],
        hook: Path | None,
        threads: int | None = None,
        encryption: Encryption | None = None,
        domain: str | None = None,
        capacity: Mapping[str, float] | None = None,
    ) -> None:
        self._name = name
        self._domain = domain
        self._capacity = {"cpu": len(os.sched_getaffinity(0)), **(capacity or {})}
        self._controllers = controllers
        self._token = token
        self._encryption = encryption
        self._run_dir = run_dir.absolute()
        self._hosts = hosts
        self._threads = threads
        self._steering = Steering(hook)
        self._connection: Connection | None = None
        self._heard_at = 0.0
        self._routers: dict[str, Supervisor] = {}
        self._removals: dict[str, asyncio.Event] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def run(self) -> None:
        """Returns on SIGINT or SIGTERM, leaving the routers to forward and the next agent to adopt them."""
        (self._run_dir / "routers").mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self._run_dir / "agent.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConflictError(f"another agent is using {self._run_dir}") from None
            asyncio.run(self._main())

    async def _main(self) -> None:
        await self._adopt_routers()
        self._spawn(self._steering.run())
        self._spawn(self._ping())
        gc.freeze()
        work = asyncio.gather(*map(self._stay_connected, self._controllers))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, work.cancel)
        try:
            await work
        except asyncio.CancelledError:
            log.info("stopping; %d router(s) keep running", len(self._routers))

    async def _adopt_routers(self) -> None:
        for directory in (self._run_dir / "routers").iterdir():
            if process := await RouterProcess.adopt(directory):
                self._supervise(directory, process)
                log.info("adopted the router of %s", directory.name)
            else:
                shutil.rmtree(directory, ignore_errors=True)

    async def _stay_connected(self, controller: Endpoint) -> None:
        """Each controller has a task of its own, so that a dead one does not delay the search."""
        delay, complaint = 0.0, ""
        while True:
            while self._connection and time.monotonic() - self._heard_at < _SILENCE:
                delay, complaint = 0.0, ""
                await asyncio.sleep(0.1)
            heard_at = self._heard_at
            try:
                await self._converse(controller)
            except OSError as error:
                if self._heard_at != heard_at:
                    delay, complaint = 0.0, ""
                if repr(error) != complaint:
                    complaint = repr(error)
                    log.warning("controller %s: %s", controller, str(error) or "timed out")
            delay = min(delay + 0.05, _MAX_RECONNECT_DELAY)
            await asyncio.sleep(delay)

    async def _converse(self, controller: Endpoint) -> None:
        sock = await asyncio.to_thread(controller.connect, _CONNECT_TIMEOUT)
        connection = Connection(*await asyncio.open_connection(sock=sock, limit=MAX_MESSAGE_BYTES))
        try:
            await connection.greet_controller(self._name, self._token, self._encryption, controller.host)
            routers = {deployment: router.settings.chain for deployment, router in self._routers.items()}
            labels = {deployment: router.configuration.label for deployment, router in self._routers.items()}
            connection.send(
                "inventory",
                host=next(iter(self._hosts)),
                hosts=list(self._hosts),
                routers=routers,
                configurations=labels,
                graphs={deployment: router.settings.graph for deployment, router in self._routers.items()},
                domain=self._domain,
                capacity=self._capacity,
            )
            self._pace_reports(await connection.receive())
            if self._connection:
                self._connection.close()  # Only a leader welcomes an agent, so the other leads no longer.
            self._connection, self._heard_at = connection, time.monotonic()
            log.info("connected to %s as %s", controller, self._name)
            for router in self._routers.values():
                router.probe()
            while True:
                message = await connection.receive()
                if self._connection is not connection:
                    return
                self._heard_at = time.monotonic()
                self._dispatch(connection, message)
        finally:
            connection.close()
            if self._connection is connection:
                self._connection = None

    def _dispatch(self, connection: Connection, message: Message) -> None:
        router = self._routers.get(message.get("deployment", ""))
        if "id" in message:
            self._spawn(self._answer(connection, message))
        elif router and message["type"] == "layout":
            router.set_layout(message["layout"])
        elif router and message["type"] == "probe":
            router.probe()
        elif router and message["type"] == "audit":
            router.audit(message["number"])
        elif message["type"] == "ping":
            self._pace_reports(message)
        elif message["type"] == "remove":
            self._spawn(self._remove(message["deployment"]))

    def _pace_reports(self, message: Message) -> None:
        for router in self._routers.values():
            router.report_interval = message.get("report_interval", REPORT_INTERVAL)

    async def _answer(self, connection: Connection, request: Message) -> None:
        try:
            connection.send("reply", id=request["id"], result=await self._perform(request))
        except (FlowkeelError, OSError) as error:
            gone = isinstance(error, ConnectionError | FileNotFoundError) and request["type"] != "run"
            connection.send("reply", id=request["id"], error=str(error), unavailable=gone)

    async def _perform(self, request: Message) -> object:
        match request["type"]:
            case "interfaces":
                return await prepare_interfaces(request["names"], request.get("promiscuous", []))
            case "run":
                return await self._start(request)
            case "read":
                return await self._router(request).read(request["handler"], request.get("parameter", ""))
            case "write":
                return await self._router(request).write(request["handler"], request["value"])
            case "counters":
                return await self._router(request).counters(request["functions"], drops=request["drops"])
            case "prepare":
                await self._router(request).prepare(request)
                return None
            case "reload":
                await self._router(request).reload(request)
                return None
            case "flows" | "delete_flows" | "flow_events" | "drops":
                return await self._router(request).inquire(request)
            case unknown:
                raise FlowkeelError(f"this agent is too old to know the request {unknown!r}")

    def _router(self, request: Message) -> Supervisor:
        if request["deployment"] not in self._routers:
            raise FlowkeelError("the chain's router does not run here")
        return self._routers[request["deployment"]]

    async def _start(self, request: Message) -> Message:
        deployment = request["deployment"]
        if removal := self._removals.get(deployment):
            await removal.wait()
        directory = self._run_dir / "routers" / deployment
        if not re.fullmatch(r"\w[\w.-]*", deployment) or directory.exists():
            raise FlowkeelError(f"cannot start a deployment called {deployment!r}")
        directory.mkdir(mode=0o700)
        try:
            files = {name: base64.b64decode(content) for name, content in request["files"].items()}
            stage(directory, request["graph"], files, request["key"])
            Settings.of(request["settings"]).save(directory)
            Configuration(directory).settle(request.get("label"), request.get("elements", {}))
            status = await self._supervise(directory, None).first_status()
        except (FlowkeelError, OSError):
            await self._remove(deployment)
            shutil.rmtree(directory, ignore_errors=True)
            raise
        log.info("started the router of %s", deployment)
        return status

    def _supervise(self, directory: Path, adopted: RouterProcess | None) -> Supervisor:
        self._routers[directory.name] = Supervisor(
            directory, self._hosts, self._steering, self._send, adopted, self._threads
        )
        return self._routers[directory.name]

    async def _remove(self, deployment: str) -> None:
        if router := self._routers.pop(deployment, None):
            self._removals[deployment] = asyncio.Event()
            try:
                await router.remove()
            finally:
                self._removals.pop(deployment).set()
            log.info("removed the router of %s", deployment)

    async def _ping(self) -> None:
        while True:
            await asyncio.sleep(PING_INTERVAL)
            self._send("ping")

    def _send(self, kind: str, **fields: object) -> None:
        """Nothing is kept for an absent controller: the next report has the same facts."""
        if self._connection:
            self._connection.send(kind, **fields)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
