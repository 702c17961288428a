"""Minimum-cost routing from one layer through another to a third, by successive shortest paths.

The network is taken twice, for the traffic before the middle layer and for that after it. The two
copies share each link's capacity: what one has ever taken, the other cannot have.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from flowkeel.planning.task import Amounts, Flow, Task


@dataclass(frozen=True)
class Routing:
    shares: Amounts
    flows: tuple[Flow, Flow]

    @property
    def volume(self) -> float:
        return sum(abs(amount) for flow in self.flows for amount in flow.values())


def route(
    task: Task,
    room: Sequence[float],
    supply: Amounts,
    middle: Amounts,
    demand: Amounts,
    tolls: Mapping[int, float],
) -> Routing | None:
    """`middle` has the most that each node takes, and `tolls` what a unit costs there, in hops."""
    return _Router(task, room, middle, tolls).run(dict(supply), dict(demand))


class _Router:
    def __init__(
        self, task: Task, room: Sequence[float], middle: Amounts, tolls: Mapping[int, float]
    ) -> None:
        self._task, self._middle, self._tolls, self._size = task, middle, tolls, len(task.names)
        self._shared = list(room)
        self._flows: tuple[Flow, Flow] = ({}, {})
        self._held: tuple[Flow, Flow] = ({}, {})
        self._shares: Amounts = {}

    def run(self, supply: Amounts, demand: Amounts) -> Routing | None:
        tiny = self._task.tiny
        while sum(supply.values()) > 100 * tiny:
            costs, before = self._search([node for node, amount in supply.items() if amount > tiny])
            ends = [node + self._size for node, amount in demand.items() if amount > tiny]
            path = [min(ends, key=costs.__getitem__)]
            if costs[path[0]] == math.inf:
                return None
            while (previous := before[path[-1]][0]) >= 0:
                path.append(previous)
            start, end = path[-1], path[0] - self._size
            steps = [(one, other, *before[other][1:]) for other, one in pairwise(path)]
            amount = min(supply[start], demand[end], self._bottleneck(steps))
            self._push(steps, amount)
            supply[start], demand[end] = supply[start] - amount, demand[end] - amount
        first, second = ({link: a for link, a in flow.items() if abs(a) > tiny} for flow in self._flows)
        return Routing({node: share for node, share in self._shares.items() if share > tiny}, (first, second))

    def _search(self, starts: list[int]) -> tuple[list[float], list[tuple[int, int, int]]]:
        """Bellman and Ford's, since taking flow back costs less than nothing."""
        size, arcs, tiny, shared = self._size, self._task.arcs, self._task.tiny, self._shared
        costs, before, queued = [math.inf] * 2 * size, [(-1, -1, 0)] * 2 * size, [False] * 2 * size
        for start in starts:
            costs[start] = 0
        waiting = deque(starts)
        while waiting:
            state = waiting.popleft()
            queued[state] = False
            (copy, node), cost = divmod(state, size), costs[state]
            flow, held, base = self._flows[copy], self._held[copy], copy * size
            for neighbour, link, sign in arcs[node]:
                if link not in held:
                    reached = cost + 1 if shared[link] > tiny else math.inf
                elif (amount := flow[link] * sign) < -tiny:
                    reached = cost - 1
                else:
                    reached = cost + 1 if shared[link] + held[link] - amount > tiny else math.inf
                if reached < costs[other := base + neighbour] - 1e-6:
                    costs[other], before[other] = reached, (state, link, sign)
                    if not queued[other]:
                        queued[other] = True
                        waiting.append(other)
            if node in self._middle and self._crossing(node, copy) > tiny:
                other, reached = node + size - base, cost + self._tolls.get(node, 0) * (1 - 2 * copy)
                if reached < costs[other] - 1e-6:
                    costs[other], before[other] = reached, (state, -1, 0)
                    waiting.append(other)
        return costs, before

    def _crossing(self, node: int, copy: int) -> float:
        share = self._shares.get(node, 0)
        return share if copy else self._middle[node] - share

    def _bottleneck(self, steps: list[tuple[int, int, int, int]]) -> float:
        bounds, slacks = [], dict[int, list[float]]()
        for state, _, link, sign in steps:
            copy, node = divmod(state, self._size)
            if link < 0:
                bounds.append(self._crossing(node, copy))
            elif (amount := self._flows[copy].get(link, 0) * sign) < -self._task.tiny:
                bounds.append(-amount)
            else:
                slacks.setdefault(link, []).append(self._held[copy].get(link, 0) - amount)
        for link, own in slacks.items():
            bounds += [self._shared[link] + min(own), (self._shared[link] + sum(own)) / len(own)]
        return min(bounds)

    def _push(self, steps: list[tuple[int, int, int, int]], amount: float) -> None:
        for state, _, link, sign in steps:
            copy, node = divmod(state, self._size)
            if link < 0:
                self._shares[node] = self._shares.get(node, 0) + (-amount if copy else amount)
                continue
            flow, held = self._flows[copy], self._held[copy]
            flow[link] = flow.get(link, 0) + sign * amount
            more = max(0, abs(flow[link]) - held.get(link, 0))
            held[link] = held.get(link, 0) + more
            self._shared[link] -= more
