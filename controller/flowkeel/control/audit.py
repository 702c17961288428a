"""Has a chain's routers audit their state, and waits for as long as that can still succeed."""

import asyncio
import secrets
import time

from flowkeel.control.failover import Failover
from flowkeel.control.rollback import health
from flowkeel.control.rollback.failover import RollbackFailover
from flowkeel.control.runner import ChainRunner
from flowkeel.control.verdict import judge, worth_waiting
from flowkeel.schema import Verdict

_TIMEOUT = 100.0
_POLL = 0.05


async def verify(runner: ChainRunner) -> Verdict:
    if isinstance(runner.machine, RollbackFailover):
        return await _await_snapshot(runner, runner.machine)
    assert isinstance(runner.machine, Failover)
    return await _compare_copies(runner, runner.machine)


async def _await_snapshot(runner: ChainRunner, machine: RollbackFailover) -> Verdict:
    began = time.monotonic()
    while True:
        runner.probe()
        await asyncio.sleep(_POLL)
        if verdict := health.judge(machine, runner.status(), began, time.monotonic()):
            return verdict


async def _compare_copies(runner: ChainRunner, machine: Failover) -> Verdict:
    async with runner.auditing:  # A head runs one audit at a time.
        deadline = time.monotonic() + _TIMEOUT
        audited, audit, epoch, since = None, 0, 0, 0.0
        while True:
            # A copy that joined during an audit has no valid result, and an agent that was away got no order.
            if audited != (subject := (machine.layout.functions, runner.links_to_heads())):
                audited, audit = subject, 1 + secrets.randbelow(0xFFFF_FFFF)
                runner.audit(audit)
            now = time.monotonic()
            if machine.layout.epoch != epoch:
                epoch, since = machine.layout.epoch, now
            verdict = judge(machine, runner.status(), audit, now)
            if verdict.safe or now >= deadline or not worth_waiting(machine, audit, since, now):
                return verdict
            runner.probe()
            await asyncio.sleep(_POLL)
