"""The kinds of value that a chain file holds, and what each may be."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Interface, IPv6Network
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from flowkeel.names import MAX_SHARDS, NAME, NAME_RULE

SIDES = ("inside", "outside")
LINK_LOCAL = IPv6Network("fe80::/64")

# Names that the composed graph or the Click language already uses.
_RESERVED = frozenset({"node", *SIDES, "input", "output", "elementclass", "require", "provide", "define"})

MAX_DEPTH = 16

Location = tuple[str | int, ...]
IpAddress = IPv4Address | IPv6Address
IpInterface = IPv4Interface | IPv6Interface
IpNetwork = IPv4Network | IPv6Network
_Notation = tuple[Callable[[str], object], str]
"""How to parse a value, and an example of one."""


class NestedError(ValueError):
    """A fault that only a whole model can see, but that belongs to one of its keys."""

    def __init__(self, message: str, *location: str | int) -> None:
        super().__init__(message)
        self.location: Location = location


def require_unicode(value: object, *location: str | int) -> None:
    """An escape in JSON or YAML can spell half a surrogate pair, which no message or file could hold."""
    if len(location) > MAX_DEPTH:
        raise NestedError(f"nested more than {MAX_DEPTH} deep", location[0])
    if isinstance(value, str) and re.search(r"[\ud800-\udfff]", value):
        raise NestedError(f"{value!a} is not valid Unicode", *location)
    if isinstance(value, dict):
        for key, inner in value.items():
            require_unicode(key, *location)
            require_unicode(inner, *location, key)
    elif isinstance(value, list | tuple):
        for index, inner in enumerate(value):
            require_unicode(inner, *location, index)


@dataclass(frozen=True)
class Matching:
    pattern: str
    rule: str

    def __call__(self, value: str) -> str:
        if not re.fullmatch(self.pattern, value):
            raise ValueError(f"{value!r} is not allowed: {self.rule}")
        return value


def _matching(pattern: str, rule: str) -> AfterValidator:
    return AfterValidator(Matching(pattern, rule))


def _ip(ipv4: _Notation, ipv6: _Notation | None = None) -> BeforeValidator:
    def check(value: object) -> object:
        text = str(value)
        notation = ipv6 if text.count(":") > 1 else ipv4
        if notation is None:
            raise ValueError(f"{text} is an IPv6 address, and only IPv4 can be used here")
        parse, example = notation
        # Python takes any text for a zone.
        if "%" in text:
            raise ValueError(f"expected something like {example}, with no '%'")
        if "/" in example and "/" not in text:
            raise ValueError(f"{text} needs a prefix length, as in {example}")
        try:
            return parse(text)
        except ValueError as error:
            raise ValueError(f"expected something like {example}: {error}") from None

    return BeforeValidator(check)


def _unicast(address: IpAddress) -> IpAddress:
    if address.is_multicast or address.is_unspecified or address.is_loopback or address.is_reserved:
        raise ValueError(f"{address} is not a unicast address")
    if address.version == 6 and address.is_link_local and address not in LINK_LOCAL:
        raise ValueError(f"{address} is not in {LINK_LOCAL}, as a link-local address must be")
    return address


def _host_of_subnet(address: IpInterface) -> IpInterface:
    network = address.network
    if network.num_addresses > 2:
        if address.version == 4 and address.ip in (network.network_address, network.broadcast_address):
            raise ValueError(f"{address.ip} is the network or broadcast address of {network}")
        if address.ip == network.network_address:
            raise ValueError(f"{address.ip} is the anycast address of every router in {network}")
    _unicast(address.ip)
    return address


def _port_range(value: str) -> str:
    match = re.fullmatch(r"([0-9]{1,5}) ?- ?([0-9]{1,5})", value)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= 65535:
        raise ValueError(f"{value!r} is not a range of ports, such as 1024-65535")
    return f"{int(match[1])}-{int(match[2])}"


def _not_reserved(name: str) -> str:
    if name in _RESERVED:
        raise ValueError(f"{name!r} is reserved; choose another name")
    return name


one_or_many = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
none_is_empty = BeforeValidator(lambda value: () if value is None else value)

Name = Annotated[str, _matching(NAME, NAME_RULE)]
FunctionName = Annotated[
    str,
    _matching(r"[a-z][a-z0-9_]{0,31}", "use a lower-case letter, then up to 31 more, digits or '_'"),
    AfterValidator(_not_reserved),
]
InterfaceName = Annotated[
    str, _matching(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,14}", "use 1 to 15 letters, digits, '_', '.' or '-'")
]
FilePath = Annotated[str, _matching(r"[^\x00-\x1f]{1,1024}", "a path is one line of 1 to 1024 characters")]
PackagePath = Annotated[
    FilePath,
    _matching(r"(.*/)?[A-Za-z][A-Za-z0-9_]{0,63}\.uo", "a package is NAME.uo, of letters, digits and '_'"),
]
Packages = Annotated[tuple[PackagePath, ...], one_or_many, Field(max_length=16)]
ElementName = Annotated[
    str, _matching(r"[A-Za-z0-9_@/]{1,200}", "name an element of the function, or a class of elements")
]
PciAddress = Annotated[
    str, _matching(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", "a PCI address is like 0000:03:00.0")
]
DpdkArgument = Annotated[str, _matching(r"(?!--$)[!-~]{1,1024}", "give one word an item, and no '--'")]
_as_text = PlainSerializer(str, return_type=str, when_used="json")
Address = Annotated[IPv4Address, _ip((IPv4Address, "198.18.1.1")), AfterValidator(_unicast)]
AnyAddress = Annotated[
    IpAddress,
    _ip((IPv4Address, "198.18.1.1"), (IPv6Address, "fd00:1::1")),
    AfterValidator(_unicast),
    _as_text,
]
Prefix = Annotated[IPv4Network, _ip((IPv4Network, "198.18.1.0/24"))]
AnyPrefix = Annotated[IpNetwork, _ip((IPv4Network, "198.18.1.0/24"), (IPv6Network, "fd00:1::/64")), _as_text]
SubnetAddress = Annotated[
    IpInterface,
    _ip((IPv4Interface, "198.18.1.254/24"), (IPv6Interface, "fd00:1::fe/64")),
    AfterValidator(_host_of_subnet),
    _as_text,
]
PortRange = Annotated[str, AfterValidator(_port_range)]
Capacity = Annotated[int, Field(ge=1, le=1 << 26)]
Parallelism = Annotated[int, Field(ge=1, le=MAX_SHARDS)]
Seconds = Annotated[int, Field(ge=1, le=30 * 86400)]
ServiceName = Annotated[str, _matching(r"[A-Za-z0-9_-]{1,32}", "use 1 to 32 letters, digits, '_' or '-'")]
SetName = Annotated[str, _matching(r"[A-Za-z0-9_.-]{1,255}", "use letters, digits, '_', '.' or '-'")]
Hexadecimal = Annotated[str, _matching(r"([0-9A-Fa-f]{2})+", "give two hexadecimal digits for each byte")]
# The element judges the numbers.
_AMOUNT = r"[0-9.]{1,18} ?(packets|connections|[kMG]?bit|bytes|[kMG]B)"
_UNITS = "packets, connections, bit, kbit, Mbit, Gbit, bytes, kB, MB or GB"
Rate = Annotated[
    str, _matching(rf"{_AMOUNT} ?/ ?(s|min|h)", f"a rate is like '2.5 Mbit/s': {_UNITS}, and /s, /min or /h")
]
Burst = Annotated[str, _matching(_AMOUNT, f"a burst is like '64 kB', in {_UNITS}")]


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def require_distinct(values: list[Any], locate: Callable[[int], Location]) -> None:
    for index, value in enumerate(values):
        if value in values[:index]:
            raise NestedError(f"{value} appears twice", *locate(index))
