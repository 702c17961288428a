"""Runs Kariz, and adds what the paper lacks: replicas, their traffic, a spare, and limits."""

import math
import time
from collections.abc import Iterator
from itertools import product
from operator import sub

from flowkeel.planning.kariz import Search, Settings
from flowkeel.planning.packs import Demand, fits
from flowkeel.planning.plan import Placement, Progress
from flowkeel.planning.routing import route
from flowkeel.planning.task import Solution, Task, to_plan

_SPARES_TRIED = 3


def kariz(task: Task, epsilon: float, deadline: float, say: Progress = lambda _: None) -> Placement | None:
    """It takes the layers in several orders. If none gives a plan, it tries with more caution."""
    problem = task.problem
    dearest = max(task.price(demand) for each in task.catalogues for _, demand in each.offerings)
    surcharge = 100 * (1 + dearest + problem.weights.move + problem.weights.bandwidth * task.throughput)
    reserves = (0, 1, 2, 4) if problem.protection.replicas and any(task.replica) else (0,)
    spares, least = _spares(task), task.lower_bound() * (1 + 1e-9)
    for reserve, extra in product(reserves, (0, surcharge) if problem.limits else (0,)):
        best: Placement | None = None
        for spare, order in product(spares, _orders(task)):
            solution = _attempt(task, Settings(epsilon, deadline, order, extra), reserve, spare)
            if solution and ((plan := to_plan(task, solution)).cost or 0) < (
                (best.cost or 0) if best else math.inf
            ):
                best = plan
                way = ", ".join(task.functions[stage] for stage in order or ()) or "all at once"
                say(f"Kariz, placing {way}: cost {plan.cost:.6g}")
            if time.monotonic() > deadline or (best and (best.cost or 0) <= least):
                return best
        if best:
            return best
    return None


def _orders(task: Task) -> list[tuple[int, ...] | None]:
    """From the source, as in the paper; from the target; from the hungriest function; and all at once."""
    stages = tuple(range(len(task.functions)))
    hungry = tuple(sorted(stages, key=lambda stage: -task.catalogues[stage].least(task.prices)))
    return list(dict.fromkeys([stages, stages[::-1], hungry, None if stages[1:] else stages]))


def _spares(task: Task) -> list[int | None]:
    """The largest nodes, and those that the chain is least likely to miss."""
    if not task.problem.protection.spare:
        return [None]
    there, back = task.hops(task.source), task.hops(task.target)
    busy = {
        name
        for nodes in task.problem.running.values()
        for head, rest in nodes.items()
        for name in (head, *rest)
    }
    ranked = sorted(
        task.hosts, key=lambda n: (-sum(task.capacity[n]), task.names[n] in busy, -there[n] - back[n])
    )
    remote = sorted(ranked, key=lambda n: (task.names[n] in busy, -there[n] - back[n]))
    return list(dict.fromkeys([*ranked[:_SPARES_TRIED], *remote[:_SPARES_TRIED]]))


def _attempt(task: Task, settings: Settings, reserve: int, spare: int | None) -> Solution | None:
    """Each node keeps room for `reserve` replicas, and gets no more than the spare could take."""

    def usable(node: int) -> Demand:
        return (
            task.capacity[node]
            if spare is None
            else tuple(map(min, task.capacity[node], task.capacity[spare]))
        )

    hosts = [node for node in task.hosts if node != spare]
    kept = {
        node: tuple(min(have, reserve * need) for have, need in zip(usable(node), task.replica, strict=True))
        for node in hosts
    }
    search = Search(task, {node: tuple(map(sub, usable(node), kept[node])) for node in hosts}, settings)
    if (solution := search.run()) is None:
        return None
    for function, counts in zip(task.functions, solution.counts, strict=True):
        if sum(map(sum, counts.values())) > task.problem.limits.get(function, math.inf):
            return None
    solution.spare = spare
    free = {node: tuple(map(sum, zip(search.free[node], kept[node], strict=True))) for node in hosts}
    return solution if all(_replicate(task, solution, free, search.room)) else None


def _replicate(task: Task, solution: Solution, free: dict[int, Demand], room: list[float]) -> Iterator[bool]:
    """For each replica, whether it found a place: the nearest in a new domain that its log can reach."""
    weights = task.problem.weights
    for stage, node, share in (
        (s, n, share) for s, shares in enumerate(solution.shares) for n, share in shares.items()
    ):
        amount, chosen = share * task.problem.protection.replication, list[int]()
        for _ in range(task.replicas(stage)):
            taken = {task.domains[each] for each in (node, *chosen)}
            able = [
                other
                for other in free
                if task.domains[other] not in taken and fits(task.replica, free[other])
            ]
            costs = {
                o: weights.bandwidth * amount * task.hops(node)[o] + task.move_cost(stage, o, replica=True)
                for o in able
            }
            for other in sorted(able, key=lambda o: (costs[o], task.hops(node)[o], -sum(free[o]))):
                if routing := route(task, room, {node: amount}, {node: amount}, {other: amount}, {}):
                    break
            else:
                yield False
                return
            log = solution.logs.setdefault(node, {})
            for link, size in routing.flows[1].items():
                room[link] -= abs(size)
                log[link] = log.get(link, 0) + size
            free[other] = tuple(map(sub, free[other], task.replica))
            chosen.append(other)
            yield True
        solution.replicas[stage, node] = chosen
