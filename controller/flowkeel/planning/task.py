"""A problem in numbers, as the solvers want it, and their solutions turned into plans."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from flowkeel.planning.packs import Catalogue, Demand
from flowkeel.planning.plan import Instances, Placement, Replica, Route
from flowkeel.planning.problem import Problem

UNREACHABLE = 1 << 20

Amounts = dict[int, float]
"""By node."""
Flow = dict[int, float]
"""By link: positive from its first end to its second."""


class Task:
    """Stages count from 0 here. Hop i leads to stage i, and the last one to the target."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.names, self.resources = problem, list(problem.nodes), problem.resources
        index = {name: number for number, name in enumerate(self.names)}
        self.source, self.target = index[problem.chain.source], index[problem.chain.target]
        self.throughput, self.functions = problem.chain.throughput, problem.chain.functions
        self.tiny = self.throughput * 1e-9
        self.ends = [(index[link.between[0]], index[link.between[1]]) for link in problem.links]
        self.link_capacity = [link.capacity for link in problem.links]
        self.arcs: list[list[tuple[int, int, int]]] = [[] for _ in self.names]
        """From each node: the neighbour, the link, and the sign of a flow that way."""
        for link, (one, other) in enumerate(self.ends):
            if self.link_capacity[link] > self.tiny:
                self.arcs[one].append((other, link, 1))
                self.arcs[other].append((one, link, -1))
        self.hops = cache(self._hops)
        nodes = problem.nodes.values()
        self.capacity = [self._vector(node.resources) for node in nodes]
        self.hosts = [
            n
            for n, node in enumerate(nodes)
            if any(node.resources.values()) and self.hops(self.source)[n] < UNREACHABLE
        ]
        self.domains = [node.domain or n for n, node in enumerate(nodes)]
        self.prices = tuple(map(problem.weights.of, self.resources))
        self.replica = self._vector(problem.protection.replica.resources)
        largest = tuple(
            max((self.capacity[n][r] for n in self.hosts), default=0) for r in range(len(self.resources))
        )
        self.catalogues = [
            Catalogue(
                [(each.throughput, self._vector(each.resources)) for each in problem.offerings[function]],
                self.prices,
                self.throughput,
                largest,
                1 if problem.one_per_node else problem.limits.get(function),
            )
            for function in self.functions
        ]

    def _vector(self, amounts: Mapping[str, float]) -> Demand:
        return tuple(amounts.get(name, 0.0) for name in self.resources)

    def _hops(self, start: int) -> list[int]:
        """To each node."""
        found, waiting = [UNREACHABLE] * len(self.names), deque([start])
        found[start] = 0
        while waiting:
            node = waiting.popleft()
            for neighbour, _, _ in self.arcs[node]:
                if found[neighbour] == UNREACHABLE:
                    found[neighbour] = found[node] + 1
                    waiting.append(neighbour)
        return found

    def price(self, demand: Demand) -> float:
        return sum(amount * price for amount, price in zip(demand, self.prices, strict=True))

    def replicas(self, stage: int) -> int:
        return self.problem.replicas_of(self.functions[stage])

    def move_cost(self, stage: int, node: int, *, replica: bool = False) -> float:
        running, name = self.problem.running.get(self.functions[stage], {}), self.names[node]
        stays = name in running or (replica and any(name in copies for copies in running.values()))
        return 0 if stays else self.problem.weights.move

    def lower_bound(self) -> float:
        """The cheapest instances, whatever nodes they need, and the shortest path."""
        weights, protection = self.problem.weights, self.problem.protection
        copies = sum(map(self.replicas, range(len(self.functions))))
        hops = self.hops(self.source)[self.target] + copies * protection.replication
        instances = sum(catalogue.least(self.prices) for catalogue in self.catalogues)
        return instances + copies * self.price(self.replica) + weights.bandwidth * self.throughput * hops


@dataclass
class Solution:
    counts: Sequence[Mapping[int, Sequence[int]]]
    """For each stage and node, the instances of each offering."""
    shares: list[Amounts]
    flows: list[Flow]
    replicas: dict[tuple[int, int], list[int]] = field(default_factory=dict)
    """By stage and node."""
    logs: dict[int, Flow] = field(default_factory=dict)
    """All the replication from each node."""
    spare: int | None = None


def to_plan(task: Task, solution: Solution) -> Placement:
    names, problem = task.names, task.problem
    plan = Placement(
        feasible=True, status="feasible", spare=None if solution.spare is None else names[solution.spare]
    )
    cost, left = 0.0, {node: dict(flow) for node, flow in solution.logs.items()}
    for stage, function in enumerate(task.functions):
        for node, share in sorted(solution.shares[stage].items()):
            chosen = [
                (o, count)
                for o, count in zip(problem.offerings[function], solution.counts[stage][node], strict=True)
                if count
            ]
            most = sum(offering.throughput * count for offering, count in chosen)
            place = {"function": function, "stage": stage + 1}
            for offering, count in chosen:
                carried = _neat(share * offering.throughput * count / most)
                plan.instances.append(
                    Instances(
                        **place, node=names[node], offering=offering.name, count=count, throughput=carried
                    )
                )
                cost += count * sum(
                    problem.weights.of(name) * amount for name, amount in offering.resources.items()
                )
            cost += task.move_cost(stage, node)
            for replica in solution.replicas.get((stage, node), ()):
                plan.replicas.append(Replica(**place, of=names[node], node=names[replica]))
                cost += task.price(task.replica) + task.move_cost(stage, replica, replica=True)
                amount = share * problem.protection.replication
                paths = _paths(task, left.get(node, {}), {node: amount}, {replica: amount})
                plan.routes += [
                    Route(kind="replication", stage=stage + 1, path=path, throughput=size)
                    for path, size in paths
                ]
    layers = [{task.source: task.throughput}, *solution.shares, {task.target: task.throughput}]
    for hop, flow in enumerate(solution.flows):
        paths = _paths(task, dict(flow), layers[hop], layers[hop + 1])
        plan.routes += [Route(stage=hop, path=path, throughput=size) for path, size in paths]
    plan.routes.sort(key=lambda route: (route.kind != "traffic", route.stage, route.path))
    plan.cost = _neat(
        cost + problem.weights.bandwidth * sum(r.throughput * (len(r.path) - 1) for r in plan.routes)
    )
    return plan


def _neat(number: float) -> float:
    return float(f"{number:.10g}")


def _paths(task: Task, flow: Flow, supply: Amounts, demand: Amounts) -> Iterator[tuple[list[str], float]]:
    """Takes paths out of the flow. What a node needs of its own supply stays there."""
    supply, demand = dict(supply), dict(demand)
    for start in sorted(supply, key=lambda node: node not in demand):
        if (local := min(supply[start], demand.get(start, 0))) > task.tiny:
            supply[start], demand[start] = supply[start] - local, demand[start] - local
            yield [task.names[start]], _neat(local)
    for start in supply:
        while supply[start] > task.tiny and (steps := _find_path(task, flow, start, demand)):
            end = steps[-1][0]
            amount = min(supply[start], demand[end], *(flow[link] * sign for _, link, sign in steps))
            for _, link, sign in steps:
                flow[link] -= sign * amount
            supply[start], demand[end] = supply[start] - amount, demand[end] - amount
            yield [task.names[node] for node in (start, *(step[0] for step in steps))], _neat(amount)


def _find_path(task: Task, flow: Flow, start: int, demand: Amounts) -> list[tuple[int, int, int]]:
    paths, waiting = {start: list[tuple[int, int, int]]()}, deque([start])
    while waiting:
        node = waiting.popleft()
        if node != start and demand.get(node, 0) > task.tiny:
            return paths[node]
        for arc in task.arcs[node]:
            if arc[0] not in paths and flow.get(arc[1], 0) * arc[2] > task.tiny:
                paths[arc[0]] = [*paths[node], arc]
                waiting.append(arc[0])
    return []
