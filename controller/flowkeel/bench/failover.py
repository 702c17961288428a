"""What a power cut does to traffic: on Flowkeel with small and large tables, and on a conntrackd pair."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter

from flowkeel.bench import false_alarms, kernel_pair
from flowkeel.bench.context import Context
from flowkeel.bench.lab_chain import fill, require_flows, start_lab
from flowkeel.bench.outage import CONNECTIONS, Outage, Watch, cut_power, despite_false_starts
from flowkeel.bench.results import Figure, Result, Target
from flowkeel.bench.runs import Contender, alternate
from flowkeel.lab.machine import is_privileged
from flowkeel.traffic.api import Traffic

RUNS = 3
MANY_FLOWS = 1_000_000

_SPARE_CAPACITY = 50_000
_HANDS_OFF = 0.05
"""Seconds after the cut in which the controller is not asked for its status."""


def measure(context: Context) -> Iterator[Result]:
    # First, because a virtual machine stalls while it gives the large tables' memory back to its host.
    alarms = list(false_alarms.measure(context))
    context.say("Failover")

    def contender(label: str, trial: Callable[[], Outage]) -> Contender[Outage]:
        return Contender(label, partial(despite_false_starts, trial, context.say))

    few = contender(f"Flowkeel, {CONNECTIONS:,} flows", partial(run, context, 0))
    pair = contender("conntrackd", partial(kernel_pair.run, context))
    hasty_pair = contender("conntrackd, 2 missed adverts", partial(kernel_pair.run, context, misses=2))
    many = contender(f"Flowkeel, {MANY_FLOWS:,} flows", partial(run, context, MANY_FLOWS))
    everyone = (few, pair, hasty_pair, many)
    alternate(context.runs or RUNS, context.say, *everyone)

    yield Result(
        "failover.gap",
        "The gap in a 1 ms UDP probe when the NAT's server loses power",
        _gap(few),
        _gap(pair),
        Target("ratio", "<", 1),
        [
            _gap(hasty_pair),
            *(each.figure("ms", attrgetter("quiet_gap_ms"), "no fault") for each in everyone),
            *(each.figure("trials", attrgetter("false_starts"), "false starts") for each in everyone),
        ],
        note=None
        if is_privileged()
        else "Without root, the pair had no real-time priority or large buffers.",
    )
    title = "The gap with large tables, against small ones"
    yield Result("failover.scaling", title, _gap(many), _gap(few), Target("ratio", "<=", 1.5))
    for name, ours in (("few", few), ("many", many)):
        yield Result(
            f"failover.broken.{name}",
            "Broken TCP connections",
            ours.figure("connections", attrgetter("broken")),
            target=Target("maximum", "<=", 0),
            details=[
                each.figure("connections", attrgetter("broken")) for each in (pair, hasty_pair) if ours is few
            ],
        )
    stalls = [each.figure("ms", attrgetter("worst_stall_ms")) for each in everyone]
    yield Result("failover.stall", "The worst TCP stall", stalls[0], stalls[1], details=stalls[2:])
    small, large = (each.figure("ms", lambda outage: outage.protected_again_ms or 0) for each in (few, many))
    yield Result("failover.recovery", "The time back to full protection", small, details=[large])
    yield from alarms


def run(context: Context, idle_flows: int) -> Outage:
    with start_lab(context, "fast", idle_flows + _SPARE_CAPACITY) as lab:
        if idle_flows:
            fill(lab, idle_flows)
        with Traffic(lab, connections=CONNECTIONS) as traffic:
            require_flows(lab, idle_flows + CONNECTIONS)
            lab.api.resume(lab.state.chain)
            before = lab.wait_ready()
            node = before.function("nat").active
            watch = Watch(traffic, lambda: lab.status().epoch != before.epoch)
            cut_at = cut_power(lab, node)
            time.sleep(_HANDS_OFF)
            lab.wait_ready(without=[node])
            outage = watch.finish(protected_again_ms=(time.monotonic() - cut_at) * 1000)
            require_flows(lab, idle_flows + CONNECTIONS)
    return outage


def _gap(contender: Contender[Outage]) -> Figure:
    return contender.figure("ms", attrgetter("gap_ms"))
