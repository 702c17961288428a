"""Keeps a set of child processes running, with the network that they need."""

import logging
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from flowkeel.errors import FlowkeelError
from flowkeel.programs import find_program

log = logging.getLogger(__name__)

_START_PATIENCE = 60.0
_STOP_PATIENCE = 5.0
_PAUSE = 0.5


class Children:
    """They end when `undo` is closed, or with this process."""

    def __init__(self, undo: ExitStack) -> None:
        self.undo = undo
        self._names: dict[int, tuple[str, subprocess.Popen[bytes]]] = {}

    def start(
        self,
        name: str,
        argv: Sequence[str],
        ready: Callable[[], bool],
        *,
        directory: Path | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        command = [find_program("setpriv"), "--pdeathsig", "KILL", *argv]
        child = subprocess.Popen(
            command, cwd=directory, env=os.environ | dict(environment or {}), stdin=subprocess.DEVNULL
        )
        self.undo.callback(_stop, child)
        handle = os.pidfd_open(child.pid)
        self.undo.callback(os.close, handle)
        self._names[handle] = name, child
        deadline = time.monotonic() + _START_PATIENCE
        while not ready():
            if child.poll() is not None:
                raise FlowkeelError(f"{name} did not start; its messages are above")
            if time.monotonic() > deadline:
                raise FlowkeelError(f"{name} did not start in {_START_PATIENCE:g} s")
            time.sleep(0.01)

    def has_ended(self) -> bool:
        """Whether any has."""
        return any(child.poll() is not None for _, child in self._names.values())

    def wait(self) -> str:
        """Returns when one has ended, and says how."""
        name, child = self._names[select.select(list(self._names), [], [])[0][0]]
        status = child.wait()
        return f"{name} ended " + (f"on signal {-status}" if status < 0 else f"with status {status}")


def _stop(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    with suppress(subprocess.TimeoutExpired):
        child.wait(_STOP_PATIENCE)
    child.kill()
    child.wait()


def serve(set_up: Callable[[Children], None]) -> None:
    """Until SIGTERM or SIGINT. If a child ends, everything is set up anew; if that fails, it is an error."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        while True:
            with ExitStack() as undo:
                children = Children(undo)
                set_up(children)
                log.info("ready")
                log.warning("%s; starting again", children.wait())
            time.sleep(_PAUSE)
