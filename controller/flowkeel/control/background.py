"""Operations that go on after their request has had its 202. They are kept in memory only."""

import asyncio
import logging
import secrets
from collections.abc import Coroutine
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel

from flowkeel.control.store import Store
from flowkeel.errors import BusyError, FlowkeelError, NotFoundError
from flowkeel.schema import ErrorReply, Operation, Operations, Step

log = logging.getLogger(__name__)

MAX_RUNNING = 64
MAX_KEPT = 256
_MAX_STEPS = 100

_current: ContextVar[Operation | None] = ContextVar("operation", default=None)


def progress(message: str) -> None:
    """Says what the caller now does or waits for, if it runs as an operation."""
    operation = _current.get()
    if operation and operation.state == "running" and [message] != [s.message for s in operation.steps[-1:]]:
        operation.steps = [*operation.steps[1 - _MAX_STEPS :], Step(time=_now(), message=message)]


@dataclass
class _Job:
    operation: Operation
    task: asyncio.Task[None]


class Background:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._jobs: dict[str, _Job] = {}

    async def start(
        self, kind: str, chain: str | None, node: str | None, work: Coroutine[Any, Any, BaseModel]
    ) -> Operation:
        """What the work refuses before its first wait is raised here, and makes no operation."""
        if sum(not job.task.done() for job in self._jobs.values()) >= MAX_RUNNING:
            work.close()
            raise BusyError(f"the controller already runs {MAX_RUNNING} operations; try again soon")
        operation = Operation(id=secrets.token_hex(8), kind=kind, chain=chain, node=node, started=_now())
        refusals: list[FlowkeelError] = []
        task = asyncio.create_task(self._run(operation, work, refusals))
        await asyncio.sleep(0)
        if refusals:
            raise refusals[0]
        self._jobs[operation.id] = _Job(operation, task)
        if len(self._jobs) > MAX_KEPT:
            del self._jobs[next(key for key, job in self._jobs.items() if job.task.done())]
        return operation.model_copy()

    async def find(self, key: str, wait: float) -> Operation:
        if (job := self._jobs.get(key)) is None:
            raise NotFoundError(f"there is no operation {key!r}; a restart of the controller forgets them")
        if wait:
            await asyncio.wait([job.task], timeout=wait)
        return job.operation.model_copy()

    async def all(self) -> Operations:
        return Operations(operations=[job.operation.model_copy() for job in self._jobs.values()])

    async def _run(
        self, operation: Operation, work: Coroutine[Any, Any, BaseModel], refusals: list[FlowkeelError]
    ) -> None:
        _current.set(operation)
        try:
            operation.result = (await self._store.guard(work)).model_dump(mode="json")
        except FlowkeelError as error:
            refusals.append(error)
            operation.error = ErrorReply.model_validate(error.document()).error
        except Exception:
            log.exception("operation %s failed", operation.id)
            fault = FlowkeelError("internal error; the controller's log says where")
            fault.code = "internal"
            operation.error = ErrorReply.model_validate(fault.document()).error
        operation.state = "failed" if operation.error else "succeeded"
        operation.finished = _now()


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
