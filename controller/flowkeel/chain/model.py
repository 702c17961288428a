"""What a chain file may say. docs/chain-files.md is the reference."""

import re
from collections.abc import Callable
from ipaddress import IPv4Address, IPv4Interface, IPv4Network
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag
from pydantic import model_validator as validator

from flowkeel.names import MAX_NODES, MAX_SHARDS, NAME, NAME_RULE

MAX_FUNCTIONS = 16
DETECT_MS = {"default": 50, "fast": 10, "relaxed": 250}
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


_one_or_many = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])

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
Address = Annotated[IPv4Address, _ipv4(IPv4Address, "198.18.1.1"), AfterValidator(_unicast)]
Prefix = Annotated[IPv4Network, _ipv4(IPv4Network, "198.18.1.0/24")]
SubnetAddress = Annotated[
    IPv4Interface, _ipv4(IPv4Interface, "198.18.1.254/24"), AfterValidator(_host_of_subnet)
]
Capacity = Annotated[int, Field(ge=1, le=1 << 26)]
Parallelism = Annotated[int, Field(ge=1, le=MAX_SHARDS)]
Seconds = Annotated[int, Field(ge=1, le=30 * 86400)]


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Protection(Model):
    mode: Literal["chain", "rollback", "none"] = "chain"
    failures: Annotated[int, Field(ge=0, lt=MAX_NODES)] = 1
    degraded: Literal["serve", "stall"] = "serve"
    profile: Literal["default", "fast", "relaxed"] = "default"
    authenticate: bool = False
    snapshot_ms: Annotated[int, Field(ge=1, le=60_000)] = 100
    log_limit_mib: Annotated[int, Field(ge=1, le=4096)] = 64

    @validator(mode="after")
    def _protects_something(self) -> Self:
        if self.mode != "none" and self.failures == 0:
            raise NestedError("must be at least 1; for no protection, say 'mode: none'", "failures")
        if self.mode == "rollback" and self.failures > 1:
            message = "rollback keeps two copies, the master's and the logger's, so it survives one failure"
            raise NestedError(f"{message}; for more, say 'mode: chain'", "failures")
        return self

    @property
    def replicas(self) -> int:
        """How many copies each function has beside its head's."""
        return 0 if self.mode == "none" else self.failures

    @property
    def detect_ms(self) -> int:
        return DETECT_MS[self.profile]


class Route(Model):
    to: Prefix
    via: Address


class Side(Model):
    interface: InterfaceName
    address: Annotated[tuple[SubnetAddress, ...], _one_or_many, Field(min_length=1, max_length=64)]
    gateway: Address | None = None
    routes: Annotated[tuple[Route, ...], Field(max_length=1024)] = ()
    mtu: Annotated[int, Field(ge=576, le=9000)] = 1500
    vlan: Annotated[int, Field(ge=1, le=4094)] | None = None

    def owns(self, address: IPv4Address) -> bool:
        return any(address == own.ip for own in self.address)

    def on_link(self, address: IPv4Address) -> bool:
        return any(address in own.network for own in self.address)

    @validator(mode="after")
    def _consistent(self) -> Self:
        _require_distinct([own.ip for own in self.address], lambda i: ("address", i))
        _require_distinct([route.to for route in self.routes], lambda i: ("routes", i, "to"))
        if self.gateway:
            self._require_neighbour(self.gateway, "gateway")
        for index, route in enumerate(self.routes):
            self._require_neighbour(route.via, "routes", index, "via")
        return self

    def _require_neighbour(self, hop: IPv4Address, *location: str | int) -> None:
        if self.owns(hop):
            raise NestedError(f"{hop} is the chain's own address", *location)
        if not self.on_link(hop):
            raise NestedError(f"{hop} is in none of this side's subnets", *location)


class Timeouts(Model):
    tcp: Seconds | None = None
    tcp_transitory: Seconds | None = None
    udp: Seconds | None = None
    icmp: Seconds | None = None


class Firewall(Model):
    name: FunctionName
    type: Literal["firewall"]
    rules: FilePath
    capacity: Capacity | None = None
    timeouts: Timeouts = Timeouts()


class Monitor(Model):
    name: FunctionName
    type: Literal["monitor"]
    capacity: Capacity | None = None


class Nat(Model):
    name: FunctionName
    type: Literal["nat"]
    address: Annotated[tuple[Address, ...], _one_or_many, Field(max_length=64)] = ()
    ports: Annotated[str, AfterValidator(_port_range)] | None = None
    mapping: Literal["endpoint", "flow"] | None = None
    capacity: Capacity | None = None
    timeouts: Timeouts = Timeouts()


class ClickFunction(Model):
    name: FunctionName
    click: FilePath
    packages: Annotated[tuple[PackagePath, ...], _one_or_many, Field(max_length=16)] = ()


FUNCTION_KINDS: dict[str, type[Model]] = {
    "firewall": Firewall,
    "monitor": Monitor,
    "nat": Nat,
    "click": ClickFunction,
}


def _function_kind(value: object) -> str | None:
    keys = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return "click" if "click" in keys else str(keys.get("type"))


Function = Annotated[
    Annotated[Firewall, Tag("firewall")]
    | Annotated[Monitor, Tag("monitor")]
    | Annotated[Nat, Tag("nat")]
    | Annotated[ClickFunction, Tag("click")],
    Discriminator(
        _function_kind,
        custom_error_type="function_kind",
        custom_error_message="a function needs 'type' (firewall, monitor or nat) or 'click' (a file)",
    ),
]


class Fabric(Model):
    interface: InterfaceName = "fabric"

    @validator(mode="before")
    @classmethod
    def _shorthand(cls, data: Any) -> Any:
        return {"interface": data} if isinstance(data, str) else data


class Chain(Model):
    name: Name
    protection: Protection = Protection()
    inside: Side
    outside: Side
    functions: Annotated[tuple[Function, ...], Field(min_length=1, max_length=MAX_FUNCTIONS)]
    fabric: Fabric = Fabric()
    nodes: Annotated[tuple[Name, ...], Field(max_length=MAX_NODES)] = ()
    shards: Parallelism = 1
    threads: Annotated[dict[Name, Parallelism], Field(max_length=MAX_NODES)] = {}

    @property
    def sides(self) -> dict[str, Side]:
        return {"inside": self.inside, "outside": self.outside}

    def public_addresses(self, nat: Nat) -> tuple[IPv4Address, ...]:
        return nat.address or (self.outside.address[0].ip,)

    def files(self) -> dict[Location, str]:
        """The paths that the chain names, by the key that names each."""
        found: dict[Location, str] = {}
        for index, function in enumerate(self.functions):
            if isinstance(function, Firewall):
                found["functions", index, "rules"] = function.rules
            elif isinstance(function, ClickFunction):
                found["functions", index, "click"] = function.click
                for number, package in enumerate(function.packages):
                    found["functions", index, "packages", number] = package
        return found

    def with_protection(self, **changes: object) -> "Chain":
        protection = Protection.model_validate(self.protection.model_dump() | changes)
        return self.model_copy(update={"protection": protection})

    @validator(mode="after")
    def _distinct_names(self) -> Self:
        _require_distinct([f.name for f in self.functions], lambda i: ("functions", i, "name"))
        _require_distinct(list(self.nodes), lambda i: ("nodes", i))
        copies = self.protection.replicas + 1
        if self.nodes and len(self.nodes) < copies:
            raise NestedError(f"this protection needs at least {copies} nodes", "nodes")
        for node in self.threads if self.nodes else ():
            if node not in self.nodes:
                raise NestedError(f"{node} is not among the chain's nodes", "threads", node)
        return self

    @validator(mode="after")
    def _distinct_networks(self) -> Self:
        if (self.inside.interface, self.inside.vlan) == (self.outside.interface, self.outside.vlan):
            raise NestedError("the two sides need different interfaces or VLANs", "outside", "interface")
        for name, side in self.sides.items():
            if side.interface == self.fabric.interface:
                raise NestedError(f"{side.interface} is the fabric's interface", name, "interface")
        for index, outer in enumerate(self.outside.address):
            for inner in self.inside.address:
                if outer.network.overlaps(inner.network):
                    raise NestedError(f"overlaps the inside's {inner.network}", "outside", "address", index)
        return self

    @validator(mode="after")
    def _reachable_nat(self) -> Self:
        for index, function in enumerate(self.functions):
            for address in function.address if isinstance(function, Nat) else ():
                if self.outside.on_link(address) and not self.outside.owns(address):
                    message = f"nothing would answer ARP for {address}: add it to the outside's addresses"
                    raise NestedError(message, "functions", index, "address")
        return self

    @validator(mode="after")
    def _distinct_packages(self) -> Self:
        paths: dict[str, str] = {}
        for location, path in self.files().items():
            if "packages" in location and paths.setdefault(path.rpartition("/")[2], path) != path:
                raise NestedError("another package has the same file name", *location)
        return self


def _require_distinct(values: list[Any], locate: Callable[[int], Location]) -> None:
    for index, value in enumerate(values):
        if value in values[:index]:
            raise NestedError(f"{value} appears twice", *locate(index))
