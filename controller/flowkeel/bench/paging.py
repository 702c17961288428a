"""What `flowkeel flows` does to traffic while it goes through a table of a million entries."""

import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from itertools import islice

from flowkeel.bench.context import Context
from flowkeel.bench.flows import DISCARD_PORT
from flowkeel.bench.lab_chain import fill, require_flows, start_lab
from flowkeel.bench.results import Figure, Result
from flowkeel.bench.runs import Contender, alternate
from flowkeel.errors import FlowkeelError
from flowkeel.flow_schema import FlowFilter
from flowkeel.traffic.api import Traffic

RUNS = 1
FLOWS = 1_000_000

_LISTED = 200_000
"""Every page costs the router the same, so there is no need to wait for all."""
_SPARE_CAPACITY = 1000
_WINDOW = 0.5
_JOBS = {
    "list": f"{_LISTED:,} of {FLOWS:,} flows are listed",
    "search": f"{FLOWS:,} flows are searched",
    "delete": f"{FLOWS:,} flows are deleted",
}


@dataclass(frozen=True)
class Spell:
    """What the probe saw while a job was done."""

    seconds: float
    gap_ms: float
    usual_gap_ms: float
    """The median of each window's longest gap, which one pause of the whole machine does not move."""


def measure(context: Context) -> Iterator[Result]:
    context.say(f"Paging through {FLOWS:,} flows")
    table = Contender("Monitor", partial(run, context, FLOWS))
    alternate(context.runs or RUNS, context.say, table)

    def figure(job: str, field: str, unit: str, aspect: str = "") -> Figure:
        return table.figure(unit, lambda spells: getattr(spells[job], field), job + aspect)

    for job, done in _JOBS.items():
        yield Result(
            f"flows.{job}",
            f"The longest gap in a 1 ms UDP probe while {done}",
            figure(job, "gap_ms", "ms"),
            figure("nothing", "gap_ms", "ms"),
            details=[
                *(figure(each, "usual_gap_ms", "ms", ", usually") for each in (job, "nothing")),
                figure(job, "seconds", "s", ", duration"),
            ],
        )


def run(context: Context, flows: int) -> dict[str, Spell]:
    filled = FlowFilter(function="mon", port=str(DISCARD_PORT))
    absent = FlowFilter(function="mon", protocol="icmpv6")
    listed = min(flows, _LISTED)
    with start_lab(context, "relaxed", flows + _SPARE_CAPACITY) as lab:
        fill(lab, flows)
        require_flows(lab, flows)
        api, chain = lab.api, lab.state.chain

        def count(wanted: FlowFilter) -> int:
            return sum(1 for _ in islice(api.flows(chain, wanted), listed))

        with Traffic(lab, connections=1, arrivals=0) as traffic:
            spells = {"list": _watch(traffic, partial(count, filled), listed)}
            spells["nothing"] = _watch(traffic, partial(time.sleep, spells["list"].seconds), None)
            spells["search"] = _watch(traffic, partial(count, absent), 0)
            spells["delete"] = _watch(traffic, lambda: sum(api.delete_flows(chain, filled).values()), flows)
    return spells


def _watch(traffic: Traffic, job: Callable[[], int | None], expected: int | None) -> Spell:
    began, gaps = time.monotonic(), list[float]()
    with ThreadPoolExecutor(1) as pool:
        work, done = pool.submit(job), False
        while not done:
            done = bool(wait([work], _WINDOW).done)
            report = traffic.report()
            if report.broken or report.probe_remappings:
                raise FlowkeelError(f"other flows were disturbed: {report.causes or 'the probe moved'}")
            gaps.append(report.gap_ms)
    if work.result() != expected:
        raise FlowkeelError(f"{work.result()} flows matched, and {expected} should have")
    return Spell(time.monotonic() - began, max(gaps), statistics.median(gaps))
