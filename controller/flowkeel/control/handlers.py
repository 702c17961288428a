"""Reads and writes the handlers of a chain's functions."""

import re

from flowkeel.control.fleet import Fleet
from flowkeel.control.layout import Reason
from flowkeel.control.link import gather
from flowkeel.control.runner import ChainRunner
from flowkeel.control.store import Store
from flowkeel.errors import ConflictError, FlowkeelError, InputError, NotFoundError, Problem
from flowkeel.schema import HandlerValue, HandlerWrite, HandlerWritten

_HANDLER = re.compile(r"(?:(?P<element>[\w@]+(?:/[\w@]+)*)\.)?(?P<handler>\w+)", re.ASCII)


class Handlers:
    """A handler is named HANDLER, or ELEMENT.HANDLER for an element inside the function."""

    def __init__(self, store: Store, fleet: Fleet) -> None:
        self._store = store
        self._fleet = fleet

    async def read(self, name: str, function: str, handler: str, parameter: str) -> HandlerValue:
        runner = self._fleet.runner(name)
        full_name = _full_name(runner, function, handler)
        link = runner.link_to(runner.machine.layout.active(function))
        value = await link.read(runner.revision.deployment, full_name, parameter)
        if value is None:
            raise NotFoundError(f"{function} has no read handler {handler!r}")
        return HandlerValue(node=link.name, value=value)

    async def write(self, name: str, function: str, handler: str, order: HandlerWrite) -> HandlerWritten:
        runner = self._fleet.runner(name)
        full_name = _full_name(runner, function, handler)
        if handler == "reload":
            raise ConflictError("a reload would not be stored, so a failover would undo it: use apply")
        active, *others = dict.fromkeys(
            [runner.machine.layout.active(function), *runner.machine.layout.names]
        )
        links = [runner.link_to(node) for node in (active, *(others if order.all_nodes else ()))]

        async def write_on(index: int) -> str:
            link, deployment = links[index], runner.revision.deployment
            if not await link.ask("write", deployment, handler=full_name, value=order.value):
                raise NotFoundError(f"{function} has no write handler {handler!r}")
            return link.name

        # A value that the active node refuses reaches no other.
        nodes = [await write_on(0)]
        more, problems = await gather(map(write_on, range(1, len(links))))
        nodes += more
        message = f"{full_name} was written on {', '.join(nodes)}"
        self._store.record(name, Reason(kind="written", function=function, node=active, message=message))
        if problems:
            raise FlowkeelError(f"{full_name} was not written on every node", [Problem(message), *problems])
        return HandlerWritten(nodes=nodes)


def _full_name(runner: ChainRunner, function: str, handler: str) -> str:
    if function not in runner.machine.functions:
        raise NotFoundError(f"{runner.name} has no function called {function!r}")
    if len(handler) > 1024 or not (match := _HANDLER.fullmatch(handler)):
        raise InputError(f"{handler[:80]!r} is neither HANDLER nor ELEMENT.HANDLER")
    element = f"{function}/{match['element']}" if match["element"] else function
    return f"{element}.{match['handler']}"
