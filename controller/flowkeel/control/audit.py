"""Has a chain's routers audit their state, and waits for as long as that can still succeed."""

import asyncio
import secrets
import time

from flowkeel.control.runner import ChainRunner
from flowkeel.control.verdict import awaited, judge
from flowkeel.schema import Verdict

_TIMEOUT = 100.0
_POLL = 0.05
_CATCH_UP = 0.3
"""How long nodes get to report on a layout that has just been issued."""


async def verify(runner: ChainRunner) -> Verdict:
    machine = runner.machine
    async with runner.auditing:  # A head runs one audit at a time.
        deadline = time.monotonic() + _TIMEOUT
        while True:
            # A copy that joined or changed its role during an audit has no valid result, so that starts anew.
            groups, audit = machine.layout.functions, 1 + secrets.randbelow(0xFFFF_FFFF)
            runner.audit(audit)
            epoch, since = machine.layout.epoch, time.monotonic()
            while machine.layout.functions == groups:
                await asyncio.sleep(_POLL)
                now = time.monotonic()
                if machine.layout.epoch != epoch:
                    epoch, since = machine.layout.epoch, now
                if machine.layout.functions != groups and now < deadline:
                    break
                verdict = judge(machine, runner.status(), audit, now)
                hopeless = not awaited(machine, audit, now) and now - since >= _CATCH_UP
                if verdict.safe or hopeless or now >= deadline:
                    return verdict
                runner.probe()
