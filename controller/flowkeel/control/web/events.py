"""The history, as a stream of server-sent events."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import suppress

from flask import Response, request

from flowkeel.control.store import Store
from flowkeel.control.web import limits
from flowkeel.control.web.bridge import Bridge
from flowkeel.errors import FlowkeelError, InputError
from flowkeel.schema import EventQuery, HistoryEntry

_HEARTBEAT = 1.0
"""Only a write shows that the reader has gone."""
_BATCH = 200


class Events:
    def __init__(self, store: Store, bridge: Bridge) -> None:
        self._store = store
        self._bridge = bridge
        self._slots = limits.Slots(limits.MAX_STREAMS, "event streams")

    def stream(self, query: EventQuery) -> Response:
        after = query.after
        if (resumed := request.headers.get("Last-Event-ID")) is not None:
            if not re.fullmatch(r"[0-9]{1,18}", resumed):
                raise InputError("Last-Event-ID must be the id of an event")
            after = int(resumed)
        after = self._bridge.call(self._place(after))
        self._slots.take()
        response = Response(self._lines(query, after), mimetype="text/event-stream")
        response.headers["X-Accel-Buffering"] = "no"
        response.call_on_close(self._slots.give_back)
        return response

    def _lines(self, query: EventQuery, after: int) -> Iterator[str]:
        end = math.inf if query.seconds is None else time.monotonic() + query.seconds
        yield f"retry: 1000\nid: {after}\n\n"  # So that a reader can resume before it has had an event.
        with suppress(FlowkeelError):  # This controller no longer leads. The reader resumes with another.
            while True:
                patience = max(0, min(_HEARTBEAT, end - time.monotonic()))
                entries, after = self._bridge.call(self._next(after, query.chain, patience))
                yield "".join(f"id: {e.id}\ndata: {e.model_dump_json()}\n\n" for e in entries) or ":\n\n"
                if len(entries) < _BATCH and time.monotonic() >= end:
                    return

    async def _place(self, after: int | None) -> int:
        """An id beyond the last is from another store, and must not hide this one's entries."""
        last = self._store.last_history_id()
        return last if after is None else min(after, last)

    async def _next(self, after: int, chain: str | None, patience: float) -> tuple[list[HistoryEntry], int]:
        await self._store.wait_for_history(after, patience)
        entries = self._store.history_after(after, chain, _BATCH)
        return entries, entries[-1].id if len(entries) == _BATCH else self._store.last_history_id()
