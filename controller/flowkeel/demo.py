"""Crashes a node under real traffic, and measures what that does."""

import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from flowkeel.chain.bundle import Bundle
from flowkeel.chain.model import Nat
from flowkeel.lab.api import Lab
from flowkeel.traffic.api import Traffic

PATIENCE = 8.0
"""Seconds that a connection gets to recover, once the chain forwards again."""


@dataclass(frozen=True)
class Trial:
    mode: str
    function: str
    crashed: str
    successor: str
    connections_open: int
    connections_opened: int
    """Including the brief ones that kept arriving."""
    connections_broken: int
    """Of those that were open at the crash."""
    new_connections_failed: int
    bytes_verified: int
    gap_ms: float
    worst_stall_ms: float
    protected_again_ms: float | None
    state_lost: list[str]


def run_trial(
    bundle: Bundle, connections: int, say: Callable[[str], None], click: Sequence[Path] | None = None
) -> Trial:
    """Crashes the node of the chain's NAT, or else of its last function."""
    chain = bundle.chain
    function = next((f for f in chain.functions if isinstance(f, Nat)), chain.functions[-1]).name
    with (
        tempfile.TemporaryDirectory(prefix="flowkeel-demo-") as scratch,
        Lab.up(bundle, directory=Path(scratch) / "lab", click=click) as lab,
    ):
        say(", ".join(f"{f.name} on {f.active}" for f in lab.status().functions))
        with Traffic(lab, connections=connections) as traffic:
            node = lab.wait_ready().function(function).active
            say(f"{connections} connections are open; cutting the power to {node}, which runs {function}")
            crashed_at = lab.crash(node)
            status = lab.wait_ready(without=[node])
            recovery = time.monotonic() - crashed_at
            say(f"{function} now runs on {status.function(function).active}; checking every connection")
            report = traffic.report(PATIENCE)
        lost = [
            entry.function for entry in lab.api.history() if entry.kind == "state_lost" and entry.function
        ]
    broken = connections - report.open
    return Trial(
        mode=chain.protection.mode,
        function=function,
        crashed=node,
        successor=status.function(function).active,
        connections_open=connections,
        connections_opened=report.opened,
        connections_broken=broken,
        new_connections_failed=report.broken + report.refused - broken,
        bytes_verified=report.verified,
        gap_ms=round(report.gap_ms, 1),
        worst_stall_ms=round(report.worst_stall_ms, 1),
        protected_again_ms=round(recovery * 1000, 1) if status.protected else None,
        state_lost=lost,
    )
