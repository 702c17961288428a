"""The latency that chain replication adds, against a bare round trip to the replica."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

from flowkeel.bench import generator, memif_chain
from flowkeel.bench.context import Context
from flowkeel.bench.memif_chain import MemifChain, Wiring
from flowkeel.bench.protected import FUNCTIONS
from flowkeel.bench.results import Result, Target
from flowkeel.bench.runs import Contender, alternate

RUNS = 7
FLOWS = 1000
PACKETS = 1_000_000
CASES = {"waiting": ("Monitor", 1.2), "passing": ("NAT", 0.1)}
"""The function whose packets do that, and the round trips that it may add."""

_BARE_RATE, _BARE_PACKETS = 100_000, 20_000
"""Low, so that nothing queues."""

_FABRIC = """
fabric :: ToDPDKDevice(1, IQUEUE 8192);
FromDPDKDevice(1, PROMISC false) -> frames :: Classifier(36/1dd8, -) -> [2]node[2] -> fabric;
Idle -> [1]node[0] -> Discard;
"""
_HEAD = f"""
load, bare :: LoadGenerator({FLOWS});
load -> [0]node[1] -> load;
bare -> EtherEncap(0x0800, 02:00:00:00:03:01, 02:00:00:00:03:02) -> fabric;
frames[1] -> Strip(14) -> bare;
"""
_REPLICA = """
Idle -> [0]node[1] -> Discard;
frames[1] -> fabric;
"""


@dataclass(frozen=True)
class Medians:
    """In microseconds."""

    protected: float
    unprotected: float
    mpps: float


def measure(context: Context) -> Iterator[Result]:
    for case, (function, round_trips) in CASES.items():
        title = f"Latency at half load, {case} packets ({function})"
        context.say(title)
        with start(context, FUNCTIONS[function]) as chain:
            ours = Contender("chain", partial(run, chain))
            bare = Contender("bare round trip", partial(round_trip, chain))
            alternate(context.runs or RUNS, context.say, ours, bare)
        yield Result(
            f"latency.{case}",
            title,
            ours.figure("µs", lambda run: run.protected - run.unprotected, "added"),
            bare.figure("µs", float),
            Target("ratio", "<=", round_trips),
            [
                ours.figure("µs", lambda run: run.protected, "protected"),
                ours.figure("µs", lambda run: run.unprotected, "unprotected"),
                ours.figure("Mpps", lambda run: run.mpps, "load"),
            ],
        )


def start(context: Context, function: str) -> AbstractContextManager[MemifChain]:
    head, replica = Wiring(_FABRIC + _HEAD), Wiring(_FABRIC + _REPLICA)
    return memif_chain.start(context, [function], head, replica, protected=False)


def run(chain: MemifChain, packets: int = PACKETS) -> Medians:
    """Both at half of what the protected chain carries."""
    chain.set_protected(True)
    rate = generator.send(chain.head, "load", packets, expected=packets / 5e6).mpps() * 1e6 / 2
    send = partial(generator.send, chain.head, "load", packets, rate, may_lose=True)
    protected = send().median_us
    chain.verify(FLOWS)
    chain.set_protected(False)
    return Medians(protected, send().median_us, rate / 1e6)


def round_trip(chain: MemifChain, packets: int = _BARE_PACKETS) -> float:
    chain.replica.set_running(True)
    return generator.send(chain.head, "bare", packets, _BARE_RATE).median_us
