"""What `flowkeel flows` does to traffic while it goes through a million entries."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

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

_SPARE_CAPACITY = 1000
_TITLES = {"list": "listed", "search": "searched", "delete": "deleted"}


@dataclass(frozen=True)
class Spell:
    """What the probe saw while something was done."""

    seconds: float
    gap_ms: float


def measure(context: Context) -> Iterator[Result]:
    context.say(f"Paging through {FLOWS:,} flows")
    table = Contender("Monitor", partial(run, context, FLOWS))
    alternate(context.runs or RUNS, context.say, table)

    def gap(job: str) -> Figure:
        return table.figure("ms", lambda spells: spells[job].gap_ms, job)

    def duration(job: str) -> Figure:
        return table.figure("s", lambda spells: spells[job].seconds, job)

    for job, done in _TITLES.items():
        title = f"The longest gap in a 1 ms UDP probe while {FLOWS:,} flows are {done}"
        yield Result(f"flows.{job}", title, gap(job), gap("nothing"), details=[duration(job)])


def run(context: Context, flows: int) -> dict[str, Spell]:
    filled = FlowFilter(function="mon", port=str(DISCARD_PORT))
    with start_lab(context, "relaxed", flows + _SPARE_CAPACITY) as lab:
        fill(lab, flows)
        require_flows(lab, flows)
        api, chain = lab.api, lab.state.chain

        def count(wanted: FlowFilter) -> int:
            return sum(1 for _ in api.flows(chain, wanted))

        with Traffic(lab, connections=1, arrivals=0) as traffic:

            def watch(job: Callable[[], int | None], expected: int | None) -> Spell:
                began = time.monotonic()
                if (found := job()) != expected:
                    raise FlowkeelError(f"{found} flows matched, and {expected} should have")
                seconds, report = time.monotonic() - began, traffic.report()
                if report.broken or report.probe_remappings:
                    raise FlowkeelError(f"other flows were disturbed: {report.causes or 'the probe moved'}")
                return Spell(seconds, report.gap_ms)

            spells = {"list": watch(lambda: count(filled), flows)}
            spells["nothing"] = watch(lambda: time.sleep(spells["list"].seconds), None)
            spells["search"] = watch(lambda: count(FlowFilter(function="mon", protocol="icmpv6")), 0)
            spells["delete"] = watch(lambda: sum(api.delete_flows(chain, filled).values()), flows)
    return spells
