"""Lists, deletes and watches a chain's flows, and gathers its drops. docs/flows.md is the manual."""

import asyncio
import re
import time
from typing import Any

from flowkeel import flow_schema as schema
from flowkeel.control.fleet import Fleet
from flowkeel.control.layout import Reason
from flowkeel.control.link import gather
from flowkeel.control.runner import ChainRunner
from flowkeel.control.store import Store
from flowkeel.errors import InputError, NotFoundError, UnavailableError
from flowkeel.names import natural_order
from flowkeel.wire import Message

_PATIENCE = 5.0
"""How long a request waits for a function that is between nodes."""
_PLACE = re.compile(r"(?P<function>[\w@/]+):(?P<place>[0-9]{1,19}(\.[0-9]{1,19})?)", re.ASCII)


class Flows:
    def __init__(self, store: Store, fleet: Fleet) -> None:
        self._store = store
        self._fleet = fleet

    async def page(self, name: str, query: schema.FlowQuery) -> schema.FlowPage:
        function, reply, cursor = await self._step(name, "flows", query, limit=query.limit)
        flows = [schema.Flow(function=function, **flow) for flow in reply.get("flows", ())]
        return schema.FlowPage(flows=flows, visited=reply.get("visited", 0), next=cursor)

    async def delete(self, name: str, request: schema.FlowDeletion) -> schema.FlowsDeleted:
        if not request.arguments() and not request.all:
            raise InputError("that would delete every flow: give a protocol, address or port, or say 'all'")
        function, reply, cursor = await self._step(name, "delete_flows", request)
        if count := reply.get("matched", 0):
            message = f"{count} flow(s) of {function} were deleted: {request.arguments().lower() or 'all'}"
            self._store.record(name, Reason(kind="flows_deleted", function=function, message=message))
        return schema.FlowsDeleted(function=function, deleted=count, next=cursor)

    async def events(self, name: str, query: schema.FlowFilter) -> schema.FlowEvents:
        runner = self._fleet.runner(name)
        places = dict(map(_place, query.cursor.split(","))) if query.cursor else {}
        result = schema.FlowEvents(events=[], gaps=[], more=False, next="")
        for function in _functions(runner, query):
            try:
                reply = await self._ask(runner, function, "flow_events", query, places.get(function, ""))
            except UnavailableError:
                result.unreachable.append(function)
                continue
            if reply is None:
                continue
            places[function] = reply["next"]
            result.events += [schema.FlowEvent(function=function, **event) for event in reply["events"]]
            result.more |= reply["more"]
            if reply["lost"] or reply["interrupted"]:
                lost = None if reply["interrupted"] else reply["lost"]
                result.gaps.append(schema.Gap(function=function, lost=lost))
        # A function that is first reached later has had a gap too: no run is numbered 0.
        places = dict.fromkeys(result.unreachable, "0.0") | places
        result.next = ",".join(f"{function}:{place}" for function, place in places.items())
        result.events.sort(key=lambda event: event.time_ms)
        return result

    async def drops(self, name: str) -> schema.Drops:
        runner = self._fleet.runner(name)
        nodes = sorted(runner.machine.layout.names, key=natural_order)

        async def of(node: str) -> list[schema.Drop]:
            found = await runner.link_to(node).ask("drops", runner.revision.deployment)
            return [
                schema.Drop(node=node, element=element, reason=reason, packets=count)
                for element, counts in found.items()
                for reason, count in counts.items()
                if count
            ]

        lists, problems = await gather(map(of, nodes))
        return schema.Drops(drops=[d for each in lists for d in each], problems=[p.message for p in problems])

    async def _step(
        self, name: str, kind: str, query: schema.FlowFilter, limit: int = 0
    ) -> tuple[str, Message, str | None]:
        """One request to one function. Returns its name, its reply, and where to go on."""
        runner = self._fleet.runner(name)
        functions = _functions(runner, query)
        function, place = _place(query.cursor) if query.cursor else (functions[0], "0")
        if function not in functions or "." in place:
            raise InputError("the cursor belongs to another query")
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                reply = await self._ask(runner, function, kind, query, place, limit) or {}
                break
            except UnavailableError:
                if time.monotonic() >= deadline:
                    raise
                await asyncio.sleep(0.05)
        if reply.get("next") is not None:
            return function, reply, f"{function}:{reply['next']}"
        later = functions[functions.index(function) + 1 :]
        return function, reply, f"{later[0]}:0" if later else None

    async def _ask(
        self,
        runner: ChainRunner,
        function: str,
        kind: str,
        query: schema.FlowFilter,
        at: str,
        limit: int = 1000,
    ) -> Any:
        """None for a function that keeps no flows, unless the query names it."""
        owner = function.partition("/")[0]
        node = runner.machine.layout.active(owner)
        fields = {"element": function, "query": query.arguments(), "cursor": at, "limit": limit}
        work = asyncio.create_task(runner.link_to(node).ask(kind, runner.revision.deployment, **fields))
        # A node that has lost power does not say so. What it last said may also have been undone.
        while not work.done() and runner.machine.layout.active(owner) == node:
            await asyncio.wait([work], timeout=0.02)
        if runner.machine.layout.active(owner) != node:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)
            raise UnavailableError(f"{function} has moved")
        reply = work.result()
        if reply is None and query.function:
            raise NotFoundError(f"{function} keeps no flows")
        if reply and reply.get("busy"):
            raise UnavailableError(f"{function} is not ready on {node}")
        return reply


def _functions(runner: ChainRunner, query: schema.FlowFilter) -> list[str]:
    known = list(runner.machine.functions)
    if query.function and query.function.partition("/")[0] not in known:
        raise NotFoundError(f"{runner.name} has no function called {query.function!r}")
    # Instances that share state have the same flows.
    repeats = {name for tier in runner.machine.policy.tiers if tier.roster for name in tier.stages[1:]}
    return [query.function] if query.function else [name for name in known if name not in repeats]


def _place(text: str) -> tuple[str, str]:
    if not (match := _PLACE.fullmatch(text)):
        raise InputError("the cursor is not the 'next' of an earlier reply")
    return match["function"], match["place"]
