"""A running router, driven over its ControlSocket as an agent would drive it."""

import asyncio
import json
import signal
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from flowkeel.agent.control_socket import ControlSocket
from flowkeel.bench import dpdk
from flowkeel.bench.context import Context
from flowkeel.errors import FlowkeelError

Answer = TypeVar("Answer")

PATIENCE = 30


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise FlowkeelError(f"gave up after {PATIENCE} s of waiting for {what}")
        time.sleep(0.005)


class Router:
    def __init__(self, driver: dpdk.Driver, runner: asyncio.Runner) -> None:
        self.name = driver.name
        self._driver = driver
        self._runner = runner

    @classmethod
    @contextmanager
    def start(
        cls,
        context: Context,
        name: str,
        on: Sequence[int],
        devices: Sequence[str],
        graph: str,
        *,
        within: Sequence[str] = (),
        options: Sequence[str] = (),
    ) -> Iterator["Router"]:
        socket = context.scratch / f"{name}.sock"
        socket.unlink(missing_ok=True)
        arguments = [*options, "-u", socket.name, "-e", graph]
        with (
            dpdk.start(
                name, context.driver, context.scratch, on, devices, arguments, within=within
            ) as driver,
            asyncio.Runner() as runner,
        ):
            router = cls(driver, runner)
            wait_until(lambda: router._connect(socket), f"{name} to start")
            try:
                router._ask(router._control.greet())
                yield router
            finally:
                router._control.close()

    def read(self, handler: str) -> str:
        return self._ask(self._control.read(handler)).decode()

    def write(self, handler: str, value: object) -> None:
        self._ask(self._control.write(handler, str(value).encode()))

    def status(self, node: str = "node") -> dict[str, Any]:
        return dict(json.loads(self.read(f"{node}.status")))

    def set_running(self, running: bool) -> None:
        self._driver.process.send_signal(signal.SIGCONT if running else signal.SIGSTOP)

    def resident_bytes(self) -> int:
        # Unlike those in `status`, this figure is exact.
        lines = Path(f"/proc/{self._driver.process.pid}/smaps_rollup").read_text().splitlines()
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("Rss:"))

    def _connect(self, socket: Path) -> bool:
        if self._driver.process.poll() is not None:
            raise self._driver.failure("did not start")
        try:
            self._control = self._runner.run(ControlSocket.open(socket))
        except OSError:
            return False
        return True

    def _ask(self, request: Coroutine[None, None, Answer]) -> Answer:
        async def patiently() -> Answer:
            async with asyncio.timeout(PATIENCE):
                return await request

        try:
            return self._runner.run(patiently())
        except (ConnectionError, TimeoutError):
            raise self._driver.failure("stopped answering") from None
        finally:
            request.close()
