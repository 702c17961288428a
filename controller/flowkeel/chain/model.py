"""What a chain file may say. docs/chain-files.md is the reference."""

import math
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError
from pydantic import model_validator as validator

from flowkeel.chain.classes import MAX_CLASSES, TrafficClass, check_classes
from flowkeel.chain.fields import (
    LINK_LOCAL,
    DpdkArgument,
    InterfaceName,
    Location,
    Model,
    Name,
    NestedError,
    Parallelism,
    PciAddress,
    one_or_many,
    require_distinct,
    require_unicode,
)
from flowkeel.chain.functions import FUNCTION_KINDS as FUNCTION_KINDS
from flowkeel.chain.functions import Function as Function
from flowkeel.chain.functions.base import Builtin, Needs
from flowkeel.chain.functions.base import Timeouts as Timeouts
from flowkeel.chain.functions.firewall import Firewall as Firewall
from flowkeel.chain.functions.monitor import Monitor as Monitor
from flowkeel.chain.functions.nat import Nat as Nat
from flowkeel.chain.functions.own import ClickFunction as ClickFunction
from flowkeel.chain.instances import INLET, OUTLET, SEATS, Instances, Place, Sharing, Stage, instance_name
from flowkeel.chain.planning import Planning, Throughput
from flowkeel.chain.ports import Ports, merged
from flowkeel.chain.sides import Route as Route
from flowkeel.chain.sides import Side as Side
from flowkeel.hosts import HOST_KINDS, HostKind
from flowkeel.names import MAX_NODES, MAX_SHARDS

MAX_FUNCTIONS = 16
DETECT_MS = {"default": 50, "fast": 10, "relaxed": 250}
NO_NETMAP = (
    "the bundled driver does not support netmap; say 'host: click' or 'host: fastclick', or 'io: dpdk'"
)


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


class Fabric(Model):
    interface: InterfaceName = "fabric"

    @validator(mode="before")
    @classmethod
    def _shorthand(cls, data: Any) -> Any:
        return {"interface": data} if isinstance(data, str) else data


class Io(Model):
    type: Literal["packet", "dpdk", "netmap"] = "packet"
    driver: Literal["af_xdp", "af_packet"] = "af_xdp"
    pci: Annotated[dict[InterfaceName, PciAddress], Field(max_length=3)] = Field(default_factory=dict)
    queues: Parallelism = 1
    cores: Annotated[
        tuple[Annotated[int, Field(ge=0, lt=1024)], ...], one_or_many, Field(max_length=MAX_SHARDS)
    ] = ()
    eal: Annotated[tuple[DpdkArgument, ...], one_or_many, Field(max_length=64)] = ()

    @validator(mode="before")
    @classmethod
    def _shorthand(cls, data: Any) -> Any:
        return {"type": data} if isinstance(data, str) else data

    @validator(mode="after")
    def _consistent(self) -> Self:
        for key in self.model_dump(exclude_defaults=True, exclude={"type"}) if self.type != "dpdk" else ():
            raise NestedError("only 'type: dpdk' has this", key)
        require_distinct(list(self.pci.values()), lambda i: ("pci", list(self.pci)[i]))
        return self


class Site(Model):
    """What one site has in place of the chain's."""

    nodes: Annotated[tuple[Name, ...], one_or_many, Field(min_length=1, max_length=MAX_NODES)]
    inside: Side | None = None
    outside: Side | None = None
    fabric: Fabric | None = None


_ONE = Instances(max=1)


class Chain(Model):
    name: Name
    protection: Protection = Protection()
    inside: Side
    outside: Side
    functions: Annotated[tuple[Function, ...], Field(min_length=1, max_length=MAX_FUNCTIONS)]
    classes: Annotated[tuple[TrafficClass, ...], Field(max_length=MAX_CLASSES)] = ()
    fabric: Fabric = Fabric()
    nodes: Annotated[tuple[Name, ...], Field(max_length=MAX_NODES)] = ()
    shards: Parallelism = 1
    service_ports: Annotated[tuple[Ports, ...], one_or_many, Field(max_length=1024)] = ()
    threads: Annotated[dict[Name, Parallelism], Field(max_length=MAX_NODES)] = Field(default_factory=dict)
    host: HostKind | None = None
    hosts: Annotated[dict[Name, HostKind], Field(max_length=MAX_NODES)] = Field(default_factory=dict)
    io: Io = Io()
    reassemble: bool = False
    instances: Instances | None = None
    sharing: Sharing = Sharing()
    sites: Annotated[dict[Name, Site], Field(max_length=SEATS)] = Field(default_factory=dict)
    site: Place | None = None
    throughput: Throughput | None = None
    planning: Planning = Planning()
    tenant: Name | None = None
    """Only the controller makes a chain that has this."""

    @validator(mode="before")
    @classmethod
    def _unicode(cls, data: Any) -> Any:
        require_unicode(data)
        return data

    @property
    def interfaces(self) -> list[str]:
        return list(dict.fromkeys([self.inside.interface, self.outside.interface, self.fabric.interface]))

    def host_of(self, node: str) -> HostKind | None:
        """None leaves the choice to the node's agent."""
        return self.hosts.get(node, self.host)

    @property
    def possible_hosts(self) -> set[HostKind | None]:
        return {self.host_of(node) for node in self.nodes} or {self.host, *self.hosts.values()}

    @property
    def sides(self) -> dict[str, Side]:
        return {"inside": self.inside, "outside": self.outside}

    @property
    def needs(self) -> Needs:
        """What the functions, taken together, need of the gateways and the node."""
        asked = Needs(reassembly=self.reassemble or bool(self.classes))
        needs = sum((f.needs(self) for f in self.functions if isinstance(f, Builtin)), asked)
        # With one shard no port can send a flow astray, and the functions' ports are free to change live.
        gathered = needs.service_ports if self.shards > 1 else ()
        return replace(needs, service_ports=merged(self.service_ports + gathered))

    def instances_of(self, function: Function) -> Instances:
        if given := function.instances or (function.SCALES and self.instances):
            return given
        if not (self.throughput and function.offerings and function.SCALES):
            return _ONE
        smallest = min(each.throughput for each in function.offerings)
        return Instances(max=min(math.ceil(self.throughput / smallest), SEATS))

    def shares(self, function: Function) -> bool:
        return function.SCALES == "shared" and bool(
            self.site or self.sites or self.instances_of(function).max > 1
        )

    @property
    def stages(self) -> list[Stage]:
        """The functions of a node's graph, inside first."""
        counts = [self.instances_of(function).max for function in self.functions]
        stages = [
            Stage(instance_name(function.name, number), function, index)
            for index, function in enumerate(self.functions)
            for number in range(counts[index])
        ]
        return (
            [Stage(INLET)] * (counts[0] > 1)
            + stages
            + [Stage(OUTLET, None, len(counts) - 1)] * (counts[-1] > 1)
        )

    @property
    def has_instances(self) -> bool:
        return len(self.stages) > len(self.functions) or any(map(self.shares, self.functions))

    @property
    def site_chains(self) -> "list[Chain]":
        """What a controller runs: a chain for each site, or else this one."""
        return [self._at_site(name) for name in self.sites] or [self]

    def _at_site(self, name: str) -> "Chain":
        site, document = self.sites[name], self.document()
        del document["sites"]
        for key in ("threads", "hosts"):
            document[key] = {node: value for node, value in getattr(self, key).items() if node in site.nodes}
        place = {"group": self.name, "number": sorted(self.sites).index(name), "count": len(self.sites)}
        own = site.model_dump(mode="json", exclude_defaults=True)
        return Chain.model_validate(document | own | {"name": f"{self.name}-{name}", "site": place})

    def files(self) -> dict[Location, str]:
        """The paths that the chain names, by the key that names each."""
        found: dict[Location, str] = {}
        for index, function in enumerate(self.functions):
            if isinstance(function, Builtin):
                found |= {("functions", index, *key): path for key, path in function.files().items()}
            else:
                found["functions", index, "click"] = function.click
        return found | self.packages()

    def packages(self, host: HostKind | None = None) -> dict[Location, str]:
        """Those that one host loads, or else all of them, by the key that names each."""
        found: dict[Location, str] = {}
        for index, function in enumerate(self.functions):
            if not isinstance(function, ClickFunction):
                continue
            lists: dict[Location, tuple[str, ...]] = {
                ("packages_for", kind): paths
                for kind, paths in function.packages_for.items()
                if host in (kind, None)
            }
            if host is None or not lists:
                lists["packages",] = function.packages
            for key, paths in lists.items():
                found |= {("functions", index, *key, number): path for number, path in enumerate(paths)}
        return found

    def document(self) -> dict[str, Any]:
        """As a chain file would say it, without the defaults."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def without_waivers(self) -> "Chain":
        """All that reaches the routers."""
        functions = (
            f.model_copy(update={"waive": ()}) if isinstance(f, ClickFunction) else f for f in self.functions
        )
        return self.model_copy(update={"functions": tuple(functions)})

    def with_protection(self, **changes: object) -> "Chain":
        protection = Protection.model_validate(self.protection.model_dump() | changes)
        return self.model_copy(update={"protection": protection})

    @validator(mode="after")
    def _distinct_names(self) -> Self:
        require_distinct([f.name for f in self.functions], lambda i: ("functions", i, "name"))
        require_distinct(list(self.nodes), lambda i: ("nodes", i))
        copies = self.protection.replicas + 1
        if self.nodes and len(self.nodes) < copies:
            raise NestedError(f"this protection needs at least {copies} nodes", "nodes")
        for key, named in (("threads", self.threads), ("hosts", self.hosts)):
            for node in named if self.nodes else ():
                if node not in self.nodes:
                    raise NestedError(f"{node} is not among the chain's nodes", key, node)
        return self

    @validator(mode="after")
    def _possible_io(self) -> Self:
        if self.io.type == "netmap" and "bundled" in self.possible_hosts:
            raise NestedError(NO_NETMAP, "io")
        for name, side in self.sides.items():
            if self.io.type != "packet" and side.mtu > 1500:
                raise NestedError(f"with {self.io.type}, the MTU is at most 1500", name, "mtu")
        for interface in self.io.pci:
            if interface not in self.interfaces:
                raise NestedError(f"{interface} is not one of the chain's interfaces", "io", "pci", interface)
        for node, threads in self.threads.items():
            if threads < self.io.queues:
                raise NestedError(f"each of the {self.io.queues} queues needs a thread", "threads", node)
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
                if (outer.ip in inner.network or inner.ip in outer.network) and outer.ip not in LINK_LOCAL:
                    raise NestedError(f"overlaps the inside's {inner.network}", "outside", "address", index)
        # Only a function of the user's own could translate.
        translates = not all(isinstance(function, Builtin) for function in self.functions)
        if self.inside.versions.isdisjoint(self.outside.versions) and not translates:
            raise NestedError("the sides share no IP version, so nothing could pass", "outside", "address")
        return self

    @validator(mode="after")
    def _fitting_functions(self) -> Self:
        for index, function in enumerate(self.functions):
            try:
                if isinstance(function, Builtin):
                    function.check(self)
            except NestedError as error:
                raise NestedError(str(error), "functions", index, *error.location) from None
        check_classes(self)
        return self

    @validator(mode="after")
    def _possible_instances(self) -> Self:
        room = SEATS // (self.site.count if self.site else len(self.sites) or 1)
        for index, function in enumerate(self.functions):
            where = ("functions", index, "instances") if function.instances else ("instances",)
            if function.instances and function.instances.max > 1 and not function.SCALES:
                raise NestedError("this type of function can have only one instance", *where)
            if self.instances_of(function).max > room:
                raise NestedError(
                    f"a function has at most {SEATS} instances at all sites, so {room} at each", *where
                )
        if len(self.stages) > MAX_FUNCTIONS:
            counted = (
                f"with every instance, and one more at an end that has several, there are {len(self.stages)}"
            )
            raise NestedError(f"a chain has at most {MAX_FUNCTIONS} functions; {counted}", "functions")
        if self.has_instances and self.protection.mode == "rollback":
            raise NestedError(
                "no replay could repeat what other instances send; say 'chain' or 'none'",
                "protection",
                "mode",
            )
        if self.has_instances and max(self.shards, self.io.queues, *self.threads.values()) > 1:
            key = "shards" if self.shards > 1 else "threads" if self.threads else "io"
            raise NestedError(
                "an instance has one shard and one thread; give the function more instances", key
            )
        if self.has_instances and self.fabric.interface in self.io.pci:
            raise NestedError(
                "instances share state through the kernel, which must keep the fabric's NIC", "io", "pci"
            )
        return self

    @validator(mode="after")
    def _plannable(self) -> Self:
        for index, function in enumerate(self.functions):
            if function.offerings and not self.throughput:
                raise NestedError(
                    "it has a use only if the chain states a 'throughput'", "functions", index, "offerings"
                )
            if len({each.name for each in function.offerings}) < len(function.offerings):
                raise NestedError("two have the same name", "functions", index, "offerings")
            if self.throughput and self.instances_of(function).min > 1:
                where = ("functions", index, "instances") if function.instances else ("instances",)
                raise NestedError("the plan chooses how many there are, so give only 'max'", *where)
        if self.throughput and self.protection.mode == "rollback":
            raise NestedError("a rollback chain runs on one node, so it has no plan", "throughput")
        if self.planning != Planning() and not self.throughput:
            raise NestedError("it has a use only if the chain states a 'throughput'", "planning")
        return self

    @validator(mode="after")
    def _possible_sites(self) -> Self:
        for key in ("nodes", "site") if self.sites else ():
            if getattr(self, key):
                raise NestedError("a chain with 'sites' cannot have this", key)
        nodes = [(node, name) for name, site in self.sites.items() for node in site.nodes]
        require_distinct([node for node, _ in nodes], lambda i: ("sites", nodes[i][1], "nodes"))
        for name in self.sites:
            try:
                self._at_site(name)
            except ValidationError as error:
                raise NestedError(
                    error.errors()[0]["msg"].removeprefix("Value error, "), "sites", name
                ) from None
        return self

    @validator(mode="after")
    def _distinct_packages(self) -> Self:
        for host in HOST_KINDS:
            paths: dict[str, str] = {}
            for location, path in self.packages(host).items():
                if paths.setdefault(path.rpartition("/")[2], path) != path:
                    raise NestedError("another package has the same file name", *location)
        return self
