"""Finds the rules that a packet in a chain can reach."""

from collections import defaultdict
from dataclasses import dataclass, field

from flowkeel.rules.conditions import Box
from flowkeel.rules.interfaces import Cast
from flowkeel.rules.lowering import Lowered, Point, lower
from flowkeel.rules.model import Chain, Rule, Table, Verdict
from flowkeel.rules.ranges import contains

MAX_DEPTH = 100

Kind = tuple[int, int]
"""A direction and an IP version. Packets are followed in these four groups."""


@dataclass
class Reach:
    """The walk through one table, from the base chains at one point."""

    table: Table
    point: Point
    cast: Cast
    kinds: dict[Rule, set[Kind]] = field(default_factory=lambda: defaultdict(set))
    """For each rule that is reached, the packets that reach it and could match."""
    lowered: dict[Rule, Lowered] = field(default_factory=dict)
    _returns: dict[tuple[Chain, Kind], bool] = field(default_factory=dict)

    def walk(self, chain: Chain, kind: Kind) -> bool:
        """Whether a packet may come back from the chain with no verdict."""
        if (chain, kind) not in self._returns:
            self._returns[chain, kind] = self._walk(chain, kind)
        return self._returns[chain, kind]

    def _walk(self, chain: Chain, kind: Kind) -> bool:
        returns = False
        for rule in chain.rules:
            if rule not in self.lowered:
                self.lowered[rule] = lower(rule, self.point, self.cast)
            lowered = self.lowered[rule]
            certain = not lowered.left_out
            for segment in lowered.segments:
                arms = [arm for arm in segment.arms if any(admits(box, kind) for box in arm.boxes)]
                if not arms:
                    break
                if segment is lowered.segments[-1] or segment.limit or arms[0].action:
                    self.kinds[rule].add(kind)
                certain &= not segment.limit and any(_takes_all(box, kind) for box in arms[0].boxes)
                for arm in arms:
                    if isinstance(arm.action, Verdict) and not lowered.left_out:
                        goes_on, comes_back = self._follow(arm.action, kind)
                        returns |= comes_back
                        if certain and not goes_on:
                            return returns
        return True

    def _follow(self, verdict: Verdict, kind: Kind) -> tuple[bool, bool]:
        """Whether the packet may go on to the next rule, and whether it may return from this chain."""
        if verdict.action not in ("jump", "goto"):
            return False, verdict.action == "return"
        undecided = self.walk(self.table.chains[verdict.argument], kind)
        return (undecided, False) if verdict.action == "jump" else (False, undecided)


def admits(box: Box, kind: Kind) -> bool:
    pairs = zip(("direction", "version"), kind, strict=True)
    return all(name not in box or contains(box[name], value) for name, value in pairs)


def _takes_all(box: Box, kind: Kind) -> bool:
    return box.keys() <= {"direction", "version"} and admits(box, kind)


def chains_from(table: Table, start: Chain) -> list[Chain]:
    """All that any rule could lead to, `start` first. Refuses a loop."""
    heights: dict[Chain, int] = {}
    found: list[Chain] = []

    def visit(chain: Chain, path: list[Chain]) -> None:
        found.append(chain)
        height = 0
        for rule in chain.rules:
            for name in rule.targets:
                if (target := table.chains.get(name)) is None:
                    raise rule.place.error(f"there is no chain {name}")
                if target in path:
                    loop = [each.name for each in path[path.index(target) :]]
                    raise rule.place.error(f"the chains form a loop: {' > '.join([*loop, name])}")
                if len(path) + heights.get(target, 0) >= MAX_DEPTH:
                    raise rule.place.error(f"chains are nested more than {MAX_DEPTH} deep")
                if target not in heights:
                    visit(target, [*path, target])
                height = max(height, heights[target] + 1)
        heights[chain] = height

    visit(start, [start])
    return found
