"""How long traffic stops while functions scale from one instance to three and back, against a failover."""

import time
from collections.abc import Iterator
from functools import partial
from operator import attrgetter

from flowkeel.bench import outage
from flowkeel.bench.context import Context
from flowkeel.bench.outage import Outage, Watch
from flowkeel.bench.results import Result, Target
from flowkeel.bench.runs import Contender, alternate
from flowkeel.chain.bundle import Bundle
from flowkeel.chain.model import Chain
from flowkeel.errors import FlowkeelError
from flowkeel.lab.api import Lab
from flowkeel.schema import ChainStatus
from flowkeel.traffic.api import Traffic

RUNS = 5


def measure(context: Context) -> Iterator[Result]:
    title = "The longest gap while a firewall and a NAT scale to three instances and back"
    context.say(title)
    both = (
        Contender("scaling", partial(_trial, context, crash=False)),
        Contender("a failover", partial(_trial, context, crash=True)),
    )
    alternate(context.runs or RUNS, context.say, *both)
    scaling, failover = (each.figure("ms", attrgetter("gap_ms")) for each in both)
    quiet = both[0].figure("ms", attrgetter("quiet_gap_ms"), "the gap before it began")
    yield Result("scaling", title, scaling, failover, Target("ratio", "<=", 1), [quiet])


def _bundle(least: int) -> Bundle:
    instances = {"min": least, "max": 3, "packets": 10**9, "down_after": 0}
    spec = {
        "name": "bench",
        "inside": {"interface": "lan", "address": "198.18.1.254/24"},
        "outside": {"interface": "wan", "address": "198.18.2.254/24"},
        "nodes": ["n1", "n2", "n3", "n4"],
        "instances": instances,
        "functions": [
            {"name": "fw", "type": "firewall", "rules": "bench.rules", "capacity": 16384},
            {"name": "nat", "type": "nat", "capacity": 16384},
        ],
    }
    return Bundle(Chain.model_validate(spec), {"bench.rules": b"accept outbound\n"})


def _serves_with(count: int, status: ChainStatus) -> bool:
    return (
        status.ready and [f.instance.phase for f in status.functions if f.instance] == ["serving"] * 2 * count
    )


def _trial(context: Context, *, crash: bool) -> Outage:
    def once() -> Outage:
        with (
            Lab.up(_bundle(1), directory=context.scratch / "lab") as lab,
            Traffic(lab, connections=outage.CONNECTIONS) as traffic,
        ):
            time.sleep(1)
            watch = Watch(traffic, lambda: not lab.status().ready)
            if crash:
                outage.cut_power(lab, node := lab.active("nat"))
                lab.wait_ready(without=[node])
            for count in () if crash else (3, 1):
                lab.api.apply(_bundle(count))
                lab.wait_for(partial(_serves_with, count))
            if (result := watch.finish()).broken:
                raise FlowkeelError(f"{result.broken} connections broke")
            return result

    return outage.despite_false_starts(once, context.say)
