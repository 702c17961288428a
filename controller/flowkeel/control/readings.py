"""Counters, fetched from the nodes when somebody asks. Nothing is polled."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass

from flowkeel.control.fleet import Fleet
from flowkeel.control.runner import ChainRunner
from flowkeel.control.store import Store
from flowkeel.errors import FlowkeelError
from flowkeel.flow_schema import Drop
from flowkeel.schema import ChainTraffic, SideTraffic

_NODE_TIMEOUT = 1.0
_SCRAPE_TIMEOUT = 5.0
_PARALLEL = 8
"""Chains at a time, so that a failover's messages never queue behind a thousand replies."""
_BATCH = 200
_ALERTING_KINDS = ("evicted", "promoted", "state_lost")
"""These are counted from 0, or Prometheus would see no increase at the first."""


@dataclass
class Reading:
    traffic: ChainTraffic
    drops: list[Drop]


class Readings:
    def __init__(self, store: Store, fleet: Fleet) -> None:
        self._store = store
        self._fleet = fleet
        self._events: Counter[tuple[str, str]] = Counter()
        self._counted = store.last_history_id() if store.role.leading else None

    async def traffic(self, name: str) -> ChainTraffic:
        return (await _read(self._fleet.runner(name), drops=False)).traffic

    async def everything(self, tenant: str | None = None) -> dict[str, Reading]:
        """A chain for which no time is left is left out."""
        found: dict[str, Reading] = {}
        waiting = [r for r in self._fleet.runners.values() if tenant in (None, r.revision.chain.tenant)]
        deadline = time.monotonic() + _SCRAPE_TIMEOUT

        async def work() -> None:
            while waiting and time.monotonic() < deadline:
                runner = waiting.pop()
                found[runner.name] = await _read(runner, drops=True)

        await asyncio.gather(*(work() for _ in range(_PARALLEL)))
        return found

    async def events(self) -> Counter[tuple[str, str]]:
        """History entries by chain and kind. A standby has no history until it leads."""
        if self._counted is None:
            self._counted = self._store.last_history_id()
        while entries := self._store.history_after(self._counted, None, _BATCH):
            self._events.update((entry.chain, entry.kind) for entry in entries)
            self._counted = entries[-1].id
            await asyncio.sleep(0)
        counts = Counter({(name, kind): 0 for name in self._fleet.runners for kind in _ALERTING_KINDS})
        counts.update(self._events)
        return counts


async def _read(runner: ChainRunner, *, drops: bool) -> Reading:
    layout, functions = runner.machine.layout, runner.machine.functions
    reading = Reading(ChainTraffic(sides=[], entries={}, problems=[]), [])

    async def ask(node: str) -> None:
        active = [function for function in functions if layout.active(function) == node]
        try:
            async with asyncio.timeout(_NODE_TIMEOUT):
                link = runner.link_to(node)
                found = await link.ask("counters", runner.revision.deployment, functions=active, drops=drops)
        except (FlowkeelError, TimeoutError) as error:
            reading.traffic.problems.append(str(error) or f"{node} did not answer")
            return
        reading.traffic.sides += [
            SideTraffic(node=node, side=side, time=found["time"], **counts)
            for side, counts in found["sides"].items()
        ]
        reading.traffic.entries |= found["entries"]
        reading.drops += [
            Drop(node=node, element=element, reason=reason, packets=count)
            for element, counts in found["drops"].items()
            for reason, count in counts.items()
            if count
        ]

    await asyncio.gather(*(ask(node) for node in layout.names if layout.roles(node)))
    return reading
