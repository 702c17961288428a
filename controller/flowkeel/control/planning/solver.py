"""Runs a solver in a process of its own."""

import asyncio
import json
from contextlib import suppress

from flowkeel.control.background import progress
from flowkeel.errors import BusyError, FlowkeelError, InputError
from flowkeel.planning.plan import Placement, PlanRequest
from flowkeel.programs import python_module
from flowkeel.schema import ErrorReply
from flowkeel.transport import error_of

MAX_SECONDS, MAX_SOLVERS = 600, 2
"""For requests to the API. Chains' own plans never wait for those."""

_GRACE = 60
_LONGEST_LINE = 64 << 20


class Solvers:
    def __init__(self) -> None:
        self._running = 0

    async def answer(self, request: PlanRequest) -> Placement:
        if request.time_limit > MAX_SECONDS:
            raise InputError(
                f"a controller gives a problem at most {MAX_SECONDS} s; `flowkeel place` has no such limit"
            )
        if self._running >= MAX_SOLVERS:
            raise BusyError(f"the controller is already solving {MAX_SOLVERS} problems; try again soon")
        self._running += 1
        try:
            return await solve_apart(request)
        finally:
            self._running -= 1


async def solve_apart(request: PlanRequest) -> Placement:
    pipe = asyncio.subprocess.PIPE
    command = python_module("flowkeel.planning.worker")
    child = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, limit=_LONGEST_LINE)
    assert child.stdin
    assert child.stdout
    try:
        async with asyncio.timeout(request.time_limit + _GRACE):
            child.stdin.write(json.dumps(request.model_dump()).encode())
            child.stdin.close()
            async for line in child.stdout:
                message = json.loads(line)
                if "plan" in message:
                    return Placement.model_validate(message["plan"])
                if "error" in message:
                    raise error_of(ErrorReply.model_validate(message).error)
                progress(message["progress"])
    except TimeoutError:
        raise FlowkeelError("the solver ran far past its time limit, and was stopped") from None
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        await child.wait()
    raise FlowkeelError("the solver ended with no answer; the controller's log may say why")
