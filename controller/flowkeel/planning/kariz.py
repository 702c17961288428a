"""Kariz, from Ghaznavi's chapter on distributed service function chaining: a local search, layer by layer.

Layers may come in any order. Each is put between its neighbours so far, or the ends of the chain, so that
none is put where its traffic could not get out.
"""

import heapq
import time
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from operator import add, sub

from flowkeel.planning.packs import Demand, Pack, Shelf
from flowkeel.planning.routing import Routing, route
from flowkeel.planning.task import Amounts, Flow, Solution, Task

_NEAREST = 12
"""Beside the nodes that the chain uses, an action may bring in one of so many."""
_TRIALS = 8
"""Of a round's actions, so many are routed, in the order of their estimates."""


@dataclass(frozen=True)
class Settings:
    epsilon: float
    deadline: float
    """After it, no action is tried."""
    order: tuple[int, ...] | None
    """Of the stages. With none, all begin together."""
    surcharge: float = 0
    """For each instance of a function that has a limit."""


@dataclass(frozen=True)
class _Action:
    gain: float
    """An estimate, by distances alone."""
    layer: int
    shares: Amounts


class Search:
    def __init__(self, task: Task, capacity: dict[int, Demand], settings: Settings) -> None:
        """`capacity` has the nodes that may be used."""
        self._task, self._settings = task, settings
        self.free, self.room = dict(capacity), list(task.link_capacity)
        self._order: list[int] = []
        """The stage of each layer."""
        self._ends = ({task.source: task.throughput}, {task.target: task.throughput})
        self._layers: list[Amounts] = []
        self._packs: list[dict[int, Pack]] = []
        self._flows: list[Flow] = [{}]
        # Even free bandwidth is not to be wasted.
        self._hop = max(task.problem.weights.bandwidth, 1e-6 / task.throughput)

    def run(self) -> Solution | None:
        if self._settings.order is None:
            if not self._add_slices():
                return None
            self._improve()
        for stage in self._settings.order or ():
            if not self._add_layer(stage):
                return None
            self._improve()
        counts = [{node: pack.counts for node, pack in packs.items()} for packs in self._packs]
        return Solution(counts, self._layers, self._flows)

    # Layers.

    def _around(self, layer: int) -> tuple[Amounts, Amounts]:
        layers = [self._ends[0], *self._layers, self._ends[1]]
        return layers[layer], layers[layer + 2]

    def _shelf(self, layer: int, node: int) -> Shelf:
        """What the node could have of this layer's function, in place of what it has."""
        task, stage, own = self._task, self._order[layer], self._packs[layer].get(node)
        room = tuple(map(add, self.free[node], own.demand)) if own else self.free[node]
        limited = task.functions[stage] in task.problem.limits
        return task.catalogues[stage].shelf(room, self._settings.surcharge if limited else 0)

    def _opening(self, layer: int, node: int) -> float:
        """What a node costs for having the function at all."""
        task, stage = self._task, self._order[layer]
        return task.move_cost(stage, node) + task.replicas(stage) * task.price(task.replica)

    def _add_layer(self, stage: int) -> bool:
        layer = bisect(self._order, stage)
        self._order.insert(layer, stage)
        for each in (self._layers, self._packs, self._flows):
            each.insert(layer, {})
        largest = {node: pack for node in self.free if (pack := self._shelf(layer, node).largest).throughput}
        offers = {n: (pack.throughput, pack.cost + self._opening(layer, n)) for n, pack in largest.items()}
        if routing := self._route(layer, *self._tolls(offers)):
            self._adopt(layer, routing)
        return routing is not None

    def _tolls(self, offers: dict[int, tuple[float, float]]) -> tuple[Amounts, Amounts]:
        """From what each node can take, and at what cost. Among equals, the largest is best."""
        tolls = {
            n: cost / most / self._hop - 1e-3 * most / self._task.throughput
            for n, (most, cost) in offers.items()
        }
        least = min(tolls.values(), default=0)
        return {node: most for node, (most, _) in offers.items()}, {
            node: toll - least for node, toll in tolls.items()
        }

    def _add_slices(self) -> bool:
        """Each node that it uses runs the whole chain for a share of the traffic. No action leads there."""
        task, stages = self._task, range(len(self._task.functions))
        self._order, self._layers, self._packs = [*stages], [{} for _ in stages], [{} for _ in stages]
        self._flows += [{} for _ in stages]
        slices = {room: self._slice(room) for room in set(self.free.values())}
        offers = {node: offer for node, room in self.free.items() if (offer := slices[room])}
        offers = {
            n: (most, cost + sum(self._opening(s, n) for s in stages)) for n, (most, cost) in offers.items()
        }
        most, tolls = self._tolls(offers)
        if (routing := route(task, self.room, self._ends[0], most, self._ends[1], tolls)) is None:
            return False
        for stage in stages:
            if not all(self._shelf(stage, node).cheapest(share) for node, share in routing.shares.items()):
                return False
            flows = (routing.flows[0] if stage == 0 else {}, routing.flows[1] if stage == stages[-1] else {})
            self._adopt(stage, Routing(routing.shares, flows))
        return True

    def _slice(self, room: Demand) -> tuple[float, float] | None:
        """The most that all the functions can carry in this room, and their cost."""
        catalogues = self._task.catalogues
        for step in sorted(
            {step for each in catalogues for step in each.shelf(room).steps if step}, reverse=True
        ):
            left, cost = room, 0.0
            for catalogue in catalogues:
                if (pack := catalogue.shelf(left).cheapest(step)) is None:
                    break
                left, cost = tuple(map(sub, left, pack.demand)), cost + pack.cost
            else:
                return step, cost
        return None

    def _route(self, layer: int, most: Amounts, tolls: Amounts) -> Routing | None:
        room, (before, after) = list(self.room), self._around(layer)
        for flow in self._flows[layer : layer + 2]:
            for link, amount in flow.items():
                room[link] += abs(amount)
        return route(self._task, room, before, most, after, tolls)

    def _adopt(self, layer: int, routing: Routing) -> None:
        packs = {node: self._pack(layer, node, share) for node, share in routing.shares.items()}
        for change, chosen in ((add, self._packs[layer]), (sub, packs)):
            for node, pack in chosen.items():
                self.free[node] = tuple(map(change, self.free[node], pack.demand))
        for sign, flows in ((1, self._flows[layer : layer + 2]), (-1, routing.flows)):
            for link, amount in (item for flow in flows for item in flow.items()):
                self.room[link] += sign * abs(amount)
        self._layers[layer], self._packs[layer] = routing.shares, packs
        self._flows[layer : layer + 2] = routing.flows

    def _pack(self, layer: int, node: int, share: float) -> Pack:
        shelf = self._shelf(layer, node)
        return shelf.cheapest(share) or shelf.largest

    def _layer_cost(self, layer: int, routing: Routing) -> float:
        hosts = (
            self._pack(layer, n, share).cost + self._opening(layer, n) for n, share in routing.shares.items()
        )
        return sum(hosts) + self._hop * routing.volume

    def _cost(self) -> float:
        hosts = (
            p.cost + self._opening(layer, n)
            for layer, packs in enumerate(self._packs)
            for n, p in packs.items()
        )
        return sum(hosts) + self._hop * sum(abs(amount) for flow in self._flows for amount in flow.values())

    # Improvement.

    def _improve(self) -> None:
        """Performs the best admissible action, for as long as there is one."""
        while time.monotonic() < self._settings.deadline:
            least = max(self._settings.epsilon / (5 * len(self._task.names)), 1e-9) * self._cost()
            actions = (
                a for layer in range(len(self._layers)) for a in self._actions(layer) if a.gain > least
            )
            best: tuple[float, int, Routing] | None = None
            for action in heapq.nlargest(_TRIALS, actions, key=lambda action: action.gain):
                if best and best[0] >= action.gain * (1 - 1e-6):
                    break
                tried = self._try(action)
                if tried and tried[0] > (best[0] if best else least):
                    best = tried
            if best is None:
                break
            self._adopt(*best[1:])

    def _try(self, action: _Action) -> tuple[float, int, Routing] | None:
        """Routing also tunes the shares, within what their instances can take."""
        layer = action.layer
        most = {node: self._pack(layer, node, share).throughput for node, share in action.shares.items()}
        if (routing := self._route(layer, most, {})) is None:
            return None
        now = Routing(self._layers[layer], (self._flows[layer], self._flows[layer + 1]))
        return self._layer_cost(layer, now) - self._layer_cost(layer, routing), layer, routing

    def _actions(self, layer: int) -> Iterator[_Action]:
        shares, tiny = self._layers[layer], self._task.tiny
        detours = self._detours(layer)
        shelves = {node: self._shelf(layer, node) for node in detours[next(iter(shares))]}

        def price(node: int, share: float) -> float:
            pack = shelves[node].cheapest(share)
            return 0 if share <= tiny else pack.cost + self._opening(layer, node) if pack else float("inf")

        prices = {node: price(node, share) for node, share in shares.items()}

        def action(node: int, taken: Amounts) -> _Action:
            """Moves throughput from other nodes to this one."""
            after = shares | {other: shares[other] - amount for other, amount in taken.items()}
            after[node] = shares.get(node, 0) + sum(taken.values())
            gain = sum(prices.get(each, 0) - price(each, after[each]) for each in (node, *taken))
            gain += self._hop * sum(
                amount * (detours[o][o] - detours[o][node]) for o, amount in taken.items()
            )
            return _Action(gain, layer, {each: share for each, share in after.items() if share > tiny})

        for node, shelf in shelves.items():
            own, others = shares.get(node, 0), [other for other in shares if other != node]
            sizes = [step - own for step in shelf.steps if step > own + tiny]
            for other in others if sizes else ():
                # add: δ fills instances here, or frees some there.
                spills = [
                    shares[other] - step for step in shelves[other].steps if step < shares[other] - tiny
                ]
                amounts = {min(each, shares[other]) for each in (sizes[0], sizes[-1], spills[-1], spills[0])}
                yield from (action(node, {other: amount}) for amount in amounts if amount <= sizes[-1] + tiny)
            # open: whole nodes give way, the dearest for their throughput first.
            others.sort(key=lambda o: self._hop * (detours[o][node] - detours[o][o]) - prices[o] / shares[o])
            taken: Amounts = {}
            for other in others if sizes else ():
                if sum(taken.values()) + shares[other] <= sizes[-1] + tiny:
                    taken[other] = shares[other]
                    yield from [action(node, taken)] if len(taken) > 1 else []
        yield from self._closings(layer, shelves, prices)

    def _closings(self, layer: int, shelves: dict[int, Shelf], prices: Amounts) -> Iterator[_Action]:
        """Adds to several nodes at once: one node's last instances go, if the others' have room to spare."""
        shares, packs = self._layers[layer], self._packs[layer]
        slack = sum(pack.throughput for pack in packs.values()) - self._task.throughput
        for node, pack in packs.items():
            smaller = max(step for step in shelves[node].steps if step < pack.throughput)
            if pack.throughput - smaller <= slack + self._task.tiny:
                rest = self._pack(layer, node, smaller).cost + self._opening(layer, node) if smaller else 0
                kept = {other: share for other, share in (shares | {node: smaller}).items() if share}
                yield _Action(prices[node] - rest, layer, kept)

    def _detours(self, layer: int) -> dict[int, Amounts]:
        """For each of the layer's nodes: the hops that its traffic would make if another node took it."""
        task, shares, (before, after) = self._task, self._layers[layer], self._around(layer)
        distances = {node: task.hops(node) for node in (*before, *after)}
        useful = [
            node for node in self.free if self._shelf(layer, node).largest.throughput and self._has_way(node)
        ]
        nearest = heapq.nsmallest(
            _NEAREST,
            useful,
            key=lambda n: (
                sum(min(distances[each][n] for each in side) for side in (before, after)),
                -sum(self.free[n]),
            ),
        )
        candidates = [
            node for node in dict.fromkeys((*shares, *before, *after, *nearest)) if node in self.free
        ]
        found = {node: dict.fromkeys(candidates, 0.0) for node in shares}
        for side in (before, after):
            left, wanted = dict(side), dict(shares)
            for _, partner, node in sorted((distances[p][n], p, n) for p in side for n in shares):
                if (amount := min(left[partner], wanted[node])) > 0:
                    left[partner], wanted[node] = left[partner] - amount, wanted[node] - amount
                    for other in candidates:
                        found[node][other] += distances[partner][other] * amount / shares[node]
        return found

    def _has_way(self, node: int) -> bool:
        return any(self.room[link] > self._task.tiny for _, link, _ in self._task.arcs[node])
