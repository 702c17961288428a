"""What the API takes. docs/api.md states each figure."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from flowkeel.errors import BusyError

MAX_REQUEST_BYTES = 48 << 20
MAX_SMALL_REQUEST_BYTES = 1 << 20
"""For a request that carries no chain."""
MAX_HEADER_BYTES = 32 << 10
MAX_CONNECTIONS = 400
IDLE_SECONDS = 30
MAX_STREAMS = 32
MAX_WAITING = 64
THREADS = MAX_STREAMS + MAX_WAITING + 8
"""Whatever waits has a slot, so eight threads are always left for what does not."""


class Slots:
    """Bounds the threads that one kind of request may hold."""

    def __init__(self, count: int, what: str) -> None:
        self._free = threading.BoundedSemaphore(count)
        self._refusal = f"the controller already has {count} {what}; try again soon"

    def take(self) -> None:
        if not self._free.acquire(blocking=False):
            raise BusyError(self._refusal)

    def give_back(self) -> None:
        self._free.release()

    @contextmanager
    def one(self) -> Iterator[None]:
        self.take()
        try:
            yield
        finally:
            self.give_back()
