"""Runs the operator's program when this node begins or ceases to answer for a side."""

import asyncio
import logging
from pathlib import Path

log = logging.getLogger(__name__)

_TIMEOUT = 30.0


class Steering:
    """Calls PROGRAM CHAIN SIDE active|inactive, one call at a time and in order."""

    def __init__(self, program: Path | None) -> None:
        self._program = program
        self._calls: asyncio.Queue[tuple[str, ...]] = asyncio.Queue()

    def changed(self, chain: str, before: set[str], after: set[str]) -> None:
        for side in sorted(before ^ after):
            state = "active" if side in after else "inactive"
            log.info("%s: %s is %s here", chain, side, state)
            if self._program:
                self._calls.put_nowait((str(self._program), chain, side, state))

    async def run(self) -> None:
        while True:
            command = await self._calls.get()
            if failure := await _call(command):
                log.error("steering hook %s: %s", " ".join(command), failure)


async def _call(command: tuple[str, ...]) -> str | None:
    try:
        process = await asyncio.create_subprocess_exec(*command, stdin=asyncio.subprocess.DEVNULL)
    except OSError as error:
        return str(error)
    try:
        status = await asyncio.wait_for(process.wait(), _TIMEOUT)
    except TimeoutError:
        process.kill()
        return f"killed after {_TIMEOUT:.0f} s"
    return f"ended with status {status}" if status else None
