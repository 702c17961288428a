"""Instance selection: the sets of one function's instances that are worth putting on a node."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import le, mul

Demand = tuple[float, ...]
"""By resource."""

_MOST_PACKS = 400
_MOST_STEPS = 20_000
SLACK = 1e-9


def fits(demand: Demand, room: Demand) -> bool:
    return all(need <= have + SLACK for need, have in zip(demand, room, strict=True))


@dataclass(frozen=True, slots=True)
class Pack:
    throughput: float
    demand: Demand
    counts: tuple[int, ...]
    cost: float


class Shelf:
    """The packs that fit into one node."""

    def __init__(self, packs: Sequence[Pack], surcharge: float) -> None:
        self._packs: list[Pack] = []
        least = math.inf
        for pack in sorted(packs, key=lambda pack: (-pack.throughput, pack.cost, sum(pack.counts))):
            if (cost := pack.cost + surcharge * sum(pack.counts)) < least or not pack.throughput:
                self._packs.insert(0, Pack(pack.throughput, pack.demand, pack.counts, least := cost))
        self.steps = [pack.throughput for pack in self._packs]
        """The throughputs above which the cost rises. The first is 0."""

    @property
    def largest(self) -> Pack:
        return self._packs[-1]

    def cheapest(self, throughput: float) -> Pack | None:
        at = bisect_left(self.steps, throughput * (1 - SLACK))
        return self._packs[at] if at < len(self._packs) else None


class Catalogue:
    def __init__(
        self,
        offerings: Sequence[tuple[float, Demand]],
        prices: Demand,
        wanted: float,
        room: Demand,
        most: int | None,
    ) -> None:
        """No node has more than `room`, or takes more than `most` instances."""
        self.offerings, self._prices, self._wanted, self._room, self._most = (
            offerings,
            prices,
            wanted,
            room,
            most,
        )
        self._shelves: dict[tuple[Demand, float], Shelf] = {}

    def shelf(self, room: Demand, surcharge: float = 0) -> Shelf:
        """`surcharge` is added to the cost for each instance."""
        if (room, surcharge) not in self._shelves:
            empty, *others = self._packs
            self._shelves[room, surcharge] = Shelf(
                [empty, *(p for p in others if fits(p.demand, room))], surcharge
            )
        return self._shelves[room, surcharge]

    def least(self, prices: Demand) -> float:
        """At these prices, no instances that carry it all cost less, on any number of nodes."""
        items = [
            (size, sum(map(mul, demand, prices)))
            for size, demand in self.offerings
            if fits(demand, self._room)
        ]
        items.sort(key=lambda item: item[1] / item[0])
        best, steps = math.inf, 0

        def search(at: int, missing: float, cost: float) -> None:
            nonlocal best, steps
            size, price = items[at]
            steps += 1
            for count in range(math.ceil(missing / size - SLACK), -1, -1):
                rest, spent = missing - count * size, cost + count * price
                if rest <= self._wanted * SLACK:
                    best = min(best, spent)
                elif (
                    at + 1 == len(items)
                    or spent + rest * items[at + 1][1] / items[at + 1][0] >= best
                    or steps > _MOST_STEPS
                ):
                    return
                else:
                    search(at + 1, rest, spent)

        if not items:
            return math.inf
        search(0, self._wanted, 0)
        return best if steps <= _MOST_STEPS else self._wanted * items[0][1] / items[0][0]

    @cached_property
    def _packs(self) -> list[Pack]:
        """A knapsack in several dimensions, solved for every size at once. The empty pack is first."""
        packs = [Pack(0, (0,) * len(self._room), (), 0)]
        for size, demand in self.offerings:
            grown = []
            for pack in packs:
                for count in _counts(self._fitting(pack, size, demand)):
                    total = tuple(have + count * need for have, need in zip(pack.demand, demand, strict=True))
                    throughput = min(pack.throughput + count * size, self._wanted)
                    grown.append(
                        Pack(throughput, total, (*pack.counts, count), sum(map(mul, total, self._prices)))
                    )
            packs = self._undominated(grown)
        return packs

    def _fitting(self, pack: Pack, size: float, demand: Demand) -> int:
        """How many more instances could be of use."""
        bounds = [math.ceil((self._wanted - pack.throughput) / size - SLACK)]
        bounds += [
            math.floor((room - used) / need + SLACK)
            for room, used, need in zip(self._room, pack.demand, demand, strict=True)
            if need
        ]
        return max(0, min(bounds if self._most is None else [*bounds, self._most - sum(pack.counts)]))

    def _undominated(self, packs: list[Pack]) -> list[Pack]:
        front: list[tuple[float, ...]] = []
        kept = []
        for pack in sorted(
            packs, key=lambda pack: (-pack.throughput, pack.cost, pack.demand, sum(pack.counts))
        ):
            # The number of instances counts only if it is limited.
            needs = (*pack.demand, sum(pack.counts) if self._most else 0)
            if not pack.throughput or not any(all(map(le, other, needs)) for other in reversed(front)):
                front = [*(other for other in front if not all(map(le, needs, other))), needs]
                kept.append(pack)
        kept.reverse()
        return [kept[at] for at in _counts(len(kept) - 1, _MOST_PACKS)]


def _counts(most: int, samples: int = 100) -> Sequence[int]:
    """From 0 to `most`; of very many, an even choice."""
    return range(most + 1) if most <= samples else [most * step // samples for step in range(samples + 1)]
