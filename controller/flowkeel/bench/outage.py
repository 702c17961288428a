"""The one fault, and the one way of watching it, that every failover contender gets."""

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from flowkeel.errors import FlowkeelError
from flowkeel.lab import machine
from flowkeel.lab.api import Lab
from flowkeel.lab.state import SWITCH
from flowkeel.traffic.api import Traffic

CONNECTIONS = 1000
PATIENCE = 8.0
"""Seconds that a connection gets to recover."""

_TRIES = 4


@dataclass(frozen=True)
class Outage:
    gap_ms: float
    quiet_gap_ms: float
    """The longest gap shortly before the fault: the machine's own noise."""
    broken: int
    worst_stall_ms: float
    protected_again_ms: float | None = None
    false_starts: int = 0


class FalseStartError(FlowkeelError):
    """The contender failed over before the fault."""


def despite_false_starts(trial: Callable[[], Outage], say: Callable[[str], None]) -> Outage:
    """A machine that stalls for longer than the detection time spoils a trial, which is then repeated."""
    for false_starts in range(_TRIES):
        try:
            return replace(trial(), false_starts=false_starts)
        except FalseStartError:
            say("  it failed over before the fault")
    raise FlowkeelError(f"it failed over before the fault {_TRIES} times running")


class Watch:
    """Begins once the traffic is steady, and just before the fault."""

    def __init__(self, traffic: Traffic, has_failed_over: Callable[[], bool]) -> None:
        self._traffic = traffic
        self._before = traffic.report(PATIENCE)
        if has_failed_over():
            raise FalseStartError("it failed over before the fault")
        if self._before.broken or not self._before.probes_answered:
            raise FlowkeelError(f"traffic failed before any fault: {self._before.causes or 'no UDP reply'}")

    def finish(self, protected_again_ms: float | None = None) -> Outage:
        after = self._traffic.report(PATIENCE)
        return Outage(
            after.gap_ms, self._before.gap_ms, after.broken, after.worst_stall_ms, protected_again_ms
        )


def cut_power(lab: Lab, host: str) -> float:
    """Returns a time.monotonic() from just before the cut.

    Lab.crash stops processes first and links later, and a kernel would forward in between, while its peer
    already counted the silence. Here one nftables transaction cuts every cable at the same instant.
    """
    victims = lab.processes(host)
    ports = ", ".join(f'"{port}"' for port in lab.state.ports[host].values())
    rules = f"""
        table bridge power_cut {{
            chain forward {{
                type filter hook forward priority 0
                iifname {{ {ports} }} drop
                oifname {{ {ports} }} drop
            }}
        }}
    """
    moment = time.monotonic()
    machine.run(lab.state, SWITCH, ["nft", "-f", "-"], rules)
    # Killing them would spend the survivors' CPU on freeing memory, which a real power cut does not.
    machine.send_signal(victims, signal.SIGSTOP)
    return moment
