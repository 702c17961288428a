"""Measures a point of presence's round trips to client prefixes, with fping."""

import subprocess
import time
from collections.abc import Callable

from flowkeel.errors import FlowkeelError
from flowkeel.programs import find_program
from flowkeel.provider.host.worker import Worker
from flowkeel.provider.messages import PopOrders

_ROUNDS_KEPT = 3
"""A figure outlasts so many rounds with no answer."""


def least_round_trips(report: str) -> dict[str, float]:
    """From lines such as `198.18.2.1 : 10.2 - 9.81`."""
    rows = (line.partition(" : ") for line in report.splitlines())
    samples = {
        host.strip(): [float(w) for w in rest.split() if w.replace(".", "", 1).isdigit()]
        for host, _, rest in rows
        if "duplicate" not in rest
    }
    return {host: min(times) for host, times in samples.items() if times}


class Pinger(Worker):
    def __init__(self, orders: Callable[[], PopOrders | None]) -> None:
        super().__init__(orders)
        self.round_trips: dict[str, float] = {}
        """By prefix."""
        self._rounds: list[dict[str, float]] = []
        self._last: tuple[float, list[str]] = (0, [])

    def step(self, orders: PopOrders) -> None:
        probes = sorted({str(each.probe) for each in orders.clients})
        if not probes or (
            probes == self._last[1] and time.monotonic() - self._last[0] < orders.measure_every
        ):
            time.sleep(0.1)
            return
        self._last = (time.monotonic(), probes)
        options = [
            "-q",
            "-C",
            "3",
            "-p",
            "100",
            "-i",
            "1",
            "-t",
            "2000",
            "-S",
            str(orders.pops[orders.name].endpoint),
        ]
        command = [find_program("fping"), *options]
        result = subprocess.run(command, input="\n".join(probes), capture_output=True, text=True, check=False)
        if result.returncode > 1:
            raise FlowkeelError(f"fping failed: {result.stderr[-500:]}")
        self._rounds = [*self._rounds[-_ROUNDS_KEPT:], least_round_trips(result.stderr)]
        latest = {host: ms for each in self._rounds for host, ms in each.items()}
        self.round_trips = {
            str(c.prefix): latest[str(c.probe)] for c in orders.clients if str(c.probe) in latest
        }
