"""What a rule asks of a packet, and the same as boxes: alternatives that no packet meets two of."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from flowkeel.rules.ranges import Ranges, common, merged, only

OUTBOUND, INBOUND = 0, 1
V4, V6 = 0, 1
STATES = ("new", "established", "related", "invalid", "untracked")
NEW, ESTABLISHED, RELATED, INVALID, UNTRACKED = range(len(STATES))
ICMP, TCP, UDP, ICMPV6 = 1, 6, 17, 58

# A field comes after those that say whether a packet has it, so that no box tests it without them.
BITS = {
    "direction": 1,
    "version": 1,
    "protocol": 8,
    "next-header": 8,
    "state": 3,
    "reply": 1,
    "source4": 32,
    "destination4": 32,
    "source6": 128,
    "destination6": 128,
    "source-port": 16,
    "destination-port": 16,
    "icmp": 16,  # The type, and then the code.
    "flags": 8,
    "length": 16,
    "ttl": 8,
    "dscp": 6,
}
MARK = "mark/"
"""Followed by MASK/VALUE: a field that is 1 if the packet's mark has that value under that mask."""
MAX_BOXES = 100_000

_ORDER = {field: place for place, field in enumerate(BITS)}

Box = dict[str, Ranges]


class TooManyAlternativesError(Exception):
    pass


@dataclass(frozen=True)
class Is:
    field: str
    values: Ranges


@dataclass(frozen=True)
class Interface:
    """The packet came in by, or leaves by, an interface of this name. A final `+` stands for any ending."""

    incoming: bool
    name: str


@dataclass(frozen=True)
class Every:
    parts: Sequence["Condition"]


@dataclass(frozen=True)
class Some:
    parts: Sequence["Condition"]


@dataclass(frozen=True)
class Not:
    part: "Condition"


Condition = Is | Interface | Every | Some | Not

ALWAYS, NEVER = Every(()), Some(())


def highest(field: str) -> int:
    """A field that is not listed is a single bit."""
    return UNTRACKED if field == "state" else (1 << BITS.get(field, 1)) - 1


def equals(field: str, *values: int) -> Is:
    return Is(field, only(*values))


def tracked() -> Is:
    """The packet has a connection."""
    return equals("state", NEW, ESTABLISHED, RELATED)


def unless(negated: bool, condition: Condition) -> Condition:
    return Not(condition) if negated else condition


def marked(value: int, mask: int) -> Condition:
    if value & ~mask:
        return NEVER
    return equals(f"{MARK}{mask:#x}/{value:#x}", 1) if mask else ALWAYS


def address_field(end: str, version: int) -> str:
    return f"{end}{'4' if version == V4 else '6'}"


def boxes_of(condition: Condition, resolve: Callable[[Is | Interface], list[Box]]) -> list[Box]:
    match condition:
        case Every(parts):
            result: list[Box] = [{}]
            for part in parts:
                result = intersect(result, boxes_of(part, resolve))
            return result
        case Some(parts):
            return _partition([box for part in parts for box in boxes_of(part, resolve)], inside=True)
        case Not(part):
            return _partition(boxes_of(part, resolve), inside=False)
        case _:
            return resolve(condition)


def box_of(test: Is) -> list[Box]:
    whole = ((0, highest(test.field)),)
    values = common(test.values, whole)
    return [] if not values else [{}] if values == whole else [{test.field: values}]


def intersect(left: Sequence[Box], right: Sequence[Box]) -> list[Box]:
    if len(left) * len(right) > 10 * MAX_BOXES:
        raise TooManyAlternativesError
    both = (a | b | {key: common(a[key], b[key]) for key in a.keys() & b.keys()} for a in left for b in right)
    return _bounded([box for box in both if all(box.values())])


def _partition(boxes: Sequence[Box], *, inside: bool) -> list[Box]:
    """Disjoint boxes that cover the packets in any of `boxes`, or else those in none."""
    if not boxes or not all(boxes):
        return [{}] if bool(boxes) == inside else []
    field = min({key for box in boxes for key in box}, key=lambda key: (_ORDER.get(key, len(_ORDER)), key))
    whole = ((0, highest(field)),)
    by_rest: dict[tuple[tuple[str, Ranges], ...], list[tuple[int, int]]] = defaultdict(list)
    for box in boxes:
        by_rest[tuple(sorted(item for item in box.items() if item[0] != field))] += box.get(field, whole)
    rests = [dict(rest) for rest in by_rest]

    outcomes: dict[tuple[tuple[str, Ranges], ...], list[tuple[int, int]]] = defaultdict(list)
    for members, stretches in _stretches(map(merged, by_rest.values()), highest(field)).items():
        for rest in _partition([rests[member] for member in sorted(members)], inside=inside):
            outcomes[tuple(sorted(rest.items()))] += stretches
    parts = ((merged(values), dict(rest)) for rest, values in outcomes.items())
    return _bounded([rest if values == whole else {field: values} | rest for values, rest in parts])


def _stretches(sets: Iterable[Ranges], top: int) -> dict[frozenset[int], list[tuple[int, int]]]:
    """The numbers up to `top`, grouped by which of the sets hold them."""
    edges: dict[int, set[int]] = defaultdict(set, {0: set(), top + 1: set()})
    for member, ranges in enumerate(sets):
        for first, last in ranges:
            edges[first].add(member)
            edges[last + 1].add(member)
    groups = defaultdict(list)
    active: frozenset[int] = frozenset()
    for first, end in pairwise(sorted(edges)):
        active ^= edges[first]
        groups[active].append((first, end - 1))
    return groups


def _bounded(boxes: list[Box]) -> list[Box]:
    if len(boxes) > MAX_BOXES:
        raise TooManyAlternativesError
    return boxes
