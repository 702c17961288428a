"""The exact model. Equations are numbered as in Ghaznavi's chapter on DSFC."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from flowkeel.errors import InputError
from flowkeel.planning.packs import SLACK
from flowkeel.planning.plan import Placement
from flowkeel.planning.program import Program, Terms, Watcher
from flowkeel.planning.task import Flow, Solution, Task, to_plan

MAX_VARIABLES = 1_000_000

_Arcs = dict[int, tuple[int, int]]
"""For each link, the variables of one kind of traffic in its two directions."""


@dataclass(frozen=True)
class Answer:
    plan: Placement | None
    bound: float
    finished: bool


def size_of(task: Task) -> int:
    """About how many variables the model has."""
    stages, hosts, arcs = len(task.functions), len(task.hosts), 2 * len(task.ends)
    size = (stages + 1) * arcs + hosts * sum(len(each.offerings) + 2 for each in task.catalogues)
    if task.problem.protection.replicas:
        size += 2 * stages * hosts * hosts + (hosts * arcs if task.problem.protection.replication else 0)
    return size


def solve_exactly(task: Task, seconds: float, watcher: Watcher | None = None) -> Answer:
    if (size := size_of(task)) > MAX_VARIABLES:
        raise InputError(
            f"the exact model would have {size:,} variables, and may have {MAX_VARIABLES:,}: use kariz"
        )
    if not math.isfinite(task.lower_bound()):
        return Answer(None, math.inf, True)
    model = _Model(task)
    outcome = model.program.solve(seconds, watcher)
    plan = to_plan(task, model.read(outcome.values)) if outcome.values else None
    return Answer(plan, outcome.bound, outcome.finished)


class _Model:
    """Traffic is in shares of the chain's throughput, so that tolerances do not depend on its unit."""

    def __init__(self, task: Task) -> None:
        self.program, self._task = Program(), task
        self._counts: list[dict[int, dict[int, int]]] = []
        self._shares: list[dict[int, int]] = []
        self._loads: defaultdict[int, list[tuple[int, tuple[float, ...]]]] = defaultdict(list)
        """For each node, what would use its resources."""
        self._presence: defaultdict[int, list[int]] = defaultdict(list)
        self._replicas: dict[tuple[int, int], dict[int, int]] = {}
        self._log_terms: defaultdict[int, defaultdict[int, list[tuple[int, float]]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._spares: dict[int, int] = {}
        for stage in range(len(task.functions)):
            self._add_stage(stage)
        self._hops = [self._add_hop(hop) for hop in range(len(task.functions) + 1)]
        self._logs = {node: self._add_flow(terms, {}) for node, terms in self._log_terms.items()}
        self._add_capacities()
        if task.problem.protection.spare:
            self._add_spare()

    def _add_stage(self, stage: int) -> None:
        task, program, catalogue = self._task, self.program, self._task.catalogues[stage]
        sizes = [min(size / task.throughput, 1) for size, _ in catalogue.offerings]
        self._counts.append(counts := {})
        self._shares.append(shares := {})
        for node in task.hosts:
            own, total = {}, 0
            for number, (_, demand) in enumerate(catalogue.offerings):
                fitting = (
                    math.floor(have / need + SLACK)
                    for have, need in zip(task.capacity[node], demand, strict=True)
                    if need
                )
                if most := min(
                    [1 if task.problem.one_per_node else math.ceil(1 / sizes[number] - SLACK), *fitting]
                ):
                    own[number], total = (
                        program.variable(most, task.price(demand), integer=True),
                        total + most,
                    )
                    self._loads[node].append((own[number], demand))
            if own:
                counts[node], shares[node] = own, program.variable(1)
                program.require(
                    [(shares[node], -1), *((count, sizes[n]) for n, count in own.items())], low=0
                )  # 2.4
                self._add_presence(stage, node, 1 if task.problem.one_per_node else total)
        program.require(((share, 1) for share in shares.values()), 1, 1)  # 2.5
        everywhere = [(count, number) for own in counts.values() for number, count in own.items()]
        if limit := task.problem.limits.get(task.functions[stage]):
            program.require(((count, 1) for count, _ in everywhere), high=limit)
        # These cut off no plan. They tell the relaxation that instances come whole.
        for resource in range(len(task.resources)):
            least = catalogue.least(tuple(float(r == resource) for r in range(len(task.resources))))
            program.require(
                ((count, catalogue.offerings[n][1][resource]) for count, n in everywhere),
                low=least * (1 - SLACK),
            )
        for unit in set(sizes):
            rounded = ((count, math.ceil(sizes[n] / unit - SLACK)) for count, n in everywhere)
            program.require(rounded, low=math.ceil(1 / unit - SLACK))

    def _add_presence(self, stage: int, node: int, most: int) -> None:
        task, program, problem = self._task, self.program, self._task.problem
        if not (
            task.replicas(stage) or problem.weights.move or problem.protection.spare or problem.one_per_node
        ):
            return
        present, share = (
            program.variable(1, task.move_cost(stage, node), integer=True),
            self._shares[stage][node],
        )
        program.require(
            [(present, -most), *((count, 1) for count in self._counts[stage][node].values())], high=0
        )
        program.require([(present, -1), (share, 1)], high=0)
        self._presence[node].append(present)
        if task.replicas(stage):
            self._add_replicas(stage, node, present, share)

    def _add_replicas(self, stage: int, node: int, present: int, share: int) -> None:
        task, program, count = self._task, self.program, self._task.replicas(stage)
        chosen = self._replicas[stage, node] = {}
        by_domain = defaultdict(list)
        for other in (other for other in task.hosts if task.domains[other] != task.domains[node]):
            cost = task.price(task.replica) + task.move_cost(stage, other, replica=True)
            chosen[other] = program.variable(1, cost, integer=True)
            self._loads[other].append((chosen[other], task.replica))
            self._presence[other].append(chosen[other])
            by_domain[task.domains[other]].append((chosen[other], 1))
        program.require([(present, -count), *((each, 1) for each in chosen.values())], 0, 0)
        for terms in by_domain.values():
            program.require([(present, -1), *terms], high=0)
        if not (ratio := task.problem.protection.replication):
            return
        # Each is the share if that node is chosen, and otherwise nothing.
        logs = {other: program.variable(1) for other in chosen}
        program.require([(share, -count), *((log, 1) for log in logs.values())], 0, 0)
        for other, log in logs.items():
            program.require([(log, 1), (chosen[other], -1)], high=0)
            program.require([(log, 1), (share, -1)], high=0)
            self._log_terms[node][other].append((log, ratio))
        self._log_terms[node][node].append((share, -count * ratio))

    def _add_hop(self, hop: int) -> _Arcs:
        task, last = self._task, len(self._task.functions)
        terms = defaultdict(list)
        for stage, sign in ((hop - 1, -1.0), (hop, 1.0)):
            for node, share in self._shares[stage].items() if 0 <= stage < last else ():
                terms[node].append((share, sign))
        return self._add_flow(
            terms, {task.source: 1} if hop == 0 else {task.target: -1} if hop == last else {}
        )  # 2.2

    def _add_flow(self, consumed: Mapping[int, Terms], supplied: Mapping[int, float]) -> _Arcs:
        """2.6 and 2.7."""
        task, program, arcs = self._task, self.program, {}
        cost = task.problem.weights.bandwidth * task.throughput
        for link, capacity in enumerate(task.link_capacity):
            if capacity > task.tiny:
                arcs[link] = (
                    program.variable(capacity / task.throughput, cost),
                    program.variable(capacity / task.throughput, cost),
                )
        for node, own in enumerate(task.arcs):
            outflow = [term for _, link, sign in own for term in zip(arcs[link], (sign, -sign), strict=True)]
            program.require([*outflow, *consumed.get(node, ())], supplied.get(node, 0), supplied.get(node, 0))
        return arcs

    def _add_capacities(self) -> None:
        task, flows = self._task, [*self._hops, *self._logs.values()]
        for link in self._hops[0]:  # 2.3
            self.program.require(
                ((way, 1) for arcs in flows for way in arcs[link]),
                high=task.link_capacity[link] / task.throughput,
            )
        for node, users in self._loads.items():  # 2.1
            for resource, capacity in enumerate(task.capacity[node]):
                self.program.require(((user, demand[resource]) for user, demand in users), high=capacity)

    def _add_spare(self) -> None:
        task, program = self._task, self.program
        self._spares = {node: program.variable(1, integer=True) for node in task.hosts}
        program.require(((spare, 1) for spare in self._spares.values()), 1, 1)
        for node, roles in self._presence.items():
            for role in roles:
                program.require([(role, 1), (self._spares[node], 1)], high=1)
        for resource in range(len(task.resources)):
            size = program.variable(math.inf)
            program.require(
                [(size, -1), *((spare, task.capacity[n][resource]) for n, spare in self._spares.items())],
                0,
                0,
            )
            for users in self._loads.values():
                program.require([(size, -1), *((user, demand[resource]) for user, demand in users)], high=0)

    def read(self, values: list[float]) -> Solution:
        task = self._task

        def flow(arcs: _Arcs) -> Flow:
            net = {
                link: (values[there] - values[back]) * task.throughput for link, (there, back) in arcs.items()
            }
            return {link: amount for link, amount in net.items() if amount}

        chosen: list[dict[int, list[int]]] = []
        solution = Solution(
            chosen, [], [flow(arcs) for arcs in self._hops], logs={n: flow(a) for n, a in self._logs.items()}
        )
        for stage, catalogue in enumerate(task.catalogues):
            kinds = range(len(catalogue.offerings))
            counts = {
                n: [round(values[own[k]]) if k in own else 0 for k in kinds]
                for n, own in self._counts[stage].items()
            }
            chosen.append(counts)
            shares = {node: values[share] * task.throughput for node, share in self._shares[stage].items()}
            solution.shares.append(
                {n: share for n, share in shares.items() if share > task.tiny and any(counts[n])}
            )
        solution.replicas = {
            key: [n for n, each in chosen.items() if values[each] > 0.5]
            for key, chosen in self._replicas.items()
        }
        solution.spare = next((node for node, spare in self._spares.items() if values[spare] > 0.5), None)
        return solution
