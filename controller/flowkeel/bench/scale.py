"""What a table that outgrows the caches costs: the `nat` measure's rewriter with a million flows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from flowkeel.bench import dpdk, generator
from flowkeel.bench.context import Context
from flowkeel.bench.flows import POOL_PATTERNS
from flowkeel.bench.generator import Trip
from flowkeel.bench.hardware import cycles
from flowkeel.bench.results import Result, Target
from flowkeel.bench.router import Router
from flowkeel.bench.runs import Contender, alternate
from flowkeel.errors import FlowkeelError

RUNS = 9
MANY, FEW = 1_000_000, 60_000
PACKETS = 5_000_000
TARGET = Target("ratio", ">=", 0.5)

_NAT = """
pool{flows} :: RoundRobinIPMapper({patterns});
nat{flows} :: IPRewriter(pool{flows}, MAPPING_CAPACITY {capacity});
load{flows} :: LoadGenerator({flows}) -> CheckIPHeader(CHECKSUM true) -> nat{flows} -> load{flows};
"""


def measure(context: Context) -> Iterator[Result]:
    title = f"NAT on one core, {MANY:,} flows against {FEW:,}"
    context.say(title)
    with start(context, (MANY, FEW)) as router:
        many, few = (Contender(f"{flows:,} flows", partial(run, router, flows)) for flows in (MANY, FEW))
        alternate(context.runs or RUNS, context.say, many, few)
    yield Result(
        "scale",
        title,
        many.figure("Mpps", Trip.mpps),
        few.figure("Mpps", Trip.mpps),
        TARGET,
        [each.figure("cycles/packet", lambda trip: cycles(trip.mpps())) for each in (many, few)],
    )


@contextmanager
def start(context: Context, sizes: Sequence[int]) -> Iterator[Router]:
    """One router with a NAT for each number of flows, which it has all seen."""
    graph = "".join(_NAT.format(flows=flows, capacity=flows, patterns=POOL_PATTERNS) for flows in sizes)
    with Router.start(context, "scale", dpdk.cores(1), [], graph) as router:
        for flows in sizes:
            run(router, flows, flows)
        yield router


def run(router: Router, flows: int, packets: int = PACKETS) -> Trip:
    trip = generator.send(router, f"load{flows}", packets)
    if (mappings := int(router.read(f"nat{flows}.table_size"))) != flows:
        raise FlowkeelError(f"the NAT made {mappings} mappings for {flows} flows")
    return trip
