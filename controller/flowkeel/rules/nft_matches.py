"""What the expressions of nftables' JSON ask of a packet."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from typing import Any

from flowkeel.rules import names
from flowkeel.rules.conditions import (
    ALWAYS,
    ESTABLISHED,
    ICMP,
    ICMPV6,
    INVALID,
    NEW,
    RELATED,
    TCP,
    UDP,
    UNTRACKED,
    V4,
    V6,
    Condition,
    Every,
    Interface,
    Is,
    Not,
    Some,
    equals,
    marked,
    tracked,
    unless,
)
from flowkeel.rules.model import Gap
from flowkeel.rules.ranges import Ranges, blocks, contains, merged, only, under_mask


class UnsupportedError(Exception):
    def __init__(self, gap: Gap) -> None:
        super().__init__(gap.what)
        self.gap = gap


@dataclass(frozen=True)
class Key:
    """Something that a rule can read from a packet."""

    bits: int
    within: Callable[[Ranges], Condition]
    """The test that it has one of these values."""
    needs: Sequence[Condition] = ()
    """Packets that fail these do not have it, and match no test of it, negated or not."""
    named: Callable[[str], int] = int
    mask: int = -1

    @property
    def top(self) -> int:
        return (1 << self.bits) - 1


def _among(name: str, values: Mapping[int, int]) -> Callable[[Ranges], Condition]:
    """For a field whose few values nftables numbers in its own way."""
    return lambda ranges: equals(name, *(ours for theirs, ours in values.items() if contains(ranges, theirs)))


def _icmp_types(ranges: Ranges) -> Condition:
    return Is("icmp", tuple((first << 8, last << 8 | 255) for first, last in ranges))


def _icmp_codes(ranges: Ranges) -> Condition:
    return Is(
        "icmp", merged((kind << 8 | low, kind << 8 | high) for kind in range(256) for low, high in ranges)
    )


def _payload_lengths(ranges: Ranges) -> Condition:
    return Is("length", tuple((first + 40, last + 40) for first, last in ranges))


def _plain(name: str, bits: int, *needs: Condition, named: Callable[[str], int] = int) -> Key:
    return Key(bits, partial(Is, name), needs, named)


def _keys() -> dict[str, Key]:
    v4, v6 = equals("version", V4), equals("version", V6)
    states = {"invalid": 1, "established": 2, "related": 4, "new": 8, "untracked": 64}
    keys = {
        "meta l4proto": _plain("protocol", 8, named=names.protocol),
        "meta nfproto": Key(8, _among("version", {2: V4, 10: V6}), (), {"ipv4": 2, "ipv6": 10}.__getitem__),
        "meta protocol": Key(
            16,
            _among("version", {0x0800: V4, 0x86DD: V6}),
            named={"ip": 0x0800, "ip6": 0x86DD, "arp": 0x0806, "vlan": 0x8100, "8021q": 0x8100}.__getitem__,
        ),
        "meta length": _plain("length", 32),
        "meta mark": _plain("mark", 32),
        "ct state": Key(
            32,
            _among("state", {1: INVALID, 2: ESTABLISHED, 4: RELATED, 8: NEW, 64: UNTRACKED}),
            named=states.__getitem__,
        ),
        "ct direction": _plain("reply", 1, tracked(), named={"original": 0, "reply": 1}.__getitem__),
        "ip protocol": _plain("protocol", 8, v4, named=names.protocol),
        "ip6 nexthdr": _plain("next-header", 8, v6, named=names.protocol),
        "ip ttl": _plain("ttl", 8, v4),
        "ip6 hoplimit": _plain("ttl", 8, v6),
        "ip length": _plain("length", 16, v4),
        "ip6 length": Key(16, _payload_lengths, (v6,)),
        "ip dscp": _plain("dscp", 6, v4, named=names.DSCP.__getitem__),
        "ip6 dscp": _plain("dscp", 6, v6, named=names.DSCP.__getitem__),
        "tcp flags": _plain("flags", 8, equals("protocol", TCP), named=names.TCP_FLAGS.__getitem__),
    }
    for letter, end in (("s", "source"), ("d", "destination")):
        keys[f"ip {letter}addr"] = _plain(f"{end}4", 32, v4, named=partial(names.address, version=V4))
        keys[f"ip6 {letter}addr"] = _plain(f"{end}6", 128, v6, named=partial(names.address, version=V6))
        for header, needs in (
            ("tcp", equals("protocol", TCP)),
            ("udp", equals("protocol", UDP)),
            ("th", ALWAYS),
        ):
            keys[f"{header} {letter}port"] = _plain(f"{end}-port", 16, needs, named=names.port)
    for header, both, types, codes in (
        ("icmp", (v4, equals("protocol", ICMP)), names.ICMP_TYPES, names.ICMP_CODES),
        ("icmpv6", (v6, equals("protocol", ICMPV6)), names.ICMPV6_TYPES, names.ICMPV6_CODES),
    ):
        keys[f"{header} type"] = Key(8, _icmp_types, both, types.__getitem__)
        keys[f"{header} code"] = Key(8, _icmp_codes, both, codes.__getitem__)
    return keys


_KEYS = _keys()
_INTERFACES = {"meta iif": True, "meta iifname": True, "meta oif": False, "meta oifname": False}
_BIT_SETS = ("tcp flags", "ct state")


def describe(expression: Any) -> str:
    """Its name, as a rule would have it."""
    match expression:
        case {"payload": {"protocol": header, "field": name}}:
            return f"{header} {name}"
        case {"payload": _}:
            return "raw payload"
        case {"meta": {"key": key}}:
            return f"meta {key}"
        case {"ct": {"key": key, **rest}}:
            return f"ct {rest['dir']} {key}" if "dir" in rest else f"ct {key}"
        case {"&": [left, _]}:
            return describe(left)
        case dict() if len(expression) == 1:
            kind = str(next(iter(expression)))
            return kind if kind[0].isalpha() else "arithmetic"
    return "expression"


def _unsupported(expression: Any, detail: str = "") -> UnsupportedError:
    name = describe(expression)
    return UnsupportedError(Gap(name.replace(" ", "-"), f"the match '{name}'{detail}"))


class Matcher:
    def __init__(self, sets: Mapping[str, Any]) -> None:
        self._sets = sets

    def test(self, operator: str, left: Any, right: Any) -> Condition:
        parts = self._parts(left)
        needs = self._needs(parts)
        if isinstance(right, dict | str) and (elements := self._elements(right)) is not None:
            if operator not in ("==", "!=", "in"):
                raise _unsupported(left, f" with {operator}")
            return Every([*needs, unless(operator == "!=", self._one_of(parts, elements))])
        if operator in ("==", "!=") or (operator == "in" and describe(left) not in _BIT_SETS):
            return Every([*needs, unless(operator == "!=", self._one_of(parts, [right]))])
        key = _key(left)
        value = _number(right, key, left)
        if operator in ("in", "!"):
            return Every(
                [*needs, unless(operator == "in", _within(replace(key, mask=key.mask & value), only(0)))]
            )
        spans = {"<": (0, value - 1), "<=": (0, value), ">": (value + 1, key.top), ">=": (value, key.top)}
        if operator not in spans:
            raise _unsupported(left, f" with {operator}")
        return Every([*needs, _within(key, merged([spans[operator]]))])

    def arms(self, left: Any, data: Any) -> list[tuple[Condition, Any]]:
        """A verdict map's tests, each with its verdict."""
        parts = self._parts(left)
        by_verdict: dict[str, list[Any]] = {}
        for element, verdict in self._elements(data) or ():
            by_verdict.setdefault(json.dumps(verdict), []).append(element)
        listed = [element for group in by_verdict.values() for element in group if _bare(element) != "*"]
        arms: list[tuple[Condition, Any]] = []
        for verdict, group in by_verdict.items():
            tests = [self._one_of(parts, [element for element in group if _bare(element) != "*"])]
            if any(_bare(element) == "*" for element in group):
                tests.append(Not(self._one_of(parts, listed)))
            arms.append((Every([*self._needs(parts), Some(tests)]), json.loads(verdict)))
        return arms

    def _elements(self, right: Any) -> list[Any] | None:
        if isinstance(right, dict):
            elements = right.get("set")
            return elements if elements is None or isinstance(elements, list) else [elements]
        if not right.startswith("@"):
            return None
        return list(self._sets[right].get("elem", ()))

    @staticmethod
    def _parts(left: Any) -> list[Any]:
        return list(left["concat"]) if isinstance(left, dict) and "concat" in left else [left]

    @staticmethod
    def _needs(parts: Sequence[Any]) -> list[Condition]:
        return [need for part in parts if describe(part) not in _INTERFACES for need in _key(part).needs]

    @staticmethod
    def _one_of(parts: Sequence[Any], elements: Sequence[Any]) -> Condition:
        values = [_bare(element) for element in elements]
        if "*" in values:
            return ALWAYS
        if len(parts) == 1:
            return _has(parts[0], values)
        rows = (zip(parts, value["concat"], strict=True) for value in values)
        return Some([Every([_has(part, [item]) for part, item in row]) for row in rows])


def _bare(element: Any) -> Any:
    if not (isinstance(element, dict) and "elem" in element):
        return element
    for option in ("timeout", "expires", "limit", "quota", "ct count"):
        if option in element["elem"]:
            raise UnsupportedError(Gap("set-state", f"a set whose elements have '{option}'"))
    return element["elem"]["val"]


def _key(expression: Any) -> Key:
    if isinstance(expression, dict) and "&" in expression:
        key = _key(expression["&"][0])
        return replace(key, mask=key.mask & _number(expression["&"][1], key, expression))
    if describe(expression) not in _KEYS:
        raise _unsupported(expression)
    return _KEYS[describe(expression)]


def _has(part: Any, values: Sequence[Any]) -> Condition:
    if describe(part) in _INTERFACES and "&" not in part:
        return Some([_interface(part, value) for value in values])
    key = _key(part)
    return _within(key, merged(_span(value, key, part) for value in values))


def _interface(part: Any, name: Any) -> Condition:
    if not isinstance(name, str) or name.endswith("+"):
        raise _unsupported(part, f" with {json.dumps(name)}")
    if name.endswith("\\*"):
        name = name[:-2] + "*"
    elif name.endswith("*"):
        name = name[:-1] + "+"
    return Interface(_INTERFACES[describe(part)], name)


def _within(key: Key, values: Ranges) -> Condition:
    mask = key.mask & key.top
    if key.within is _KEYS["meta mark"].within:
        return Some([marked(first, mask & ~(size - 1)) for first, size in blocks(values)])
    if key.within is _KEYS["ct state"].within:
        return key.within(only(*(bit for bit in (1, 2, 4, 8, 64) if contains(values, bit & mask))))
    if (unmasked := under_mask(values, mask, key.top)) is None:
        raise UnsupportedError(Gap("mask", "a mask whose holes are too many"))
    return key.within(unmasked)


def _span(value: Any, key: Key, part: Any) -> tuple[int, int]:
    match value:
        case {"range": [first, last]}:
            return _number(first, key, part), _number(last, key, part)
        case {"prefix": {"addr": first, "len": int(length)}}:
            rest = key.top >> length
            return _number(first, key, part) & ~rest, _number(first, key, part) | rest
    number = _number(value, key, part)
    return number, number


def _number(value: Any, key: Key, part: Any) -> int:
    match value:
        case int():
            return value
        case list(items) | {"|": list(items)}:
            return reduce(or_, (_number(item, key, part) for item in items), 0)
        case str():
            try:
                return int(value) if value.isdecimal() else key.named(value)
            except (KeyError, ValueError):
                pass
    raise _unsupported(part, f" with {json.dumps(value)[:60]}")
