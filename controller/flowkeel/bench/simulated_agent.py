"""An agent whose routers are imaginary: they take up every layout at once, and report as real ones do."""

import asyncio
import json
import random
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from flowkeel.wire import MAX_MESSAGE_BYTES, REPORT_INTERVAL, Connection, Message

_COUNTERS = ("sent", "received", "malformed", "bad_check", "foreign", "replayed")


class SimulatedAgent:
    def __init__(self, name: str, layouts: Mapping[str, Message], on_layout: Callable[[], None]) -> None:
        """`layouts` are as routers get them, by deployment. A deployment has its chain's name."""
        self.name = name
        self.layouts = dict(layouts)
        self.reports_sent = 0
        self._on_layout = on_layout
        self._interval = REPORT_INTERVAL
        self._reports = {chain: self._report(chain, layout) for chain, layout in layouts.items()}

    async def run(self, socket: Path, token: str) -> None:
        reader, self._writer = await asyncio.open_unix_connection(socket, limit=MAX_MESSAGE_BYTES)
        self._connection = Connection(reader, self._writer)
        routine = None
        try:
            await self._connection.greet_controller(self.name, token)
            self._connection.send(
                "inventory", host="bundled", routers={chain: chain for chain in self.layouts}
            )
            while True:
                self._take(await self._connection.receive())
                routine = routine or asyncio.create_task(self._keep_reporting())
        finally:
            if routine:
                routine.cancel()
            self._connection.close()

    def accuse(self, node: str, chain: str) -> None:
        event = {"event": "suspect", "epoch": self.layouts[chain]["epoch"], "silent": [node]}
        self._connection.send("event", deployment=chain, event=event)

    def _take(self, message: Message) -> None:
        self._interval = message.get("report_interval", self._interval)
        chain = message.get("deployment", "")
        if message["type"] == "ping":
            self._connection.send("ping")
        elif message["type"] == "layout":
            self.layouts[chain] = json.loads(message["layout"])
            self._on_layout()
            self._reports[chain] = self._report(chain, self.layouts[chain])
        if chain in self._reports:
            self._writer.write(self._reports[chain])

    async def _keep_reporting(self) -> None:
        """Its routers take turns, evenly."""
        due = time.monotonic() + random.Random(self.name).random() * self._interval
        while self._reports:
            for chain in self._reports:
                await asyncio.sleep(due - time.monotonic())
                self._writer.write(self._reports[chain])
                self.reports_sent += 1
                due = max(due + self._interval / len(self._reports), time.monotonic() - self._interval)

    def _report(self, chain: str, layout: Message) -> bytes:
        """Encoded once for each layout, so that the simulation leaves the processor to the controller."""
        own = next(router for router in layout["nodes"] if router["name"] == self.name)
        ends = zip(("inside", "outside"), (layout["functions"][0], layout["functions"][-1]), strict=True)
        status = {
            "version": 1,
            "incarnation": own["incarnation"],
            "epoch": layout["epoch"],
            "admitted": True,
            "sides": [side for side, group in ends if group["head"] == self.name],
            "peers": [{"name": r["name"], "silent": False, "mtu": 1500} for r in layout["nodes"] if r != own],
            "functions": [self._role(group) for group in layout["functions"]],
            "counters": {f"frames_{name}": 1_000_000 for name in _COUNTERS},
        }
        report = {"type": "report", "deployment": chain, "ether": own["ether"], "ip": own["ip"]}
        return json.dumps(report | {"status": status}).encode() + b"\n"

    def _role(self, group: Message) -> Message:
        role = {"name": group["name"], "term": group["term"], "position": 1_000_000, "held": 0}
        members = [member | {"synced": True} for member in (*group["replicas"], *group["learners"])]
        if group["head"] == self.name:
            lag = {"lag_bytes": 0, "lag_ms": 0, "error": ""}
            return role | {"role": "head", "lease": True, "members": [member | lag for member in members]}
        own = (role | member | {"role": "replica"} for member in members if member["node"] == self.name)
        return next(own, {"name": group["name"], "role": "none"})
