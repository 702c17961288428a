"""Runs the traffic generator between a lab's client and server."""

import json
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, Self

from flowkeel.errors import FlowkeelError
from flowkeel.programs import python_module


class Testbed(Protocol):
    """A Lab, or anything else with hosts called `client` and `server`."""

    @property
    def server(self) -> str: ...

    def command(self, host: str, argv: Sequence[str]) -> list[str]: ...


@dataclass(frozen=True)
class TrafficReport:
    """Counts run from the start. Times are the worst since the previous report."""

    open: int
    """Long-lived connections that have just proved that they still work."""
    opened: int
    """All connections made, the brief ones too."""
    broken: int
    """Connections that were made and then failed, or stalled beyond the report's patience."""
    refused: int
    """Connections that could not be made."""
    corrupted: int
    """Broken connections whose echo did not hash as what they sent."""
    verified: int
    """Bytes that went there and back intact."""
    causes: dict[str, int]
    worst_stall_ms: float
    """The longest that an open connection waited for its echo."""
    worst_connect_ms: float
    mappings: dict[str, str]
    """For each long-lived connection's IP:PORT, the one that the server sees."""
    gap_ms: float = 0.0
    """The longest that the 1 ms UDP probe went unanswered."""
    probes_sent: int = 0
    probes_answered: int = 0
    probe_remappings: int = 0
    """How often the server began to see the probe at another address."""


class Traffic:
    """Long-lived connections, one of them a bulk transfer; brief ones that keep arriving; and a UDP probe.

    Entering it as a context manager returns once all are flowing. With `idle` there are only the long-lived
    connections, and they send nothing between reports. `server` may be `lab.server6`.
    """

    def __init__(
        self,
        testbed: Testbed,
        *,
        connections: int = 100,
        arrivals: float = 20,
        port: int = 7000,
        idle: bool = False,
        server: str | None = None,
    ) -> None:
        self._testbed = testbed
        self._connections = connections
        self._arrivals = 0 if idle else arrivals
        self._idle = idle
        self._address = (server or testbed.server, port)
        self._processes: list[subprocess.Popen[str]] = []

    def __enter__(self) -> Self:
        try:
            address = self._address
            own = (getattr(self._testbed, "server_own", None) or address[0], address[1])
            for server in [self._start("server", "server", kind, *own) for kind in ("tcp", "udp")]:
                _answer(server)
            self._probe = None if self._idle else self._start("client", "probe", *address)
            manner = "idle" if self._idle else "busy"
            self._client = self._start("client", "client", *address, self._arrivals, manner)
            self.open(self._connections)
            self.baseline = self.report()
            if self.baseline.open != self._connections:
                opened = f"{self.baseline.open} of {self._connections}"
                raise FlowkeelError(f"only {opened} connections opened: {self.baseline.causes}")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self._processes):
            process.kill()
        for process in self._processes:
            with suppress(BrokenPipeError):
                process.communicate()

    def open(self, connections: int) -> None:
        """Begins to open more long-lived connections, and returns at once. The next report waits for them."""
        _tell(self._client, f"open {connections:d}")

    def report(self, patience: float = 30) -> TrafficReport:
        """Gives every connection `patience` seconds to complete a new exchange, then reports."""
        connections = _ask(self._client, patience)
        return TrafficReport(**connections, **(_ask(self._probe, patience) if self._probe else {}))

    def _start(self, host: str, module: str, *arguments: object) -> subprocess.Popen[str]:
        command = self._testbed.command(host, python_module(f"flowkeel.traffic.{module}", *arguments))
        pipe = subprocess.PIPE
        # In a session of its own, Ctrl-C reaches only the caller, which then cleans up.
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, start_new_session=True
        )
        self._processes.append(process)
        return process


def _tell(process: subprocess.Popen[str], line: str) -> None:
    assert process.stdin
    with suppress(BrokenPipeError):
        print(line, file=process.stdin, flush=True)


def _ask(process: subprocess.Popen[str], patience: float) -> dict[str, Any]:
    _tell(process, f"report {patience}")
    return _answer(process)


def _answer(process: subprocess.Popen[str]) -> dict[str, Any]:
    assert process.stdout
    assert process.stderr
    if line := process.stdout.readline():
        return dict(json.loads(line))
    last_words = process.stderr.read().strip().rpartition("\n")[2]
    raise FlowkeelError(f"the traffic generator ended: {last_words or 'it was killed'}")
