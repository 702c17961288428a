"""Drives a LoadGenerator element."""

import time
from dataclasses import dataclass

from flowkeel.bench.router import Router
from flowkeel.errors import FlowkeelError


@dataclass(frozen=True)
class Trip:
    """What the generator saw."""

    packets: int
    seconds: float
    median_us: float
    p99_us: float

    def mpps(self) -> float:
        return self.packets / self.seconds / 1e6


def send(
    router: Router, element: str, count: int, rate: float = 0, expected: float = 0, *, may_lose: bool = False
) -> Trip:
    """A `rate` of 0 is the most that the path carries. Raises if a packet is lost.

    At a set rate, a stall of the machine overfills any queue. `may_lose` allows for a tenth.
    """
    router.write(f"{element}.start", f"{round(rate)} {count}")
    # Asking takes one of the two cores, so it waits until the run should be over.
    time.sleep(count / rate if rate else expected)
    before, moved_at = "", time.monotonic()
    while True:
        time.sleep(0.05)
        sent, received, *figures = router.read(f"{element}.result").split()
        if int(received) == count:
            return Trip(count, *map(float, figures))
        if received != before:
            before, moved_at = received, time.monotonic()
        elif may_lose and int(sent) == count and int(received) >= 0.9 * count:
            return Trip(int(received), *map(float, figures))
        elif time.monotonic() > moved_at + 2:
            raise FlowkeelError(f"{int(sent) - int(received)} of {sent} packets were lost")
