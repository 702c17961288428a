"""How often a healthy chain under moderate load evicts a node."""

import math
import time
from collections.abc import Iterator
from functools import partial

from flowkeel.bench.context import Context
from flowkeel.bench.lab_chain import start_lab
from flowkeel.bench.results import Result
from flowkeel.bench.runs import Contender, alternate
from flowkeel.lab.api import Lab
from flowkeel.traffic.api import Traffic

CONNECTIONS = 100
_WHOLE_HISTORY = 10_000


def measure(context: Context) -> Iterator[Result]:
    """One long look at each profile: the median of several short ones would hide a rare event."""
    context.say(f"False alarms, over {context.observe:g} s")
    hours = context.observe / 3600
    profiles = {
        name: Contender(f"profile {name}", partial(run, context, name)) for name in ("default", "fast")
    }
    alternate(1, context.say, *profiles.values())
    for name, profile in profiles.items():
        note = f"Watched for {context.observe:g} s, with {CONNECTIONS} connections and the probe."
        if profile.outcomes == [0]:
            bound = -math.log(0.05) / hours
            note += f" Seeing none shows only a rate below {bound:,.1f} an hour, with 95% confidence."
        yield Result(
            f"failover.false_alarms.{name}",
            f"False alarms with the {name} profile",
            profile.figure("per hour", lambda alarms: alarms / hours),
            details=[
                profile.figure("evictions", float, "seen"),
                profile.figure("s", lambda _: context.observe, "watched"),
            ],
            note=note,
        )


def run(context: Context, profile: str) -> int:
    # Brief connections stay in the tables for minutes after they close.
    with start_lab(context, profile, capacity=65_536) as lab, Traffic(lab, connections=CONNECTIONS):
        start = max(entry.id for entry in lab.api.history(limit=1))
        lab.api.resume(lab.state.chain)
        alarms, end = 0, time.monotonic() + context.observe
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 60))
            evictions, start = _evictions_after(lab, start)
            alarms += evictions
        return alarms


def _evictions_after(lab: Lab, start: int) -> tuple[int, int]:
    """Their number, and the entry from which to go on counting."""
    entries = [entry for entry in lab.api.history(limit=_WHOLE_HISTORY) if entry.id > start]
    return sum(entry.kind == "evicted" for entry in entries), entries[-1].id if entries else start
