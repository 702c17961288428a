"""Reads a router's counters, for metrics and the dashboard."""

import json
import time
from contextlib import suppress

from flowkeel.agent.control_socket import ControlSocket
from flowkeel.agent.flows import read_drops
from flowkeel.errors import FlowkeelError
from flowkeel.wire import Message


async def read_counters(control: ControlSocket, functions: list[str], *, drops: bool) -> Message:
    """Leaves out what an older router, or a user's function, has no handler for."""
    sides, entries = {}, {}
    for side in ("inside", "outside"):
        with suppress(FlowkeelError):
            sides[side] = json.loads(await control.read(f"{side}.traffic"))
    now = time.monotonic()
    for function in functions:
        with suppress(FlowkeelError, ValueError):
            entries[function] = int(await control.read(f"{function}.count"))
    return {
        "time": now,
        "sides": sides,
        "entries": entries,
        "drops": await read_drops(control) if drops else {},
    }
