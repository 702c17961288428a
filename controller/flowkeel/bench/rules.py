"""How a firewall's rate of new flows, and its time to load, depend on the size of its policy."""

import json
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Network
from random import Random

from flowkeel.bench import classbench
from flowkeel.bench.context import Context
from flowkeel.bench.results import Result, Target
from flowkeel.bench.runs import Contender, alternate
from flowkeel.errors import FlowkeelError

RUNS = 9
FEW_RULES, MANY_RULES = 10, 10_000
FEW_PREFIXES, MANY_PREFIXES = 10_000, 100_000
FLOWS = 250_000

_PATIENCE = 120
# The packets wait in memory, so that only the firewall and their freeing are timed.
_FLOWS_GRAPH = """
fw :: Firewall(RULES {name}.rules);
FromDump({name}.pcap, STOP true) -> queue :: Queue({room}) -> gate :: Unqueue(ACTIVE false) -> fw -> Discard;
Idle -> [1]fw[1] -> Discard;
DriverManager(pause, wait 100ms, set began $(now), write gate.active true,
              label busy, wait 200us, goto busy $(gt $(queue.length) 0),
              print $(sub $(now) $began), print fw.count, print fw.counters, stop);
"""
_LOAD_GRAPH = """
Idle -> fw :: Firewall(RULES {name}, CAPACITY 1) -> Discard; Idle -> [1]fw[1] -> Discard;
DriverManager(print fw.policy, stop);
"""


@dataclass(frozen=True)
class NewFlows:
    millions_a_second: float
    rules_hit: int


def measure(context: Context) -> Iterator[Result]:
    yield _new_flows(context)
    yield _loading(context)


def _new_flows(context: Context) -> Result:
    filters = context.classbench or classbench.generate(MANY_RULES)
    title = f"New flows through a firewall, {len(filters):,} ClassBench rules"
    context.say(title)
    sample = [filters[(index + 1) * len(filters) // FEW_RULES - 1] for index in range(FEW_RULES)]
    many, few = (
        Contender(f"{len(each):,} rules", partial(run_flows, context, name, prepare(context, name, each)))
        for name, each in (("many", filters), ("few", sample))
    )
    alternate(context.runs or RUNS, context.say, many, few)
    return Result(
        "rules.flows",
        title,
        many.figure("M flows/s", lambda run: run.millions_a_second),
        few.figure("M flows/s", lambda run: run.millions_a_second),
        Target("ratio", ">=", 0.5),
        [each.figure("rules", lambda run: run.rules_hit, "that decided a flow") for each in (many, few)],
        note=None if context.classbench else "The rules were generated; --classbench takes a file.",
    )


def prepare(context: Context, name: str, filters: Sequence[classbench.Filter], flows: int = FLOWS) -> int:
    (context.scratch / f"{name}.rules").write_text("".join(f"{each.text}\n" for each in filters))
    return classbench.write_flows(context.scratch / f"{name}.pcap", filters, flows)


def run_flows(context: Context, name: str, flows: int) -> NewFlows:
    if flows < 1000:
        raise FlowkeelError(f"these rules admit only {flows} different flows, which is too few to time")
    seconds, connections, counters = _run(context, _FLOWS_GRAPH.format(name=name, room=2 * flows)).split(
        None, 2
    )
    if int(connections) < 0.99 * flows:
        raise FlowkeelError(f"the firewall made {connections} connections for {flows} flows")
    hit = sum(rule["packets"] > 0 for rule in json.loads(counters)["rules"])
    return NewFlows(flows / float(seconds) / 1e6, hit)


def _loading(context: Context) -> Result:
    title = f"Loading a block list of {MANY_PREFIXES:,} prefixes"
    context.say(title)
    many, few = (
        Contender(f"{count:,} prefixes", partial(run_load, context, count))
        for count in (MANY_PREFIXES, FEW_PREFIXES)
    )
    alternate(context.runs or RUNS, context.say, many, few)
    return Result(
        "rules.load", title, many.figure("ms", float), few.figure("ms", float), Target("ratio", "<=", 12)
    )


def run_load(context: Context, count: int) -> float:
    """The milliseconds that the firewall takes to read and compile a list, by its own clock."""
    path = context.scratch / f"prefixes-{count}"
    if not path.exists():
        # Unsorted, and apart, so that none merge.
        random = Random(count)
        blocks = random.sample(range(1 << 21), count)
        path.write_text("".join(f"{IPv4Network((b << 11, random.randint(22, 32)))}\n" for b in blocks))
    policy = json.loads(_run(context, _LOAD_GRAPH.format(name=path.name)))
    if policy["prefixes"] != count:
        raise FlowkeelError(f"the firewall took {policy['prefixes']} of {count} prefixes")
    return 1000 * float(policy["load_seconds"])


def _run(context: Context, graph: str) -> str:
    try:
        result = subprocess.run(
            [context.driver, "-e", graph],
            cwd=context.scratch,
            capture_output=True,
            text=True,
            timeout=_PATIENCE,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise FlowkeelError(f"{context.driver.name} did not stop within {_PATIENCE} s") from None
    if result.returncode != 0:
        raise FlowkeelError(f"{context.driver.name} failed: {' '.join(result.stderr.split())}")
    return result.stdout
