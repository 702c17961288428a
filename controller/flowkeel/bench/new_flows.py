"""How fast a NAT opens flows: Flowkeel with a replica, against FastClick with none."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from flowkeel.bench import nat
from flowkeel.bench.context import Context
from flowkeel.bench.flows import POOL, POOL_NAT, capture, mbufs_for
from flowkeel.bench.hardware import cycles
from flowkeel.bench.memif_chain import start_chain
from flowkeel.bench.results import Result, Target
from flowkeel.bench.router import wait_until
from flowkeel.bench.runs import Contender, alternate
from flowkeel.errors import FlowkeelError

RUNS = 5
FLOWS = 240_000
"""A whole number of bursts."""
TARGET = Target("ratio", ">=", 1.5)

# IPRewriter uses a port again for each server, so one address is enough.
_UNPROTECTED = """
DPDKInfo({mbufs});
FromDPDKDevice(0, PROMISC false) -> gate :: Switch(0) -> Counter(COUNT_CALL {flows} gate.switch -1)
  -> Strip(14) -> CheckIPHeader(CHECKSUM true) -> nat :: IPRewriter(pattern {address} 1024-65535 - - 0 0)
  -> delivered :: AverageCounter -> Discard;
DriverManager(wait 1.5, print $(delivered.rate), print $(delivered.count), print $(nat.table_size), stop);
"""


@dataclass(frozen=True)
class Opened:
    millions_a_second: float
    """Of first packets that left."""
    dropped_percent: float = 0
    replica_cycles: float = 0


def measure(context: Context) -> Iterator[Result]:
    title = f"{FLOWS:,} new NAT flows"
    context.say(title)
    ours = Contender("protected", partial(run_protected, context, FLOWS))
    theirs = Contender("FastClick", lambda: run_unprotected(context, context.need_fastclick(), FLOWS))
    alternate(context.runs or RUNS, context.say, ours, theirs)
    yield Result(
        "new-flows",
        title,
        ours.figure("M flows/s", lambda run: run.millions_a_second),
        theirs.figure("M flows/s", lambda run: run.millions_a_second),
        TARGET,
        [
            theirs.figure("cycles/flow", lambda run: cycles(run.millions_a_second)),
            ours.figure("cycles/flow", lambda run: cycles(run.millions_a_second), "head"),
            ours.figure("cycles/flow", lambda run: run.replica_cycles, "replica"),
            ours.figure("%", lambda run: run.dropped_percent, "input dropped"),
        ],
    )


def run_protected(context: Context, flows: int) -> Opened:
    packets = capture(context.scratch, flows)
    with start_chain(context, [f"NAT({POOL_NAT})"], packets, endless=True, protected=True) as chain:
        head, idle = chain.head, float(chain.replica.read("busy_time"))
        head.write("offered.count_call", f"{flows} source.active false")
        head.write("source.active", "true")
        time.sleep(0.5)  # Asking would take one of the two cores.
        wait_until(partial(chain.holds, flows), f"every copy to hold {flows} flows")
        busy = float(chain.replica.read("busy_time")) - idle
        chain.verify(flows)
        delivered, rate = int(head.read("delivered.count")), float(head.read("delivered.rate"))
        if delivered > flows:
            raise FlowkeelError(f"{delivered} packets left, which is more than one for each flow")
        return Opened(rate / 1e6, (flows - delivered) / flows * 100, cycles(flows / busy / 1e6))


def run_unprotected(context: Context, program: Path, flows: int) -> Opened:
    mbufs = mbufs_for(capture(context.scratch, flows))
    graph = _UNPROTECTED.format(mbufs=mbufs, address=POOL[0], flows=flows)
    numbers = nat.run_graph(context, program, flows, ["-e", graph])[-3:]
    if numbers[1:] != [flows, flows]:
        raise FlowkeelError(f"expected a packet and a mapping for each of {flows} flows, not {numbers[1:]}")
    return Opened(numbers[0] / 1e6)
