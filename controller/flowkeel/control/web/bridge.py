"""Takes work from the API's threads to the controller's event loop."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from flask import Response, request
from pydantic import BaseModel

from flowkeel.control.background import Background
from flowkeel.control.store import Store
from flowkeel.control.web import limits
from flowkeel.control.web.routing import reply
from flowkeel.errors import BusyError, StandbyError, UnavailableError

T = TypeVar("T")


class Bridge:
    def __init__(self, loop: asyncio.AbstractEventLoop, store: Store, background: Background) -> None:
        self._loop = loop
        self._store = store
        self._background = background
        self._waiting = limits.Slots(limits.MAX_WAITING, "requests that wait for nodes")

    def unguarded(self, work: Coroutine[Any, Any, T], timeout: float | None = None) -> T:
        """Even on a standby."""
        try:
            return asyncio.run_coroutine_threadsafe(work, self._loop).result(timeout)
        except (CancelledError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and not self._loop.is_closed():
                raise
            raise UnavailableError("the controller is stopping") from None

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        """For work that needs only the controller's own memory and store."""
        return self.unguarded(self._store.guard(work))

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """For work that waits for nodes."""
        try:
            with self._waiting.one():
                return self.call(work)
        except BusyError:
            work.close()
            raise

    def long(
        self, work: Coroutine[Any, Any, BaseModel], *, chain: str | None = None, node: str | None = None
    ) -> BaseModel | Response:
        """Waits too, unless the request prefers an operation to follow (RFC 7240)."""
        if not prefers_async():
            return self.wait(work)
        try:
            operation = self.call(self._background.start(str(request.endpoint), chain, node, work))
        except StandbyError:
            work.close()
            raise
        response = reply(operation, 202)
        response.headers["Location"] = f"/api/v1/operations/{operation.id}"
        response.headers["Preference-Applied"] = "respond-async"
        return response


def prefers_async() -> bool:
    preferences = request.headers.get("Prefer", "").lower().split(",")
    return any(each.partition(";")[0].strip() == "respond-async" for each in preferences)
