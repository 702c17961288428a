"""Spells a box as the matches of Flowkeel's format."""

from collections.abc import Callable, Iterator
from ipaddress import IPv4Address, IPv6Address

from flowkeel.rules.conditions import BITS, ICMP, ICMPV6, MARK, STATES, TCP, UDP, Box, highest
from flowkeel.rules.names import TCP_FLAGS
from flowkeel.rules.ranges import Ranges, complement, contains, only

_WORDS = {
    "direction": ("outbound", "inbound"),
    "version": ("ipv4", "ipv6"),
    "reply": ("original", "reply"),
}
_PROTOCOLS = {only(ICMP): "icmp", only(TCP): "tcp", only(UDP): "udp", only(ICMPV6): "icmpv6"}
_KEYWORDS = {
    "source4": "from",
    "source6": "from",
    "destination4": "to",
    "destination6": "to",
    "source-port": "from any port",
    "destination-port": "to any port",
    "icmp": "type",
}
_LONGEST_LIST = 16
_SET_LINE = 8


class Speller:
    """Keeps the long lists, which become sets."""

    def __init__(self) -> None:
        self._sets: dict[tuple[str, ...], str] = {}

    def matches(self, box: Box) -> list[str]:
        words = [self._match(field, box[field]) for field in BITS if field in box]
        for field in sorted(box.keys() - BITS.keys()):
            negation = "" if box[field] == only(1) else "not "
            if field.startswith(MARK):
                mask, value = field.removeprefix(MARK).split("/")
                words.append(f"marked {negation}{value}" + ("" if mask == "0xffffffff" else f"/{mask}"))
            else:
                words.append(negation + field)
        return words

    def sets(self) -> Iterator[str]:
        for items, name in self._sets.items():
            for at in range(0, len(items), _SET_LINE):
                yield f"set {name} {' '.join(items[at : at + _SET_LINE])}"

    def _match(self, field: str, values: Ranges) -> str:
        if field in _WORDS:
            return _WORDS[field][values[0][0]]
        if field == "protocol" and values in _PROTOCOLS:
            return _PROTOCOLS[values]
        spell = _SPELLINGS.get(field, _numbers)
        wanted, others = list(spell(values)), list(spell(complement(values, highest(field))))
        negated = len(others) < len(wanted)
        items = others if negated else wanted
        text = ",".join(items)
        if len(items) > _LONGEST_LIST and field not in ("icmp", "flags"):
            text = "@" + self._sets.setdefault(tuple(items), f"list{len(self._sets) + 1}")
        return f"{_KEYWORDS.get(field, field)} {'not ' * negated}{text}"


def _numbers(values: Ranges) -> Iterator[str]:
    return (str(first) if first == last else f"{first}-{last}" for first, last in values)


def _addresses(kind: type[IPv4Address] | type[IPv6Address], bits: int) -> Callable[[Ranges], Iterator[str]]:
    def spell(values: Ranges) -> Iterator[str]:
        for first, last in values:
            size = last - first + 1
            if size == 1:
                yield str(kind(first))
            elif size.bit_count() == 1 and first % size == 0:
                yield f"{kind(first)}/{bits + 1 - size.bit_length()}"
            else:
                yield f"{kind(first)}-{kind(last)}"

    return spell


def _icmp(values: Ranges) -> Iterator[str]:
    for first, last in values:
        start, end = first + 255 >> 8, last + 1 >> 8
        if start < end:
            yield from _numbers(((start, end - 1),))
        loose = (
            [*range(first, start << 8), *range(end << 8, last + 1)]
            if start <= end
            else range(first, last + 1)
        )
        yield from (f"{value >> 8}/{value & 255}" for value in loose)


def _flags(values: Ranges) -> Iterator[str]:
    def names(bits: int) -> str:
        return (
            hex(bits)
            if bits > 0x3F or not bits
            else "+".join(n for n, bit in TCP_FLAGS.items() if bits & bit)
        )

    left = members = {flags for flags in range(256) if contains(values, flags)}
    while left:
        value, mask = min(left), 0xFF
        for bit in TCP_FLAGS.values():
            wider = mask & ~bit
            if all(flags in members for flags in range(256) if flags & wider == value & wider):
                mask = wider
        left = {flags for flags in left if flags & mask != value & mask}
        yield f"{names(value & mask)}/{names(mask)}"


_SPELLINGS: dict[str, Callable[[Ranges], Iterator[str]]] = {
    "state": lambda values: (name for state, name in enumerate(STATES) if contains(values, state)),
    "source4": _addresses(IPv4Address, 32),
    "destination4": _addresses(IPv4Address, 32),
    "source6": _addresses(IPv6Address, 128),
    "destination6": _addresses(IPv6Address, 128),
    "icmp": _icmp,
    "flags": _flags,
}
