"""Ties the interfaces that rules name to a chain's two sides."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from itertools import combinations, product

from flowkeel.errors import InputError
from flowkeel.rules.conditions import (
    INBOUND,
    NEVER,
    OUTBOUND,
    V4,
    V6,
    Condition,
    Every,
    Interface,
    Is,
    Not,
    Some,
    address_field,
    equals,
)

UNBOUND = "unbound/"
"""Followed by a name: a field that stands for a test whose answer is not known."""
MAX_CASTS = 64

Networks = tuple[IPv4Network | IPv6Network, ...]
Zone = tuple[str, Networks]
"""Part of a side: the hosts in these networks, or with none, all the others."""


@dataclass(frozen=True)
class Binding:
    side: str
    """inside, outside, or absent for an interface that no packet will use."""
    name: str
    networks: Networks = ()

    @classmethod
    def parse(cls, side: str, text: str) -> "Binding":
        """Takes NAME or NAME=PREFIX,PREFIX. Raises ValueError."""
        name, equal, prefixes = text.partition("=")
        name = re.sub(r"\*$", "+", name.strip())
        if not re.fullmatch(r"[^\s/,+]{1,32}\+?|\+", name):
            raise ValueError(f"{name!r} is not an interface's name, such as eth0 or tun+")
        if name == "lo":
            raise ValueError("lo is on neither side: no packet in a chain has used it")
        if equal and side == "absent":
            raise ValueError(f"{name} is absent, so no network lies behind it")
        return cls(side, name, tuple(ip_network(prefix.strip()) for prefix in prefixes.split(",") if equal))


def covers(pattern: str, name: str) -> bool:
    """Whether every interface that `name` stands for fits `pattern`."""
    return name.removesuffix("+").startswith(pattern[:-1]) if pattern.endswith("+") else name == pattern


def check_bindings(bindings: Sequence[Binding]) -> None:
    for one, other in combinations(bindings, 2):
        if one.name == other.name and one.side != other.side:
            raise InputError(f"the interface {one.name} cannot be both {one.side} and {other.side}")
        shared = (a for a in one.networks for b in other.networks if a.version == b.version and a.overlaps(b))
        if one.side == other.side and one.networks != other.networks and (network := next(shared, None)):
            raise InputError(f"{network} lies behind both {one.name} and {other.name}")


@dataclass(frozen=True)
class Cast:
    """One interface to play each zone. A name that ends in `+` is one that no rule spells out."""

    bindings: Sequence[Binding]
    players: dict[Zone, str]

    def condition(self, test: Interface) -> Condition:
        if test.name == "lo":
            return NEVER
        if not self._knows(test.name):
            return equals(f"{UNBOUND}{'i' if test.incoming else 'o'}{test.name}", 1)
        end = "source" if test.incoming else "destination"
        zones: list[Condition] = []
        for (side, networks), player in self.players.items():
            if covers(test.name, player):
                others = [network for at, taken in self.players if at == side for network in taken]
                hosts = _within(networks, end) if networks else Not(_within(others, end))
                direction = OUTBOUND if (side == "inside") == test.incoming else INBOUND
                zones.append(Every([equals("direction", direction), hosts]))
        return Some(zones)

    def _knows(self, name: str) -> bool:
        if any(covers(binding.name, name) for binding in self.bindings):
            return True
        # A wildcard could also fit a side that has not been named.
        named = ("inside", ()) in self.players and ("outside", ()) in self.players
        return named and any(covers(name, binding.name) for binding in self.bindings)


def casts(bindings: Sequence[Binding], names: Collection[str]) -> Iterator[Cast]:
    """Every choice of interfaces that the rules, which test `names`, could tell apart."""
    zones: dict[Zone, dict[frozenset[str], str]] = {}
    for name in [*(binding.name for binding in bindings), *sorted(names)]:
        fitting = [binding for binding in bindings if covers(binding.name, name)]
        closest = max(((len(b.name.removesuffix("+")), b.name == name) for b in fitting), default=None)
        for binding in fitting:
            exact = (len(binding.name.removesuffix("+")), binding.name == name) == closest
            if exact and binding.side != "absent" and name != "lo":
                answers = frozenset(pattern for pattern in names if covers(pattern, name))
                zones.setdefault((binding.side, binding.networks), {}).setdefault(answers, name)
    if math.prod(map(len, zones.values())) > MAX_CASTS:
        raise InputError(
            "too many interfaces share a side: give each its networks, as in eth2=192.168.1.0/24"
        )
    for players in product(*(zone.values() for zone in zones.values())):
        yield Cast(bindings, dict(zip(zones, players, strict=True)))


def _within(networks: Sequence[IPv4Network | IPv6Network], end: str) -> Condition:
    def one(network: IPv4Network | IPv6Network) -> Condition:
        version = V4 if network.version == 4 else V6
        span = (int(network[0]), int(network[-1]))
        return Every([equals("version", version), Is(address_field(end, version), (span,))])

    return Some([one(network) for network in networks])
