"""Filter sets in the form of Taylor and Turner's ClassBench, and new flows that match all through them."""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path
from random import Random

from flowkeel.errors import InputError, Problem
from flowkeel.rules.conditions import ICMP, TCP, UDP
from flowkeel.rules.sources import Source

_RULE = re.compile(
    r"@([\d.]+)/(\d+)\s+([\d.]+)/(\d+)\s+(\d+)\s*:\s*(\d+)\s+(\d+)\s*:\s*(\d+)\s+(\w+)/(\w+)(?:\s+(\w+)/(\w+))?"
)
_SYN, _ECHO = 0x02, 8
_SERVICES = (20, 21, 22, 23, 25, 53, 80, 110, 123, 143, 161, 389, 443, 445, 993, 1433, 1521, 3306, 5060, 8080)
_FILE_HEADER = struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 0xFFFF, 101)
_SIZE = 40
_RECORD = struct.pack("<IIII", 0, 0, _SIZE, _SIZE)

Span = tuple[int, int]


@dataclass(frozen=True)
class Filter:
    text: str
    spans: tuple[Span, ...]
    """Source, destination, and their ports."""
    protocols: tuple[int, ...]
    """Those with which a flow's first packet matches it."""


def parse(source: Source) -> list[Filter]:
    filters = []
    for number, line in source.lines():
        try:
            if text := line.partition("#")[0].strip():
                filters.append(_filter(text))
        except ValueError:
            problem = Problem("this is not an IPv4 ClassBench rule", source.name, number)
            raise InputError(f"{source.name} is not valid", [problem]) from None
    return filters


def _filter(text: str) -> Filter:
    if not (match := _RULE.fullmatch(text)):
        raise ValueError
    words = match.groups("0")
    spans = []
    for address, length in (words[0:2], words[2:4]):
        rest = (1 << 32 - int(length)) - 1
        spans.append((int(IPv4Address(address)) & ~rest, int(IPv4Address(address)) | rest))
    spans += [(int(words[4]), int(words[5])), (int(words[6]), int(words[7]))]
    protocol, protocol_mask, flags, flags_mask = (int(word, 16) for word in words[8:])
    if protocol > 255 or not all(low <= high <= 0xFFFF for low, high in spans[2:]):
        raise ValueError
    first = {TCP: _SYN << 8, ICMP: _ECHO << 8}
    candidates = (protocol,) if protocol_mask else (TCP, UDP)
    fitting = tuple(each for each in candidates if first.get(each, 0) & flags_mask == flags & flags_mask)
    return Filter(text, tuple(spans), fitting)


def generate(count: int, ranges: int = 0) -> list[Filter]:
    """Like a firewall's: nested prefixes, many wild addresses, and ports of the five usual kinds.

    Arbitrary port ranges are drawn from `ranges` different ones, or else each is drawn anew.
    """
    random = Random(count)
    sites = [random.getrandbits(32) for _ in range(64)]

    def prefix(wild: bool) -> str:
        length = 0 if wild else random.choice((16, 20, 22, 24, 24, 26, 28, 29, 30, 32, 32, 32))
        address = random.choice(sites) ^ random.getrandbits(22)
        return f"{IPv4Address(address >> 32 - length << 32 - length)}/{length}"

    def span() -> Span:
        start = random.randrange(1024, 60_000)
        return start, start + random.randrange(2000)

    spans = [span() for _ in range(ranges)]

    def ports(weights: Sequence[int]) -> str:
        one = random.choice(_SERVICES)
        kinds = [(0, 65535), (1024, 65535), (0, 1023), random.choice(spans) if spans else span(), (one, one)]
        return "{} : {}".format(*random.choices(kinds, weights)[0])

    lines = []
    for _ in range(count):
        wild, protocol = random.randrange(3), random.choices((TCP, UDP, ICMP, 0), (60, 30, 3, 7))[0]
        ends = [ports((75, 15, 1, 2, 7)), ports((20, 10, 2, 13, 55))]
        ends = ends if protocol in (TCP, UDP) else ["0 : 65535"] * 2
        columns = [
            prefix(wild == 0),
            prefix(wild == 1),
            *ends,
            f"{protocol:#04x}/{255 * bool(protocol):#04x}",
        ]
        lines.append("@" + "\t".join([*columns, "0x0000/0x0000"]))
    return list(map(_filter, lines))


def write_flows(path: Path, filters: Sequence[Filter], count: int) -> int:
    """Writes the first packets of different flows, each drawn from a rule at random. Returns how many."""
    random = Random(count)
    usable = [each for each in filters if each.protocols]
    packets: dict[object, bytes] = {}
    for _ in range(10 * count if usable else 0):
        chosen = random.choice(usable)
        protocol = random.choice(chosen.protocols)
        source, to, *ports = (low + int(random.random() * (high - low + 1)) for low, high in chosen.spans)
        kept = ports if protocol in (TCP, UDP) else ports[:1] if protocol == ICMP else []
        packets[source, to, protocol, *kept] = _packet(source, to, protocol, *ports)
        if len(packets) == count:
            break
    path.write_bytes(_FILE_HEADER + b"".join(packets.values()))
    return len(packets)


def _packet(source: int, to: int, protocol: int, source_port: int, to_port: int) -> bytes:
    # A one's complement sum of 16-bit words is their plain sum modulo 0xFFFF.
    if protocol == TCP:
        total = source + to + TCP + 20 + source_port + to_port + (0x5000 | _SYN) + 0xFFFF
        body = struct.pack("!HH8xHHHxx", source_port, to_port, 0x5000 | _SYN, 0xFFFF, -total % 0xFFFF)
    elif protocol == ICMP:
        body = struct.pack("!BxHH14x", _ECHO, -((_ECHO << 8) + source_port) % 0xFFFF, source_port)
    else:
        body = struct.pack("!HHH14x", source_port, to_port, 20)
    checksum = -(0x4500 + _SIZE + (64 << 8 | protocol) + source + to) % 0xFFFF
    return _RECORD + struct.pack("!HH4xBBHII", 0x4500, _SIZE, 64, protocol, checksum, source, to) + body
