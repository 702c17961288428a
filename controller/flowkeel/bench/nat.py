"""The rate of one core doing NAT, on flowkeel-click and on FastClick."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from flowkeel.bench import dpdk
from flowkeel.bench.context import Context
from flowkeel.bench.flows import capture
from flowkeel.bench.hardware import cycles
from flowkeel.bench.results import Result, Target
from flowkeel.bench.runs import Contender, alternate
from flowkeel.errors import FlowkeelError

GRAPH = Path(__file__).with_name("nat-rate.click")
RUNS = 5
SPEED_UPS = {1000: 2.5, 60_000: 4.0}


def measure(context: Context) -> Iterator[Result]:
    for flows, speed_up in SPEED_UPS.items():
        title = f"NAT on one core, {flows:,} flows"
        context.say(title)
        ours = Contender("flowkeel-click", partial(run, context, context.driver, flows))
        theirs = Contender("FastClick", partial(_run_fastclick, context, flows))
        alternate(context.runs or RUNS, context.say, ours, theirs)
        yield Result(
            f"nat.{flows}",
            title,
            ours.figure("Mpps", float),
            theirs.figure("Mpps", float),
            Target("ratio", ">=", speed_up),
            [
                *(each.figure("ns/packet", lambda mpps: 1000 / mpps) for each in (ours, theirs)),
                *(each.figure("cycles/packet", cycles) for each in (ours, theirs)),
            ],
            note=f"The graph was {context.graph}." if context.graph else None,
        )


def run(context: Context, program: Path, flows: int, parameters: Sequence[str] = ()) -> float:
    """The Mpps that the graph prints."""
    # Only in our own graph is the rewriter's name known.
    arguments = [str(context.graph)] if context.graph else ["-h", "nat.table_size", str(GRAPH)]
    numbers = run_graph(context, program, flows, [*parameters, *arguments])
    if not context.graph and (mappings := numbers.pop() if numbers else 0) != flows:
        raise FlowkeelError(f"the NAT made {mappings:.0f} mappings for {flows} flows")
    if not numbers or numbers[-1] <= 0:
        raise FlowkeelError("the graph must print a rate above zero, in Mpps, on a line of its own")
    return numbers[-1]


def run_graph(context: Context, program: Path, flows: int, arguments: Sequence[str]) -> list[float]:
    """Runs a graph on one core, with the flows replayed on port 0. Returns the numbers that it prints."""
    device = dpdk.replay(capture(context.scratch, flows), endless=True)
    with dpdk.start(program.name, program, context.scratch, dpdk.cores(1), [device], arguments) as driver:
        return printed_numbers(driver.output())


def printed_numbers(output: str) -> list[float]:
    """Those that stand alone on a line. Drivers print other things too."""
    numbers = []
    for line in output.splitlines():
        try:
            numbers.append(float(line))
        except ValueError:
            continue
    return [number for number in numbers if math.isfinite(number)]


def _run_fastclick(context: Context, flows: int) -> float:
    return run(context, context.need_fastclick(), flows)
