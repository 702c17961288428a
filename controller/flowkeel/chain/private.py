"""A chain file with `private`, whose functions a provider runs on ciphertext. See docs/private-chains.md.

It is a class of its own so that the controller's API, which belongs to the provider, cannot take one.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field
from pydantic import model_validator as validator

from flowkeel.chain.fields import (
    FilePath,
    InterfaceName,
    IpAddress,
    Location,
    Model,
    NestedError,
    one_or_many,
)
from flowkeel.chain.functions.balancer import Balancer
from flowkeel.chain.functions.dpi import Dpi
from flowkeel.chain.functions.firewall import IMPORT_KEYS, Firewall
from flowkeel.chain.functions.limiter import Limiter
from flowkeel.chain.functions.monitor import Monitor
from flowkeel.chain.functions.nat import Nat, networks_of
from flowkeel.chain.model import Chain, Function
from flowkeel.chain.ports import span

MAX_REWRITES = 128
"""Of services and forwarded ports. During an update a gateway permits the old and the new, and 256 in all."""
MAX_POOL = 64
_USUAL_CAPACITY, _MOST_CAPACITY = 1 << 18, 1 << 26

_NO_HOSTS = "the provider cannot tell which connections are one host's"
_NO_PORTS = "the provider does not see a host's own port"
_NO_EXPORT = "records would name ciphertext, and the provider would learn the collectors"
_REFUSED: dict[type[Model], dict[str, str]] = {
    Nat: {
        "host_limit": _NO_HOSTS,
        "ipfix": _NO_EXPORT,
        "parity": _NO_PORTS,
        "scope6": "the provider does not see addresses",
        "reject": "the gateway would take the NAT's error for the firewall's",
    },
    Monitor: {"ipfix": _NO_EXPORT},
}
_KEYS_FOR_NFTABLES: dict[type[Model], set[str]] = {
    Firewall: {"rules", "sets", "capacity", *IMPORT_KEYS},
    Nat: {"address", "forwards"},
    Balancer: {"clients", "services"},
}


def _endpoint(text: str) -> str:
    match = re.fullmatch(r"(?:[A-Za-z0-9][A-Za-z0-9.-]{0,252}|\[[0-9A-Fa-f:.]{2,45}\]):([0-9]{1,5})", text)
    if not match or not 1 <= int(match[1]) <= 65534:
        raise ValueError("expected HOST:PORT or [ADDRESS]:PORT, with a port from 1 to 65534")
    return text


def _public_key(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=", text):
        raise ValueError("expected the 44 characters that `wg pubkey` prints")
    return text


PublicKey = Annotated[str, AfterValidator(_public_key)]
TunnelMtu = Annotated[int, Field(ge=1280, le=8920)]


class Tunnel(Model):
    endpoint: Annotated[str, AfterValidator(_endpoint)] | None = None
    public_key: PublicKey | None = None
    mtu: TunnelMtu = 1420

    @property
    def port(self) -> int:
        return int(self.endpoint.rpartition(":")[2]) if self.endpoint else 51820


class Provider(Model):
    type: Literal["flowkeel", "nftables"] = "flowkeel"
    inside: InterfaceName = "lan"
    outside: InterfaceName = "wan"

    @validator(mode="before")
    @classmethod
    def _shorthand(cls, data: Any) -> Any:
        return {"type": data} if isinstance(data, str) else data

    @validator(mode="after")
    def _two_interfaces(self) -> Self:
        if self.inside == self.outside:
            raise NestedError("the provider's sides need different interfaces", "outside")
        return self


class Private(Model):
    key: FilePath | None = None
    mode: Literal["flow", "endpoint"] | None = None
    reveal: Annotated[tuple[Literal["ttl", "dscp"], ...], one_or_many, Field(max_length=2)] = ()
    provider: Provider = Provider()
    tunnel: Tunnel = Tunnel()

    @validator(mode="before")
    @classmethod
    def _shorthand(cls, data: Any) -> Any:
        return {} if data in (None, "", "true") else data


def capacity_of(function: Function) -> int:
    """Ciphertext has one table for the flows of both IP versions."""
    four, six = (getattr(function, key, None) for key in ("capacity", "capacity6"))
    return min((four or _USUAL_CAPACITY) + (six or 0), _MOST_CAPACITY)


def spell_endpoint(address: IpAddress, port: int) -> str:
    return f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"


def parse_endpoint(text: str) -> tuple[IpAddress, int]:
    address, _, port = text.rpartition(":")
    return ip_address(address.strip("[]")), int(port)


@dataclass(frozen=True)
class Rewrite:
    """A balancer's service, or one forwarded port of a NAT."""

    function: str
    protocol: str
    front: str
    backends: dict[str, int]
    """Each with its weight."""

    @property
    def identity(self) -> tuple[str, str]:
        return self.protocol, self.front

    def without_drained(self) -> "Rewrite":
        return replace(self, backends={end: weight for end, weight in self.backends.items() if weight})

    def __str__(self) -> str:
        return " ".join([self.protocol, self.front, *self.backends])


def end_to_end(rewrites: Sequence[Rewrite]) -> list[Rewrite]:
    """As a gateway sees them, to which a port that is forwarded to a service leads to its backends."""
    services = {rewrite.identity: rewrite for rewrite in rewrites}

    def followed(rewrite: Rewrite) -> Rewrite:
        onward = services.get((rewrite.protocol, next(iter(rewrite.backends))), rewrite)
        return rewrite if onward.function == rewrite.function else replace(rewrite, backends=onward.backends)

    return [*map(followed, rewrites)]


class PrivateChain(Chain):
    """Its sides are the gateway's. Its other keys describe what the provider runs."""

    private: Private

    @property
    def firewall(self) -> Firewall:
        return next(function for function in self.functions if isinstance(function, Firewall))

    @property
    def nat(self) -> Nat | None:
        return next((function for function in self.functions if isinstance(function, Nat)), None)

    @property
    def dpi(self) -> Dpi | None:
        return next((function for function in self.functions if isinstance(function, Dpi)), None)

    @property
    def mode(self) -> str:
        rewriting = any(isinstance(function, Nat | Balancer) for function in self.functions)
        return self.private.mode or ("endpoint" if rewriting else "flow")

    @property
    def pool(self) -> list[IpAddress]:
        blocks = self.nat.pool(self) if self.nat else ()
        return list(dict.fromkeys(ip for block in blocks for net in networks_of(block) for ip in net))

    @property
    def rewrites(self) -> list[Rewrite]:
        return [rewrite for _, rewrite in self._located_rewrites()]

    def with_private(self, **changes: object) -> Self:
        return self.model_copy(update={"private": self.private.model_copy(update=changes)})

    def relative_to(self, folder: Path) -> Self:
        """The key is not among the chain's `files`, as nothing may ever ship it."""
        return self.with_private(key=self.private.key and str(folder.absolute() / self.private.key))

    def _located_rewrites(self) -> Iterator[tuple[Location, Rewrite]]:
        for index, function in enumerate(self.functions):
            for number, service in enumerate(function.services if isinstance(function, Balancer) else ()):
                weights = dict(zip(service.endpoints, (b.weight for b in service.backends), strict=True))
                front = spell_endpoint(service.address, service.port)
                rewrite = Rewrite(function.name, service.protocol, front, weights)
                yield ("functions", index, "services", number), rewrite
            for number, forward in enumerate(function.forwards if isinstance(function, Nat) else ()):
                address = forward.address or next(ip for ip in self.pool if ip.version == forward.to.version)
                targets = span(forward.to_port or str(forward.port))
                for place, port in enumerate(span(str(forward.port))):
                    backend = spell_endpoint(forward.to, targets[place % len(targets)])
                    rewrite = Rewrite(
                        function.name, forward.protocol, spell_endpoint(address, port), {backend: 1}
                    )
                    yield ("functions", index, "forwards", number), rewrite

    @validator(mode="after")
    def _possible_on_ciphertext(self) -> Self:
        for kind, name, least in ((Firewall, "firewall", 1), (Nat, "NAT", 0)):
            if not least <= sum(isinstance(function, kind) for function in self.functions) <= 1:
                raise NestedError(f"a private chain has {'' if least else 'at most '}one {name}", "functions")
        if self.shards > 1 or self.service_ports:
            message = "shards divide flows by their ports, which the provider does not see"
            raise NestedError(message, "shards" if self.shards > 1 else "service_ports")
        if self.throughput:
            raise NestedError("a private chain has no plan", "throughput")
        if self.has_instances:
            raise NestedError("a private chain has one site, and one instance of each function", "functions")
        for index, function in enumerate(self.functions):
            for key, cause in self._faults(function):
                raise NestedError(cause, "functions", index, *key)
        self._check_rewrites()
        self._check_order()
        provider = self.private.provider
        if provider.type == "flowkeel" and self.fabric.interface in (provider.inside, provider.outside):
            raise NestedError(f"{self.fabric.interface} is the fabric's interface", "private", "provider")
        return self

    def _faults(self, function: Function) -> Iterator[tuple[Location, str]]:
        given = function.model_dump(exclude_defaults=True, exclude={"name", "type"})
        if not isinstance(function, Firewall | Nat | Balancer | Monitor | Limiter | Dpi):
            yield (), "a private chain can have a firewall, a NAT, balancers, monitors, limiters and dpi"
        if isinstance(function, Dpi) and function.profile and not self.private.key:
            yield ("profile",), "under 'private', name the 'key' with which it was made"
        yield from (
            ((key,), cause) for key, cause in _REFUSED.get(type(function), {}).items() if given.get(key)
        )
        if self.private.provider.type == "nftables":
            if type(function) not in _KEYS_FOR_NFTABLES:
                yield ("type",), "nftables can be a firewall, a NAT and a balancer"
            others = (key for key in given if key not in _KEYS_FOR_NFTABLES.get(type(function), ()))
            yield from (((key,), "nftables is not told this; leave it out") for key in others)
        if isinstance(function, Nat | Balancer) and self.mode == "flow":
            yield ("type",), "rewriting needs the private mode 'endpoint'"
        if isinstance(function, Firewall) and function.capacity6 == 0:
            yield ("capacity6",), "one table holds both versions; to drop IPv6, say so in a rule"
        if isinstance(function, Limiter) and function.per in ("inside", "outside"):
            yield ("per",), _NO_HOSTS
        if isinstance(function, Nat):
            yield from self._faults_of_nat(function)
        for number, service in enumerate(function.services if isinstance(function, Balancer) else ()):
            if service.affinity:
                yield ("services", number, "affinity"), _NO_HOSTS
            if service.check:
                yield ("services", number, "check"), "the provider has no key with which to seal a probe"
            if self.private.provider.type == "nftables" and max(b.weight for b in service.backends) != 1:
                yield ("services", number, "backends"), "with nftables, a weight is 0 or 1, and not all are 0"

    def _faults_of_nat(self, nat: Nat) -> Iterator[tuple[Location, str]]:
        if nat.port_choice == "preserve":
            yield ("port_choice",), _NO_PORTS
        if nat.filtering == "address":
            yield ("filtering",), _NO_HOSTS
        if sum(net.num_addresses for block in nat.pool(self) for net in networks_of(block)) > MAX_POOL:
            yield ("address",), f"a private chain's pool has at most {MAX_POOL} addresses"
        for number, forward in enumerate(nat.forwards):
            if forward.protocol == "icmp":
                yield ("forwards", number, "protocol"), "a private chain forwards only TCP and UDP"
        if len({ip.version for ip in self.pool}) == 2 and f"{nat.name}6" in [f.name for f in self.functions]:
            yield ("name",), f"the provider's NAT for IPv6 needs the name {nat.name}6"

    def _check_rewrites(self) -> None:
        seen: set[tuple[str, str]] = set()
        handed_out = span(self.nat.ports or "1024-65535") if self.nat else range(0)
        for location, rewrite in self._located_rewrites():
            address, port = parse_endpoint(rewrite.front)
            if rewrite.identity in seen:
                raise NestedError(
                    f"{' '.join(rewrite.identity)} is already a service or a forward", *location
                )
            if len(seen) == MAX_REWRITES:
                raise NestedError(f"more than {MAX_REWRITES} services and forwarded ports", *location)
            if port in handed_out and address in self.pool:
                cause = (
                    f"the NAT could hand out {rewrite.front}, as the provider cannot know that it is taken"
                )
                raise NestedError(f"{cause}: use another address, or narrow the NAT's 'ports'", *location)
            seen.add(rewrite.identity)

    def _check_order(self) -> None:
        """The firewall must judge real ends, as netfilter does, and as the gateway does at an update."""
        firewall = self.functions.index(self.firewall)
        for index, function in enumerate(self.functions):
            inner = isinstance(function, Balancer) and function.clients == "inside"
            if isinstance(function, Nat | Balancer) and (index < firewall) != inner:
                where = f"{'before' if inner else 'after'} {self.firewall.name}"
                cause = f"a private chain's firewall judges the real ends: list {function.name} {where}"
                raise NestedError(cause, "functions", index)
