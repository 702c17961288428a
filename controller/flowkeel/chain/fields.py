"""The kinds of value that a chain file holds, and what each may be."""

import re
from collections.abc import Callable
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from flowkeel.names import MAX_SHARDS, NAME, NAME_RULE

SIDES = ("inside", "outside")

# Names that the composed graph or the Click language already uses.
_RESERVED = frozenset({"node", *SIDES, "input", "output", "elementclass", "require", "provide", "define"})

Location = tuple[str | int, ...]


class NestedError(ValueError):
    """A fault that only a whole model can see, but that belongs to one of its keys."""

    def __init__(self, message: str, *location: str | int) -> None:
        super().__init__(message)
        self.location: Location = location


def _matching(pattern: str, rule: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"{value!r} is not allowed: {rule}")
        return value

    return AfterValidator(check)


def _ipv4(parse: Callable[[str], object], example: str) -> BeforeValidator:
    def check(value: object) -> object:
        text = str(value)
        if isinstance(value, str) and text.count(":") > 1:
            raise ValueError(f"{text} is an IPv6 address, and chains carry only IPv4 for now")
        if "/" in example and "/" not in text:
            raise ValueError(f"{text} needs a prefix length, as in {example}")
        try:
            return parse(text)
        except ValueError as error:
            raise ValueError(f"expected something like {example}: {error}") from None

    return BeforeValidator(check)


def _unicast(address: IPv4Address) -> IPv4Address:
    if address.is_multicast or address.is_unspecified or address.is_loopback or address.is_reserved:
        raise ValueError(f"{address} is not a unicast address")
    return address


def _host_of_subnet(address: IPv4Interface) -> IPv4Interface:
    network = address.network
    if network.prefixlen < 31 and address.ip in (network.network_address, network.broadcast_address):
        raise ValueError(f"{address.ip} is the network or broadcast address of {network}")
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
Address = Annotated[IPv4Address, _ipv4(IPv4Address, "198.18.1.1"), AfterValidator(_unicast)]
Prefix = Annotated[IPv4Network, _ipv4(IPv4Network, "198.18.1.0/24")]
SubnetAddress = Annotated[
    IPv4Interface, _ipv4(IPv4Interface, "198.18.1.254/24"), AfterValidator(_host_of_subnet)
]
PortRange = Annotated[str, AfterValidator(_port_range)]
Capacity = Annotated[int, Field(ge=1, le=1 << 26)]
Parallelism = Annotated[int, Field(ge=1, le=MAX_SHARDS)]
Seconds = Annotated[int, Field(ge=1, le=30 * 86400)]


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


def require_distinct(values: list[Any], locate: Callable[[int], Location]) -> None:
    for index, value in enumerate(values):
        if value in values[:index]:
            raise NestedError(f"{value} appears twice", *locate(index))
