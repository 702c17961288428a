"""Reads the output of `ipset save`, which an iptables dump refers to but does not hold."""

from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network

from flowkeel.rules import names
from flowkeel.rules.conditions import (
    NEVER,
    TCP,
    UDP,
    V4,
    V6,
    Condition,
    Every,
    Is,
    address_field,
    equals,
)
from flowkeel.rules.model import Gap, Place
from flowkeel.rules.ranges import merged

COMMANDS = ("create", "add")

_KINDS = ("hash:ip", "hash:net", "bitmap:ip", "bitmap:port")


@dataclass
class IpSet:
    kind: str
    version: int
    members: list[tuple[int, int]] = field(default_factory=list)
    obstacle: str | None = None

    def test(self, name: str, end: str, version: int) -> Condition | Gap:
        if self.obstacle:
            return Gap("ipset", f"the set {name}, which {self.obstacle}")
        if self.kind == "bitmap:port":
            return Every([equals("protocol", TCP, UDP), Is(f"{end}-port", merged(self.members))])
        if version != self.version:
            return NEVER
        return Is(address_field(end, version), merged(self.members))


def read_line(words: list[str], place: Place, sets: dict[str, IpSet]) -> None:
    if len(words) < 3:
        raise place.error(f"'{words[0]}' needs a set's name and more")
    name, value, options = words[1], words[2].lower(), [word.lower() for word in words[3:]]
    if words[0].lower() == "create":
        sets[name] = IpSet(value, V6 if "inet6" in options else V4)
        if value not in _KINDS:
            sets[name].obstacle = f"is of type {value}"
    elif name not in sets:
        raise place.error(f"no 'create' line comes before this for the set {name}")
    for option in ("nomatch", "netmask", "bitmask"):
        if option in options:
            sets[name].obstacle = f"uses {option}"
    if words[0].lower() == "add" and not sets[name].obstacle:
        if "timeout" in options[:-1] and options[options.index("timeout") + 1] != "0":
            sets[name].obstacle = "has members that expire"
        try:
            sets[name].members.append(_member(value, sets[name]))
        except ValueError as error:
            raise place.error(str(error)) from None


def _member(text: str, owner: IpSet) -> tuple[int, int]:
    first, dash, last = text.partition("-")
    if owner.kind == "bitmap:port":
        return names.port(first), names.port(last or first)
    if dash:
        low, high = ip_address(first), ip_address(last)
    else:
        network = ip_network(text, strict=False)
        low, high = network[0], network[-1]
    return names.address(str(low), owner.version), names.address(str(high), owner.version)
