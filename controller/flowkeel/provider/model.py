"""What a provider says of its points of presence, and what a tenant says of its network."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Network
from itertools import combinations, pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic import model_validator as validator

from flowkeel.chain.classes import MAX_CLASSES, TrafficClass
from flowkeel.chain.fields import (
    Address,
    Capacity,
    FilePath,
    InterfaceName,
    Location,
    Matching,
    Model,
    Name,
    NestedError,
    Prefix,
    one_or_many,
    require_distinct,
    require_unicode,
)
from flowkeel.chain.functions import Function
from flowkeel.chain.instances import SEATS, Instances
from flowkeel.chain.model import MAX_FUNCTIONS, Protection
from flowkeel.names import MAX_NODES

MAX_POPS, MAX_GATEWAYS, MAX_TENANTS, MAX_TUNNELS = 16, 64, 1000, 4000
TRANSIT = IPv4Network("198.19.224.0/20")
"""For the links between a PoP's edge and a chain, and for gateways' pings."""

_UNROUTABLE = [IPv4Network(each) for each in ("0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3")]
_DNS_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"


def _dns_name(text: str) -> str:
    name = text.lower().removesuffix(".")
    if not (text.isascii() and len(name) <= 253 and re.fullmatch(rf"({_DNS_LABEL}\.)+{_DNS_LABEL}", name)):
        raise ValueError(f"{text!r} is not a DNS name, such as www.example.org: use letters, digits and '-'")
    return name


def _usable(prefix: IPv4Network) -> IPv4Network:
    for taken in (*_UNROUTABLE, TRANSIT):
        if prefix.overlaps(taken):
            raise ValueError(f"{prefix} overlaps {taken}, which is reserved")
    return prefix


def _power_of_two(number: int) -> int:
    if number & (number - 1):
        raise ValueError("it must be a power of two, or 0")
    return number


def is_within(name: str, zone: str) -> bool:
    return f".{name}".endswith(f".{zone}")


Label = Annotated[
    str,
    AfterValidator(
        Matching(r"[a-z][a-z0-9_-]{0,23}", "use a lower-case letter, then up to 23 more, digits, '_' or '-'")
    ),
]
DnsName = Annotated[str, AfterValidator(_dns_name)]
Block = Annotated[
    Prefix,
    BeforeValidator(lambda value: value if "/" in str(value) else f"{value}/32"),
    AfterValidator(_usable),
]
_CacheSize = Annotated[int, Field(ge=0, le=1024), AfterValidator(_power_of_two)]


class Pop(Model):
    endpoint: Address
    addresses: Annotated[tuple[Block, ...], one_or_many, Field(min_length=1, max_length=64)]
    nameserver: DnsName
    nodes: Annotated[tuple[Name, ...], one_or_many, Field(min_length=1, max_length=MAX_NODES)]
    uplink: InterfaceName = "uplink"
    inside: InterfaceName = "lan"
    outside: InterfaceName = "wan"
    fabric: InterfaceName = "fabric"

    @validator(mode="after")
    def _distinct_interfaces(self) -> Self:
        keys = ("uplink", "inside", "outside", "fabric")
        require_distinct([getattr(self, key) for key in keys], lambda i: (keys[i],))
        return self


class Clients(Model):
    prefix: Prefix
    probe: Address
    """Answers pings, and stands for them all."""


class Limits(Model):
    """For each tenant."""

    capacity: Capacity = 1 << 18
    instances: Annotated[int, Field(ge=1, le=SEATS)] = 4
    services: Annotated[int, Field(ge=0, le=1024)] = 16
    cache_mib: _CacheSize = 64


class Provider(Model):
    pops: Annotated[dict[Label, Pop], Field(min_length=1, max_length=MAX_POPS)]
    clients: Annotated[tuple[Clients, ...], Field(max_length=1024)] = ()
    protection: Protection = Protection()
    limits: Limits = Limits()
    ttl: Annotated[int, Field(ge=1, le=3600)] = 5
    measure_every: Annotated[float, Field(ge=0.2, le=3600)] = 10
    first_port: Annotated[int, Field(ge=1024, le=65535 - MAX_TUNNELS)] = 51820

    @validator(mode="after")
    def _apart(self) -> Self:
        require_distinct([each.prefix for each in self.clients], lambda i: ("clients", i, "prefix"))
        nodes = [(node, name) for name, pop in self.pops.items() for node in pop.nodes]
        require_distinct([node for node, _ in nodes], lambda i: ("pops", nodes[i][1], "nodes"))
        for (one, _), (other, where) in combinations(self.blocks(), 2):
            if one.overlaps(other):
                raise NestedError(f"{other} overlaps {one}", *where)
        for name, pop in self.pops.items():
            if len(pop.nodes) <= self.protection.replicas:
                raise NestedError(
                    f"this protection needs {self.protection.replicas + 1} nodes", "pops", name, "nodes"
                )
        return self

    def blocks(self) -> Iterator[tuple[IPv4Network, Location]]:
        for name, pop in self.pops.items():
            yield IPv4Network(pop.endpoint), ("pops", name, "endpoint")
            yield from ((block, ("pops", name, "addresses")) for block in pop.addresses)

    def document(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True, include=set(Provider.model_fields))


class LabPlan(Model):
    delays: dict[str, dict[str, Annotated[float, Field(ge=0, le=1000)]]] = Field(default_factory=dict)


class ProviderFile(Provider):
    """With the keys that no controller gets."""

    tenants: Annotated[tuple[FilePath, ...], one_or_many, Field(max_length=MAX_TENANTS)] = ()
    lab: LabPlan = LabPlan()


class Gateway(Model):
    fail: Literal["closed", "open"] = "closed"
    cache_mib: _CacheSize = 0

    @validator(mode="before")
    @classmethod
    def _bare(cls, data: Any) -> Any:
        return {} if data is None else data


class Entry(Model):
    type: Literal["protected", "dns", "legacy", "bounce"]
    gateway: Label
    address: Block
    name: Annotated[tuple[DnsName, ...], one_or_many, Field(max_length=16)] = ()
    pop: Label | None = None

    @property
    def is_service(self) -> bool:
        return self.type in ("dns", "legacy")

    @property
    def host(self) -> IPv4Address:
        return self.address.network_address

    @validator(mode="after")
    def _fits_its_type(self) -> Self:
        for key, kind in (("name", "dns"), ("pop", "legacy")):
            if self.type == kind and not getattr(self, key):
                raise NestedError(f"a {kind} service needs '{key}'")
            if self.type != kind and getattr(self, key):
                raise NestedError(f"only a {kind} service has this", key)
        if self.is_service and self.address.num_addresses > 1:
            raise NestedError("a service is one address", "address")
        return self


class Tenant(Model):
    name: Label
    zones: Annotated[tuple[DnsName, ...], one_or_many, Field(max_length=64)] = ()
    gateways: Annotated[dict[Label, Gateway], Field(min_length=1, max_length=MAX_GATEWAYS)]
    manifest: Annotated[tuple[Entry, ...], Field(min_length=1, max_length=1024)]
    functions: Annotated[tuple[Function, ...], Field(min_length=1, max_length=MAX_FUNCTIONS)]
    classes: Annotated[tuple[TrafficClass, ...], Field(max_length=MAX_CLASSES)] = ()
    instances: Instances | None = None

    @property
    def services(self) -> list[Entry]:
        return [entry for entry in self.manifest if entry.is_service]

    def prefixes(self, gateway: str, *, bounced: bool) -> list[IPv4Network]:
        return [e.address for e in self.manifest if e.gateway == gateway and (e.type == "bounce") == bounced]

    def document(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True)

    @validator(mode="before")
    @classmethod
    def _unicode(cls, data: Any) -> Any:
        require_unicode(data)
        return data

    @validator(mode="after")
    def _known_names(self) -> Self:
        for (_, one), (index, other) in combinations(enumerate(self.zones), 2):
            if is_within(one, other) or is_within(other, one):
                raise NestedError(f"{other} overlaps {one}", "zones", index)
        names: set[str] = set()
        for index, entry in enumerate(self.manifest):
            if entry.gateway not in self.gateways:
                message = f"there is no gateway {entry.gateway!r}; there is {', '.join(self.gateways)}"
                raise NestedError(message, "manifest", index, "gateway")
            for name in entry.name:
                if name in names or not any(is_within(name, zone) for zone in self.zones):
                    fault = "appears twice" if name in names else "is in none of the tenant's 'zones'"
                    raise NestedError(f"{name} {fault}", "manifest", index, "name")
                names.add(name)
        return self

    @validator(mode="after")
    def _no_overlaps(self) -> Self:
        """Only a service may lie within another entry: a protected prefix of its own gateway."""
        ordered = sorted(enumerate(self.manifest), key=lambda each: each[1].address)
        wide = [each for each in ordered if not each[1].is_service]
        hosts = [each for each in ordered if each[1].is_service]
        pairs = [
            *pairwise(wide),
            *pairwise(hosts),
            *((w, h) for w in wide for h in hosts if h[1].host in w[1].address),
        ]
        for (first, outer), (second, inner) in pairs:
            holds = outer.type == "protected" and inner.is_service and outer.gateway == inner.gateway
            if outer.address.overlaps(inner.address) and not (holds and outer.address != inner.address):
                earlier, later = (outer, inner) if first < second else (inner, outer)
                message = (
                    f"{later.address} overlaps {earlier.address}, a {earlier.type} entry of {earlier.gateway}"
                )
                raise NestedError(message, "manifest", max(first, second), "address")
        return self

    @validator(mode="after")
    def _harmless_functions(self) -> Self:
        """Nothing may run a tenant's code, or send from a node's own addresses."""
        for index, function in enumerate(self.functions):
            at, kind = ("functions", index), getattr(function, "type", "click")
            if kind not in ("firewall", "monitor", "limiter", "guard", "balancer"):
                why = (
                    "the PoP translates by the manifest"
                    if kind == "nat"
                    else "it would run on shared servers"
                )
                raise NestedError(f"a tenant has no {kind} function: {why}", *at)
            if getattr(function, "ipfix", None):
                raise NestedError("a tenant's functions export nothing", *at, "ipfix")
            if any(service.check for service in getattr(function, "services", ())):
                raise NestedError("a tenant's balancer makes no health checks", *at, "services")
        return self
