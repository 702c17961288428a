"""The resident memory that each NAT flow takes, on the head and on the replica."""

from collections.abc import Iterator
from functools import partial
from operator import itemgetter

from flowkeel.bench.context import Context
from flowkeel.bench.flows import POOL_NAT, capture
from flowkeel.bench.memif_chain import start_chain
from flowkeel.bench.results import Result, Target
from flowkeel.bench.router import wait_until
from flowkeel.bench.runs import Contender, alternate

RUNS = 3
FLOWS = 1_000_000
TARGET = Target("median", "<=", 160)

_STEP = 8000
"""New flows offered at a time. The capture plays once, so none may be dropped for overload."""


def measure(context: Context) -> Iterator[Result]:
    context.say(f"Memory with {FLOWS:,} NAT flows")
    table = Contender("NAT", partial(run, context, FLOWS))
    alternate(context.runs or RUNS, context.say, table)
    for copy in ("head", "replica"):
        yield Result(
            f"memory.{copy}",
            f"Memory for each of {FLOWS:,} NAT flows, on the {copy}",
            table.figure("bytes/flow", itemgetter(copy), copy),
            target=TARGET,
        )


def run(context: Context, flows: int) -> dict[str, float]:
    """For each router, the bytes for each flow beyond what it needs with a table of one."""
    minimal, full = _resident_bytes(context, 1), _resident_bytes(context, flows)
    return {copy: (full[copy] - minimal[copy]) / flows for copy in full}


def _resident_bytes(context: Context, flows: int) -> dict[str, int]:
    nat = f"NAT({POOL_NAT}, CAPACITY {flows})"
    with start_chain(context, [nat], capture(context.scratch, flows), endless=False, protected=True) as chain:
        while (offered := int(chain.head.read("offered.count"))) < flows:
            goal = min(offered + _STEP, flows)
            chain.head.write("offered.count_call", f"{goal} source.active false")
            chain.head.write("source.active", "true")
            wait_until(partial(chain.holds, goal), f"every copy to hold {goal} flows")
        chain.head.write("source.active", "false")
        chain.verify(flows)
        return {router.name: router.resident_bytes() for router in chain.routers}
