"""The measures, and running a choice of them."""

import time
from collections.abc import Callable, Iterable, Sequence

from flowkeel.bench import (
    chain,
    controller,
    dpi,
    failover,
    latency,
    live,
    memory,
    nat,
    new_flows,
    paging,
    placement,
    private,
    protected,
    redirection,
    rollback,
    rules,
    scale,
    scaling,
    sharing,
    threads,
)
from flowkeel.bench.context import Context
from flowkeel.bench.hardware import Hardware
from flowkeel.bench.report import Report
from flowkeel.bench.results import Result
from flowkeel.errors import InputError

MEASURES: dict[str, Callable[[Context], Iterable[Result]]] = {
    "nat": nat.measure,
    "scale": scale.measure,
    "new-flows": new_flows.measure,
    "protected": protected.measure,
    "chain": chain.measure,
    "latency": latency.measure,
    "threads": threads.measure,
    "live": live.measure,
    "rollback": rollback.measure,
    "memory": memory.measure,
    "rules": rules.measure,
    "flows": paging.measure,
    "private": private.measure,
    "dpi": dpi.measure,
    "sharing": sharing.measure,
    "scaling": scaling.measure,
    "redirection": redirection.measure,
    "placement": placement.measure,
    "controller": controller.measure,
    "failover": failover.measure,
}


def choose(names: Sequence[str]) -> list[str]:
    """Those named, once each, or else all."""
    if unknown := [name for name in names if name not in MEASURES]:
        raise InputError(f"there is no measure {unknown[0]!r}: choose from {', '.join(MEASURES)}")
    return list(dict.fromkeys(names or MEASURES))


def run(names: Sequence[str], context: Context) -> Report:
    began, hardware = time.monotonic(), Hardware.detect()
    if hardware.load > hardware.cores / 2:
        context.say(f"The load average is {hardware.load:g}. On a busy machine these figures mean little.")
    results = [result for name in names for result in MEASURES[name](context)]
    return Report(hardware, results, time.monotonic() - began)
