"""Keeps TCP connections busy with random data, and obeys `open COUNT` and `report PATIENCE` on its input."""

import asyncio
import hashlib
import itertools
import json
import os
import random
import sys
import time
from collections import Counter
from dataclasses import dataclass, field

from flowkeel.traffic.server import allow_many_sockets

_OPENING_AT_ONCE = 32


@dataclass(frozen=True)
class Pattern:
    smallest: int
    largest: int
    pause: float | None
    """Seconds between exchanges; None to wait for a report."""
    exchanges: int | None = None
    """How many before it closes; None for never."""


CHATTY = Pattern(1, 3000, pause=1.0)
BULK = Pattern(32_000, 64_000, pause=0.02)
IDLE = Pattern(1, 3000, pause=None)
BRIEF = Pattern(1, 3000, pause=0.2, exchanges=2)


@dataclass(eq=False)
class Flow:
    pattern: Pattern
    task: "asyncio.Task[None] | None" = None
    mapping: tuple[str, str] | None = None
    """The client's address, and the one that the server sees."""
    waiting_since: float | None = None
    proved_at: float = 0.0
    """When its last complete exchange began."""
    prompted: asyncio.Event = field(default_factory=asyncio.Event)


class Load:
    def __init__(self, address: tuple[str, int], *, idle: bool) -> None:
        self._address = address
        self._patterns = itertools.repeat(IDLE) if idle else itertools.chain([BULK], itertools.repeat(CHATTY))
        self._flows: set[Flow] = set()
        self._counts: Counter[str] = Counter()
        self._causes: Counter[str] = Counter()
        self._worst_stall = self._worst_connect = 0.0

    async def open(self, connections: int) -> None:
        for _ in range(connections):
            while sum(flow.mapping is None for flow in self._flows) >= _OPENING_AT_ONCE:
                await asyncio.sleep(0.005)
            self._begin(next(self._patterns))

    async def arrive(self, per_second: float) -> None:
        while per_second:
            await asyncio.sleep(random.expovariate(per_second))
            self._begin(BRIEF)

    async def report(self, patience: float) -> dict[str, object]:
        """Every connection must first complete an exchange begun after now, or it counts as broken."""
        asked = time.monotonic()
        doubtful = set(self._flows)
        for flow in doubtful:
            flow.prompted.set()
        while doubtful and time.monotonic() < asked + patience:
            await asyncio.sleep(0.02)
            doubtful = {flow for flow in doubtful & self._flows if flow.proved_at < asked}
        for flow in doubtful:
            self._fail(flow, f"no answer in {patience:g} s")
        lasting = [flow.mapping for flow in self._flows if flow.mapping and flow.pattern is not BRIEF]
        report = {
            **{name: self._counts[name] for name in ("opened", "broken", "refused", "corrupted", "verified")},
            "open": len(lasting),
            "causes": self._causes,
            "worst_stall_ms": self._worst_stall * 1000,
            "worst_connect_ms": self._worst_connect * 1000,
            "mappings": dict(lasting),
        }
        self._worst_stall = self._worst_connect = 0.0
        return report

    def _begin(self, pattern: Pattern) -> None:
        flow = Flow(pattern)
        flow.task = asyncio.create_task(self._run(flow))
        self._flows.add(flow)

    def _fail(self, flow: Flow, cause: str) -> None:
        self._counts["broken" if flow.mapping else "refused"] += 1
        self._causes[cause] += 1
        self._note_stall(flow)
        self._flows.discard(flow)
        if flow.task and flow.task is not asyncio.current_task():
            flow.task.cancel()

    def _note_stall(self, flow: Flow) -> None:
        if flow.waiting_since is not None:
            self._worst_stall = max(self._worst_stall, time.monotonic() - flow.waiting_since)
        flow.waiting_since = None

    async def _run(self, flow: Flow) -> None:
        began, writer = time.monotonic(), None
        try:
            reader, writer = await asyncio.open_connection(*self._address)
            seen = (await reader.readuntil(b"\n")).decode().strip()
            flow.mapping = ("{}:{}".format(*writer.get_extra_info("sockname")), seen)
            self._counts["opened"] += 1
            self._worst_connect = max(self._worst_connect, time.monotonic() - began)
            await self._exchange(flow, reader, writer)
            self._flows.discard(flow)
        except (OSError, EOFError) as error:
            number = getattr(error, "errno", None)
            self._fail(flow, os.strerror(number) if number else "closed by the peer")
        finally:
            if writer:
                writer.close()

    async def _exchange(self, flow: Flow, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        pattern, done = flow.pattern, 0
        sent, received = hashlib.sha256(), hashlib.sha256()
        while done != pattern.exchanges:
            if pattern.pause is None:
                await flow.prompted.wait()
                flow.prompted.clear()
            else:
                await asyncio.sleep(pattern.pause * (1 if done else random.random()))
            payload = random.randbytes(random.randint(pattern.smallest, pattern.largest))
            sent.update(payload)
            flow.waiting_since = began = time.monotonic()
            writer.write(payload)
            received.update(await reader.readexactly(len(payload)))
            self._note_stall(flow)
            if sent.digest() != received.digest():
                self._counts["corrupted"] += 1
                self._fail(flow, "the payload hashes differ")
                return
            self._counts["verified"] += len(payload)
            flow.proved_at, done = began, done + 1


async def main(host: str, port: str, arrivals: str, manner: str) -> None:
    allow_many_sockets()
    commands = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(commands), sys.stdin
    )
    load = Load((host, int(port)), idle=manner == "idle")
    opening: list[asyncio.Task[None]] = []

    async def answer(patience: float) -> None:
        await asyncio.wait(opening, timeout=patience)
        print(json.dumps(await load.report(patience)), flush=True)

    # Input is read during a report too, so that this process ends as soon as its owner has.
    tasks = [asyncio.create_task(load.arrive(float(arrivals)))]
    while line := await commands.readline():
        verb, number = line.split()
        if verb == b"open":
            opening.append(asyncio.create_task(load.open(int(number))))
        else:
            tasks.append(asyncio.create_task(answer(float(number))))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
