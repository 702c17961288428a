"""What a second thread adds to an unprotected NAT."""

import time
from collections.abc import Iterator
from functools import partial

from flowkeel.bench import dpdk, memif
from flowkeel.bench.context import Context
from flowkeel.bench.flows import POOL, capture
from flowkeel.bench.results import Result, Target
from flowkeel.bench.router import Router, wait_until
from flowkeel.bench.runs import Contender, alternate
from flowkeel.control import layout
from flowkeel.errors import FlowkeelError

RUNS = 7
FLOWS = 1000
"""On each of two ports."""
WINDOW = 0.5
TARGET = Target("ratio", ">=", 1.8)

_SOURCE = "FromDPDKDevice({port}, PROMISC false, THREADOFFSET {thread}) -> Strip(14) -> CheckIPHeader"
_APART = """
{sources[0]} -> nat0 :: NAT(ADDRESS {pool[0]}) -> out0 :: Discard;   Idle -> [1]nat0[1] -> Discard;
{sources[1]} -> nat1 :: NAT(ADDRESS {pool[1]}) -> out1 :: Discard;   Idle -> [1]nat1[1] -> Discard;
sample :: Script(TYPE PASSIVE, return $(now) $(add $(out0.count) $(out1.count))
                                      $(add $(nat0.count) $(nat1.count)));
"""
_SHARDED = """
node :: ChainNode(CHAIN bench, NODE threads, FUNCTIONS nat, SHARDS {threads}, ETHER {ether}, IP {ip});
{sources[0]} -> node;   {sources[1]} -> node;
node[0] -> Discard;   Idle -> [1]node[1] -> out :: Discard;   Idle -> [2]node[2] -> Discard;
node[3] -> nat :: NAT(ADDRESS {pool[0]}) -> [3]node;   node[4] -> [1]nat[1] -> [4]node;
sample :: Script(TYPE PASSIVE, return $(now) $(out.count) $(nat.count));
"""


def measure(context: Context) -> Iterator[Result]:
    for name, what, target in (("apart", "a NAT for each port", TARGET), ("sharded", "one NAT", None)):
        title = f"Two threads against one: {what}"
        context.say(title)
        two, one = (
            Contender(label, partial(run, context, threads, sharded=name == "sharded"))
            for label, threads in (("two threads", 2), ("one thread", 1))
        )
        alternate(context.runs or RUNS, context.say, two, one)
        yield Result(f"threads.{name}", title, two.figure("Mpps", float), one.figure("Mpps", float), target)


def run(context: Context, threads: int, *, sharded: bool, window: float = WINDOW) -> float:
    """Mpps. Each port has flows of its own, dealt out with no regard to shards, as by a NIC."""
    ports = range(2)
    devices = [
        dpdk.replay(capture(context.scratch, FLOWS, first=port * FLOWS), endless=True, port=port)
        for port in ports
    ]
    graph = "DPDKInfo(131071);" + (_SHARDED if sharded else _APART).format(
        sources=[_SOURCE.format(port=port, thread=port % threads) for port in ports],
        pool=POOL,
        threads=threads,
        **memif.address(0),
    )
    with Router.start(context, "threads", dpdk.cores(threads), devices, graph) as router:
        if sharded:
            group = layout.Group(name="nat", head=router.name, term=1, fresh=True)
            plan = layout.Layout(epoch=1, nodes=memif.describe([router]), functions=(group,))
            router.write("node.layout", plan.for_routers())

        def sample() -> list[float]:
            return [float(word) for word in router.read("sample.run").split()]

        wait_until(lambda: sample()[2] >= 2 * FLOWS, "every flow to be mapped")
        began, before, _ = sample()
        time.sleep(window)
        ended, after, mappings = sample()
    if mappings != 2 * FLOWS or after == before:
        raise FlowkeelError(
            f"{after - before:.0f} packets passed, with {mappings:.0f} of {2 * FLOWS} mappings"
        )
    return (after - before) / (ended - began) / 1e6
