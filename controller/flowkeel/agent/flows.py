"""Calls a router's flow and drop handlers. It forwards between any two calls. See docs/flows.md."""

import asyncio
import json
import re
import time
from collections.abc import Awaitable, Callable

from flowkeel.agent.control_socket import ControlSocket
from flowkeel.errors import FlowkeelError, NotFoundError
from flowkeel.wire import Message

_PATIENCE = 0.25
"""How long one request goes on making calls, however little they find."""
_REPLICATION_TIMEOUT = 5.0
_COUNT = re.compile(r"(?:(?P<reason>\w+) )?(?P<count>\d+)", re.ASCII)

_Step = Callable[[str, int], Awaitable[bytes]]


async def list_flows(control: ControlSocket, element: str, query: str, cursor: str, limit: int) -> Message:
    async def step(at: str, left: int) -> bytes:
        return await control.read(f"{element}.flow_page", _join(query, f"CURSOR {at}", f"LIMIT {left}"))

    return await _walk(step, cursor, limit)


async def delete_flows(control: ControlSocket, element: str, query: str, cursor: str) -> Message:
    """Returns once a failover would keep the deletions. Callers take turns: the router keeps one result."""

    async def step(at: str, _: int) -> bytes:
        await control.write(f"{element}.flow_delete", _join(query, f"CURSOR {at}", "ALL true").encode())
        await asyncio.sleep(0.002)  # So that the log keeps up.
        return await control.read(f"{element}.flow_deleted")

    result = await _walk(step, cursor, 1 << 62)
    deadline = time.monotonic() + _REPLICATION_TIMEOUT
    while (
        result.get("matched")
        and json.loads(await control.read(f"{element}.flow_deleted")).get("safe") is False
    ):
        if time.monotonic() >= deadline:
            raise FlowkeelError(f"{element} deleted flows, but its replicas have not confirmed that")
        await asyncio.sleep(0.005)
    return result


async def read_events(control: ControlSocket, element: str, query: str, cursor: str, limit: int) -> Message:
    whole: Message = {"events": [], "next": cursor, "more": True, "lost": 0, "interrupted": False}
    deadline = time.monotonic() + _PATIENCE
    while whole["more"] and len(whole["events"]) < limit and time.monotonic() < deadline:
        arguments = _join(query, whole["next"] and f"CURSOR {whole['next']}")
        part = json.loads(await control.read(f"{element}.flow_events", arguments))
        whole |= part | {key: whole[key] + part[key] for key in ("events", "lost", "interrupted")}
    return whole


async def read_drops(control: ControlSocket) -> dict[str, dict[str, int]]:
    """By element and reason. Click's standard elements give only a number."""
    found = {}
    for element in (await control.read("list")).decode(errors="replace").split()[1:]:
        try:
            text = (await control.read(f"{element}.drops")).decode(errors="replace")
        except NotFoundError:
            continue
        counts = filter(None, map(_COUNT.fullmatch, text.strip().splitlines()))
        found[element] = {count["reason"] or "dropped": int(count["count"]) for count in counts}
    return found


async def _walk(step: _Step, cursor: str, limit: int) -> Message:
    whole: Message = {"flows": [], "matched": 0, "visited": 0, "next": cursor}
    deadline = time.monotonic() + _PATIENCE
    calls = 0
    while whole["next"] is not None and whole["matched"] < limit and time.monotonic() < deadline:
        part = json.loads(await step(whole["next"], min(limit - whole["matched"], 1 << 16)))
        if part.get("busy"):
            await asyncio.sleep(0.01)
            continue
        calls += 1
        whole |= {key: whole[key] + part[key] for key in ("flows", "matched", "visited") if key in part}
        whole["next"] = part["next"]
    return whole if calls else {"busy": True}


def _join(*arguments: str) -> str:
    return ", ".join(filter(None, arguments))
