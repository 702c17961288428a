"""A whole chain on one core with a replica on another, against FastClick's nearest graph with none."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from flowkeel.bench import nat, protected
from flowkeel.bench.context import Context
from flowkeel.bench.flows import DISCARD_PORT, INSIDE, POOL, capture
from flowkeel.bench.hardware import cycles
from flowkeel.bench.memif_chain import start_chain
from flowkeel.bench.protected import Counts
from flowkeel.bench.results import Result, Target
from flowkeel.bench.runs import Contender, alternate
from flowkeel.errors import FlowkeelError

RUNS = 5
FLOWS = (1000, 60_000)
TARGET = Target("ratio", ">=", 1.5)

# One policy in two languages: nine networks are barred, and the inside may reach one port.
_BARRED = [f"198.19.{128 + number}.0/24" for number in range(9)]
_RULES = [*(f"drop to {net}" for net in _BARRED), f"accept udp from {INSIDE} to any port {DISCARD_PORT}"]
_FILTER = [
    *(f"deny dst net {net}" for net in _BARRED),
    f"allow src net {INSIDE} && udp dst port {DISCARD_PORT}",
]

FUNCTIONS = (
    f"Firewall({', '.join(f'RULE {rule}' for rule in _RULES)})",
    "Monitor",
    f"NAT(ADDRESS {POOL[0]})",
)
_UNPROTECTED = f"""
define($WARM_UP 1, $MEASURE 1);
DPDKInfo(131071);
FromDPDKDevice(0, PROMISC false) -> Strip(14) -> CheckIPHeader(CHECKSUM true)
  -> IPFilter({", ".join(_FILTER)}, deny all) -> Counter
  -> nat :: IPRewriter(pattern {POOL[0]} 1024-65535 - - 0 0) -> delivered :: Counter -> Discard;
DriverManager(wait $WARM_UP, write delivered.reset, wait $MEASURE,
              print $(div $(delivered.count) $MEASURE 1000000), print $(nat.table_size), stop);
"""


def measure(context: Context) -> Iterator[Result]:
    for flows in FLOWS:
        title = f"Firewall, monitor and NAT on one core, {flows:,} flows"
        context.say(title)
        ours = Contender("protected", partial(run_protected, context, flows))
        theirs = Contender("FastClick", partial(_run_fastclick, context, flows))
        alternate(context.runs or RUNS, context.say, ours, theirs)
        yield Result(
            f"chain.{flows}",
            title,
            ours.figure("Mpps", Counts.mpps),
            theirs.figure("Mpps", float),
            TARGET,
            [theirs.figure("cycles/packet", cycles), *protected.costs(ours)],
        )


def run_protected(context: Context, flows: int, window: float = 1) -> Counts:
    packets = capture(context.scratch, flows)
    with start_chain(context, FUNCTIONS, packets, endless=True, protected=True) as chain:
        return protected.run(chain, flows, protected=True, window=window)


def run_unprotected(context: Context, program: Path, flows: int, *parameters: str) -> float:
    numbers = nat.run_graph(context, program, flows, [*parameters, "-e", _UNPROTECTED])[-2:]
    if numbers[1:] != [flows] or numbers[0] <= 0:
        raise FlowkeelError(f"expected a rate and {flows} mappings, but the graph printed {numbers}")
    return numbers[0]


def _run_fastclick(context: Context, flows: int) -> float:
    return run_unprotected(context, context.need_fastclick(), flows)
