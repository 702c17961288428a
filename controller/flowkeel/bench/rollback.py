"""What rollback recovery costs, in throughput and latency, and how long a replay takes."""

import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from importlib import resources
from operator import attrgetter, itemgetter

from flowkeel.bench.context import Context
from flowkeel.bench.flows import POOL
from flowkeel.bench.generator import Trip
from flowkeel.bench.results import Figure, Result, Target
from flowkeel.bench.round_trip import NO_SNAPSHOTS, Path, Way, start_path
from flowkeel.bench.runs import Contender, alternate
from flowkeel.errors import FlowkeelError

RUNS = 7
INTERVAL_MS = 100
FLOWS = (1000, 60_000)
LARGE = 1_000_000

WINDOW = 0.5
LATENCY_LOAD, REPLAY_LOAD = 0.5, 0.8
"""Shares of the most that the protected path carries."""


@dataclass(frozen=True)
class Function:
    name: str
    element: str
    least_ratio: float
    preamble: str = ""


def functions(capacity: int) -> list[Function]:
    addresses = ", ".join(f"ADDRESS {address}" for address in POOL)
    return [
        Function("NAT", f"NAT({addresses}, CAPACITY {capacity})", 0.9),
        Function("Monitor", f"Monitor(CAPACITY {capacity})", 0.8),
    ]


def annotated(context: Context) -> Function:
    """Compiles it, with the `flowkeel-c++` that is beside the driver."""
    with resources.as_file(resources.files(__package__) / "flowtally.cc") as source:
        compiler = str(context.driver.with_name("flowkeel-c++"))
        command = [compiler, "--click", "bundled", str(source), "-o", "flowtally.uo"]
        try:
            subprocess.run(command, cwd=context.scratch, check=True, capture_output=True, text=True)
        except subprocess.CalledProcessError as error:
            raise FlowkeelError(f"flowkeel-c++ failed: {error.stderr.strip()}") from None
        except OSError as error:
            raise FlowkeelError(f"cannot run {compiler}: {error.strerror}") from None
    return Function("FlowTally", "FlowTally", 0.8, "require(package flowtally);")


def measure(context: Context) -> Iterator[Result]:
    for function in (*functions(262_144), annotated(context)):
        for flows in FLOWS:
            with start_path(context, function.element, flows, function.preamble) as path:
                yield throughput(context, path, function, flows)
                yield replay(context, path, function, flows)
    for function in functions(LARGE):
        with start_path(context, function.element, LARGE) as path:
            yield latency(context, path, function, LARGE)
            yield replay(context, path, function, LARGE)


def capacity(path: Path, way: Way = "rollback") -> float:
    """In packets a second, over several snapshots."""
    path.set_snapshots(INTERVAL_MS)
    roughly = path.send(way, 200_000).mpps() * 1e6
    return path.send(way, round(roughly * WINDOW), expected=WINDOW).mpps() * 1e6


def throughput(context: Context, path: Path, function: Function, flows: int) -> Result:
    title = f"{function.name} under rollback recovery, {flows:,} flows"
    context.say(title)

    def contender(label: str, way: Way) -> Contender[Trip]:
        count = round(capacity(path, way) * WINDOW)
        return Contender(label, partial(path.send, way, count, expected=1.2 * WINDOW))

    on = contender("protected", "rollback")
    others = [contender("unprotected chain", "chain"), contender("plain frames", "wire")]
    alternate(context.runs or RUNS, context.say, on, *others)
    # The faster is the baseline, unless one of them failed.
    slower, faster = sorted((one.figure("Mpps", Trip.mpps) for one in others), key=_median_or_worst)
    return Result(
        f"rollback.{function.name.lower()}.{flows}",
        title,
        on.figure("Mpps", Trip.mpps),
        faster,
        Target("ratio", ">=", function.least_ratio),
        [slower],
    )


def latency(context: Context, path: Path, function: Function, flows: int) -> Result:
    title = f"99th percentile of latency with snapshots of {function.name}, {flows:,} flows"
    context.say(title)
    rate = capacity(path) * LATENCY_LOAD

    def run(interval_ms: int) -> Trip:
        path.set_snapshots(interval_ms)
        before = path.master.status("rollback")["master"]["snapshots"]
        trip = path.send("rollback", round(rate * 2 * WINDOW), rate)
        taken = path.master.status("rollback")["master"]["snapshots"] - before
        if (taken > 1) != (interval_ms != NO_SNAPSHOTS):
            raise FlowkeelError(f"{taken} snapshots were taken, with an interval of {interval_ms} ms")
        return trip

    # The logger takes page faults until its log and its snapshots have first reached their full size.
    for interval_ms in (NO_SNAPSHOTS, *[INTERVAL_MS] * 4):
        run(interval_ms)
    on = Contender(f"every {INTERVAL_MS} ms", partial(run, INTERVAL_MS))
    off = Contender("no snapshots", partial(run, NO_SNAPSHOTS))
    alternate(context.runs or RUNS, context.say, on, off)
    return Result(
        f"rollback.latency.{function.name.lower()}",
        title,
        on.figure("µs", attrgetter("p99_us")),
        off.figure("µs", attrgetter("p99_us")),
        Target("ratio", "<=", 2),
        [*(one.figure("µs", attrgetter("median_us"), "median") for one in (on, off)), _load(rate)],
    )


def replay(context: Context, path: Path, function: Function, flows: int) -> Result:
    title = f"Replay of a whole {INTERVAL_MS} ms interval of {function.name}, {flows:,} flows"
    context.say(title)
    rate = capacity(path) * REPLAY_LOAD
    replays = Contender("replay", partial(replay_once, path, round(rate * INTERVAL_MS / 1000), flows))
    alternate(context.runs or RUNS, context.say, replays)
    return Result(
        f"rollback.replay.{function.name.lower()}.{flows}",
        title,
        replays.figure("ms", itemgetter("replay")),
        target=Target("median", "<", INTERVAL_MS),
        details=[replays.figure("ms", itemgetter("restore"), "loading the snapshot first"), _load(rate)],
    )


def replay_once(path: Path, count: int, flows: int) -> dict[str, float]:
    """The worst case: the master is lost just before a snapshot is due. Returns milliseconds."""
    path.set_snapshots(NO_SNAPSHOTS)
    path.send("rollback", count)
    recovery = path.recover()
    if recovery["inputs"] != count:
        raise FlowkeelError(f"{recovery['inputs']} of {count} packets were replayed")
    if (held := int(path.master.read("for_rollback.count"))) != flows:
        raise FlowkeelError(f"the master recovered {held} of {flows} flows")
    return {step: recovery[f"{step}_us"] / 1000 for step in ("restore", "replay")}


def _median_or_worst(figure: Figure) -> float:
    return float("inf") if figure.median is None else figure.median


def _load(rate: float) -> Figure:
    return Figure("load", "Mpps", [rate / 1e6])
