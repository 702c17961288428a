"""The experiment of the DSFC chapter: chains come and go on a fat tree, and each solver places them."""

import heapq
import multiprocessing
import os
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import product
from random import Random

from flowkeel.bench.context import Context
from flowkeel.bench.results import Figure, Result, Target
from flowkeel.bench.runs import Contender, alternate
from flowkeel.chain.document import Document
from flowkeel.errors import FlowkeelError
from flowkeel.planning.checker import Usage, violations
from flowkeel.planning.exact import solve_exactly
from flowkeel.planning.heuristic import kariz
from flowkeel.planning.plan import Options, Placement
from flowkeel.planning.problem import Node, Problem
from flowkeel.planning.task import Task
from flowkeel.planning.topologies import with_network

OFFERINGS = {
    "firewall": [(100, 1), (200, 2), (400, 4)],
    "ids": [(80, 1)],
    "ipsec": [(268, 1), (580, 4)],
    "wan-opt": [(10, 2), (50, 4)],
}
"""The chapter's Table 2.2: Mbit/s, and cores."""
PAPER_EPSILON = 32

_ARRIVAL_INTERVAL, _LIFETIME = 100, 3 * 3600
_EPSILON = Options().epsilon


@dataclass(frozen=True)
class Scale:
    arrivals: int = 300
    lengths: Sequence[int] = (1, 2, 3, 4)
    throughputs: Sequence[int] = (200, 350, 500)
    arity: int = 6
    large_arity: int = 16
    seconds: float = 5
    """That the exact solver has for one chain."""
    large_seconds: float = 60


@dataclass
class Tally:
    arrivals: int
    costs: list[float] = field(default_factory=list)
    unfinished: int = 0
    """Searches that ran out of time."""
    seconds: float = 0

    @property
    def acceptance(self) -> float:
        return 100 * len(self.costs) / self.arrivals

    @property
    def cost(self) -> float:
        return statistics.fmean(self.costs)


def empty_network(arity: int, length: int, throughput: int) -> Problem:
    offerings = {
        f: [{"name": str(size), "throughput": size, "cpu": cpu} for size, cpu in each]
        for f, each in OFFERINGS.items()
    }
    chain = {"source": "h0", "target": "h1", "throughput": throughput, "functions": list(OFFERINGS)[:length]}
    return with_network(Document("", {"fat_tree": arity, "offerings": offerings, "chain": chain}), None)


def _remaining(empty: Problem, held: Sequence[Usage], source: str, target: str) -> Problem:
    nodes = {
        name: Node.model_validate(
            {"cpu": node.resources["cpu"] - sum(u.nodes[name]["cpu"] for u in held if name in u.nodes)}
        )
        for name, node in empty.nodes.items()
        if node.resources
    }
    used = dict.fromkeys((frozenset(link.between) for link in empty.links), 0.0)
    for ends, amount in (item for usage in held for item in usage.links.items()):
        used[ends] += amount
    links = (
        each.model_copy(update={"capacity": max(0, round(each.capacity - used[frozenset(each.between)], 6))})
        for each in empty.links
    )
    chain = empty.chain.model_copy(update={"source": source, "target": target})
    return empty.model_copy(update={"nodes": empty.nodes | nodes, "links": tuple(links), "chain": chain})


def _checked(problem: Problem, plan: Placement) -> Placement:
    if faults := violations(problem, plan):
        raise FlowkeelError(f"a plan fails its check: {faults[0]}")
    return plan


def simulate(scale: Scale, length: int, throughput: int, epsilon: float | None) -> Tally:
    """With no `epsilon`, by the exact solver alone. All solvers get the same arrivals."""
    empty, dice, tally = (
        empty_network(scale.arity, length, throughput),
        Random(f"{length} {throughput}"),
        Tally(scale.arrivals),
    )
    hosts, now = [name for name, node in empty.nodes.items() if node.resources], 0.0
    living: list[tuple[float, Usage]] = []
    for _ in range(scale.arrivals):
        now += dice.expovariate(1 / _ARRIVAL_INTERVAL)
        end, (source, target) = now + dice.expovariate(1 / _LIFETIME), dice.sample(hosts, 2)
        while living and living[0][0] <= now:
            heapq.heappop(living)
        problem, began = _remaining(empty, [usage for _, usage in living], source, target), time.monotonic()
        if epsilon is None:
            answer = solve_exactly(Task(problem), scale.seconds)
            plan, tally.unfinished = answer.plan, tally.unfinished + (not answer.finished)
        else:
            plan = kariz(Task(problem), epsilon, began + scale.seconds)
        tally.seconds += time.monotonic() - began
        if plan:
            tally.costs.append(_checked(problem, plan).cost or 0)
            heapq.heappush(living, (end, Usage(problem, plan)))
    return tally


def measure(context: Context, scale: Scale | None = None) -> Iterator[Result]:
    scale = scale or Scale()
    settings = list(product(scale.lengths, scale.throughputs))
    context.say(
        f"{scale.arrivals} chains arrive at a {scale.arity}-ary fat tree, in each of {len(settings)} settings"
    )
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), multiprocessing.get_context("spawn")) as pool:
        jobs = {
            key: [pool.submit(simulate, scale, *key, each) for each in (_EPSILON, None, PAPER_EPSILON)]
            for key in settings
        }
        for (length, throughput), futures in jobs.items():
            yield from _compare(length, throughput, *(future.result() for future in futures))
            context.say(f"  {length} function(s) at {throughput} Mbit/s")
    yield _large(context, scale)


def _compare(length: int, throughput: int, ours: Tally, exact: Tally, coarse: Tally) -> Iterator[Result]:
    name, title = f"{length}.{throughput}", f"{length} function(s) at {throughput} Mbit/s"
    labels = {
        "Kariz": ours,
        "the exact solver": exact,
        f"Kariz with the paper's epsilon of {PAPER_EPSILON}": coarse,
    }
    accepted, optimum, *details = (Figure(label, "%", [each.acceptance]) for label, each in labels.items())
    details.append(Figure("the exact solver: out of time", "%", [100 * exact.unfinished / exact.arrivals]))
    details += [
        Figure(f"{label}: a chain", "ms", [1000 * each.seconds / each.arrivals])
        for label, each in labels.items()
    ]
    yield Result(
        f"placement.acceptance.{name}",
        f"Accepted: {title}",
        accepted,
        optimum,
        Target("ratio", ">=", 0.9),
        details,
    )
    cost, least, *details = (
        Figure(label, "cost", [each.cost] if each.costs else []) for label, each in labels.items()
    )
    yield Result(
        f"placement.cost.{name}", f"Mean cost: {title}", cost, least, Target("ratio", "<=", 1.1), details
    )


def _large(context: Context, scale: Scale) -> Result:
    """Every host has from none to all of its cores free, so that no chain fits on its own two."""
    empty = empty_network(scale.large_arity, len(OFFERINGS), max(scale.throughputs))
    hosts, dice = [name for name, node in empty.nodes.items() if node.resources], Random(1)
    title = f"Time to place four functions on {len(hosts):,} hosts"
    context.say(title)
    cases: list[tuple[Problem, float]] = []
    late = []

    def by_kariz() -> float:
        nodes = {name: Node.model_validate({"cpu": dice.randint(0, 20)}) for name in hosts}
        problem = _remaining(
            empty.model_copy(update={"nodes": empty.nodes | nodes}), [], *dice.sample(hosts, 2)
        )
        began = time.monotonic()
        if (plan := kariz(Task(problem), _EPSILON, began + scale.large_seconds)) is None:
            raise FlowkeelError("Kariz found no plan")
        seconds = time.monotonic() - began
        cases.append((problem, _checked(problem, plan).cost or 0))
        return seconds

    def exactly() -> float:
        (problem, cost), began = cases[-1], time.monotonic()
        plan = solve_exactly(
            Task(problem), scale.large_seconds, lambda best, _: best is not None and best <= cost * 1.000001
        ).plan
        late.append(plan is None or (plan.cost or 0) > cost * 1.000001)
        return time.monotonic() - began

    both = Contender("Kariz", by_kariz), Contender("the exact solver, until its plan is as good", exactly)
    alternate(context.runs or 5, context.say, *both)
    note = (
        f"In {sum(late)} run(s), the exact solver was stopped at {scale.large_seconds:g} s with no such plan."
    )
    ours, theirs = (each.figure("s", float) for each in both)
    return Result("placement.large", title, ours, theirs, Target("ratio", "<", 1), note=note)
