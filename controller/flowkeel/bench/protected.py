"""What replication costs: a function with a replica on another core, against the same graph with none."""

import operator
import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from functools import partial

from flowkeel.bench.context import Context
from flowkeel.bench.flows import POOL, capture
from flowkeel.bench.hardware import cycles
from flowkeel.bench.memif_chain import MemifChain, start_chain
from flowkeel.bench.results import Figure, Result, Target
from flowkeel.bench.router import wait_until
from flowkeel.bench.runs import Contender, alternate
from flowkeel.errors import FlowkeelError

RUNS = 11
FLOWS = (1000, 60_000)
FUNCTIONS = {"NAT": f"NAT(ADDRESS {POOL[0]})", "Monitor": "Monitor"}
SHARES = {("NAT", 1000): 0.95, ("NAT", 60_000): 0.95, ("Monitor", 1000): 0.9}

WARM_UP, WINDOW = 0.05, 0.3


@dataclass(frozen=True)
class Counts:
    seconds: float
    offered: int
    delivered: int
    """Packets that left the chain."""
    log_bytes: int
    replica_busy: float
    """The seconds in which the replica's thread had work."""

    @classmethod
    def read(cls, chain: MemifChain) -> "Counts":
        busy = float(chain.replica.read("busy_time")) if chain.protected else 0
        now, offered, delivered = chain.head.read("sample.run").split()
        log_bytes = chain.head.status()["counters"]["log_bytes_sent"]
        return cls(float(now), int(offered), int(delivered), log_bytes, busy)

    def __sub__(self, earlier: "Counts") -> "Counts":
        return Counts(*map(operator.sub, astuple(self), astuple(earlier)))

    def mpps(self) -> float:
        return self.delivered / self.seconds / 1e6

    def nanoseconds(self) -> float:
        return self.seconds / self.delivered * 1e9

    def cycles(self) -> float:
        return cycles(self.mpps())

    def replica_cycles(self) -> float:
        return self.cycles() * self.replica_busy / self.seconds

    def log_bytes_each(self) -> float:
        return self.log_bytes / self.delivered

    def undelivered_percent(self) -> float:
        # Packets that were waiting when the window began can make the difference negative.
        return max(0, self.offered - self.delivered) / self.offered * 100


def measure(context: Context) -> Iterator[Result]:
    for name, function in FUNCTIONS.items():
        for flows in FLOWS:
            title = f"{name} with a replica on another core, {flows:,} flows"
            context.say(title)
            # One head serves both, because rates differ far more between processes than protection costs.
            packets = capture(context.scratch, flows)
            with start_chain(context, [function], packets, endless=True, protected=True) as chain:
                on = Contender("protected", partial(run, chain, flows, protected=True))
                off = Contender("unprotected", partial(run, chain, flows, protected=False))
                alternate(context.runs or RUNS, context.say, on, off)
            yield Result(
                f"protected.{name.lower()}.{flows}",
                title,
                on.figure("Mpps", Counts.mpps),
                off.figure("Mpps", Counts.mpps),
                Target("ratio", ">=", SHARES[name, flows]) if (name, flows) in SHARES else None,
                [
                    *(each.figure("ns/packet", Counts.nanoseconds) for each in (on, off)),
                    off.figure("cycles/packet", Counts.cycles),
                    *costs(on),
                ],
            )


def costs(protected: Contender[Counts]) -> list[Figure]:
    return [
        protected.figure("cycles/packet", Counts.cycles, "head"),
        protected.figure("cycles/packet", Counts.replica_cycles, "replica"),
        protected.figure("bytes/packet", Counts.log_bytes_each, "log"),
        protected.figure("%", Counts.undelivered_percent, "input dropped"),
    ]


def run(chain: MemifChain, flows: int, *, protected: bool, window: float = WINDOW) -> Counts:
    chain.set_protected(protected)
    chain.head.write("source.active", "true")
    wait_until(lambda: chain.holds(flows), f"every copy to hold {flows} flows")
    time.sleep(WARM_UP)
    before = Counts.read(chain)
    time.sleep(window)
    counts = Counts.read(chain) - before
    chain.head.write("source.active", "false")
    chain.verify(flows)
    if counts.delivered == 0 or counts.offered == 0:
        raise FlowkeelError("no packet passed through the chain")
    return counts
