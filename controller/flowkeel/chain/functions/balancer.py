"""`type: balancer`. docs/balancer.md is the reference."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field
from pydantic import model_validator as validator

from flowkeel.chain.fields import (
    AnyAddress,
    Capacity,
    Hexadecimal,
    IpAddress,
    Model,
    NestedError,
    Seconds,
    ServiceName,
    one_or_many,
    require_distinct,
)
from flowkeel.chain.functions.base import Builtin, Needs, Rows, Translation, keywords

if TYPE_CHECKING:
    from flowkeel.chain.bundle import Bundle
    from flowkeel.chain.model import Chain

MAX_BACKENDS = 1024
MAX_REQUEST = 512
USUAL_IPV6_CAPACITY = 65536

Port = Annotated[int, Field(ge=1, le=65535)]
Milliseconds = Annotated[int, Field(ge=20, le=3_600_000)]
Run = Annotated[int, Field(ge=1, le=100)]


def _endpoint(address: IpAddress, port: int) -> str:
    return f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"


class Backend(Model):
    address: AnyAddress
    port: Port | None = None
    weight: Annotated[int, Field(ge=0, le=1000)] = 1

    @validator(mode="before")
    @classmethod
    def _shorthand(cls, data: Any) -> Any:
        """ADDRESS, ADDRESS:PORT or [ADDRESS]:PORT."""
        if not isinstance(data, str):
            return data
        address, _, port = data.rpartition(":")
        if data.count(":") == 1 or address.endswith("]"):
            return {"address": address.removeprefix("[").removesuffix("]"), "port": port}
        return {"address": data}


class Check(Model):
    type: Literal["tcp", "icmp", "udp"]
    port: Port | None = None
    source: AnyAddress | None = None
    interval_ms: Milliseconds = 1000
    timeout_ms: Milliseconds | None = None
    rise: Run = 2
    fall: Run = 3
    send: str | None = None
    send_hex: Hexadecimal | None = None

    @validator(mode="before")
    @classmethod
    def _shorthand(cls, data: Any) -> Any:
        return {"type": data} if isinstance(data, str) else data

    @property
    def request(self) -> bytes:
        return bytes.fromhex(self.send_hex) if self.send_hex else (self.send or "").encode()

    @validator(mode="after")
    def _consistent(self) -> Self:
        key = "send_hex" if self.send_hex else "send"
        if self.timeout_ms and self.timeout_ms > self.interval_ms:
            raise NestedError(f"is longer than the interval, {self.interval_ms}", "timeout_ms")
        if self.port and self.type == "icmp":
            raise NestedError("a ping has no port", "port")
        if self.send is not None and self.send_hex:
            raise NestedError("give 'send' or 'send_hex', not both", key)
        if self.request and self.type != "udp":
            raise NestedError("only a UDP check sends data", key)
        if self.type == "udp" and not 1 <= len(self.request) <= MAX_REQUEST:
            raise NestedError(f"a UDP check needs 1 to {MAX_REQUEST} bytes that the backends answer", key)
        return self

    def words(self, source: IpAddress) -> str:
        timeout = self.timeout_ms and f"{self.timeout_ms}ms"
        options = keywords(port=self.port, source=source, interval=f"{self.interval_ms}ms", timeout=timeout)
        options += keywords(rise=self.rise, fall=self.fall, send=self.request.hex() or None)
        return " ".join([self.type, *options])


class Service(Model):
    name: ServiceName
    address: AnyAddress
    protocol: Literal["tcp", "udp"] = "tcp"
    port: Port
    affinity: bool = False
    check: Check | None = None
    backends: Annotated[tuple[Backend, ...], one_or_many, Field(max_length=256)]

    @property
    def endpoints(self) -> list[str]:
        return [_endpoint(backend.address, backend.port or self.port) for backend in self.backends]

    @property
    def ports(self) -> set[int]:
        others = [backend.port for backend in self.backends] + [self.check.port if self.check else None]
        return {self.port, *filter(None, others)}

    @validator(mode="after")
    def _consistent(self) -> Self:
        require_distinct(self.endpoints, lambda i: ("backends", i))
        message = f"the service's address is IPv{self.address.version}, and so must this be"
        for index, backend in enumerate(self.backends):
            if backend.address.version != self.address.version:
                raise NestedError(message, "backends", index)
        if self.check and self.check.source and self.check.source.version != self.address.version:
            raise NestedError(message, "check", "source")
        return self


class BalancerTimeouts(Model):
    tcp: Seconds | None = None
    tcp_transitory: Seconds | None = None
    udp: Seconds | None = None


class Balancer(Builtin):
    ELEMENT = "LoadBalancer"
    LIVE = frozenset({"services", "timeouts"})

    type: Literal["balancer"]
    clients: Literal["outside", "inside"] = "outside"
    services: Annotated[tuple[Service, ...], Field(min_length=1, max_length=64)]
    capacity: Capacity | None = None
    capacity6: Capacity | None = None
    timeouts: BalancerTimeouts = BalancerTimeouts()

    @validator(mode="after")
    def _consistent(self) -> Self:
        require_distinct([service.name for service in self.services], lambda i: ("services", i, "name"))
        offered = [f"{s.protocol} {_endpoint(s.address, s.port)}" for s in self.services]
        require_distinct(offered, lambda i: ("services", i, "port"))
        if sum(len(service.backends) for service in self.services) > MAX_BACKENDS:
            raise NestedError(f"more than {MAX_BACKENDS} backends in all", "services")
        return self

    def probe_source(self, service: Service, chain: "Chain") -> IpAddress:
        """An address whose packets the backends send to the chain, and that the gateway there lets in."""
        if service.check and service.check.source:
            return service.check.source
        if self.clients == "outside":
            return service.address
        return chain.outside.addresses_of(service.address.version)[0].ip

    def arguments(self, bundle: "Bundle") -> Rows:
        chain, capacity6 = bundle.chain, self.capacity6
        # With its table there from the start, the first IPv6 service can be added live.
        if capacity6 is None and 6 in chain.inside.versions:
            capacity6 = min(self.capacity or USUAL_IPV6_CAPACITY, USUAL_IPV6_CAPACITY)
        rows = [
            keywords(CLIENTS=self.clients, CAPACITY=self.capacity, CAPACITY6=capacity6),
            keywords(**{f"{kind.upper()}_TIMEOUT": seconds for kind, seconds in self.timeouts}),
        ]
        for service in self.services:
            offered = f"{service.name} {service.protocol} {_endpoint(service.address, service.port)}"
            rows.append([f"SERVICE {offered}{' affinity' if service.affinity else ''}"])
            if service.check:
                rows.append(
                    [f"CHECK {service.name} {service.check.words(self.probe_source(service, chain))}"]
                )
            rows += [
                [f"BACKEND {service.name} {endpoint} weight {backend.weight}"]
                for endpoint, backend in zip(service.endpoints, service.backends, strict=True)
            ]
        return rows

    def check(self, chain: "Chain") -> None:
        for index, service in enumerate(self.services):
            try:
                self._check_reach(service, chain)
            except NestedError as error:
                raise NestedError(str(error), "services", index, *error.location) from None

    def _check_reach(self, service: Service, chain: "Chain") -> None:
        address, far = service.address, "inside" if self.clients == "outside" else "outside"
        if any(address.version not in side.versions for side in chain.sides.values()):
            raise NestedError(f"both sides need an IPv{address.version} address", "address")
        if self.clients == "inside" and chain.inside.on_link(address):
            message = (
                f"clients would not route {address} through the chain: choose one beyond the inside's subnets"
            )
            raise NestedError(message, "address")
        if self.clients == "outside" and chain.outside.on_link(address) and not chain.outside.owns(address):
            raise NestedError(
                f"nothing would answer for {address}: add it to the outside's addresses", "address"
            )
        for index, backend in enumerate(service.backends):
            if chain.sides[self.clients].on_link(backend.address):
                message = f"{backend.address} is on the clients' side, which 'clients' says is {self.clients}"
                raise NestedError(message, "backends", index)
            if chain.sides[far].owns(backend.address):
                raise NestedError(f"{backend.address} is the chain's own address", "backends", index)
        source, side = self.probe_source(service, chain), chain.sides[far]
        if service.check and side.on_link(source) and not (far == "outside" and side.owns(source)):
            message = (
                f"replies to {source} would not enter the chain: give a 'source' beyond the {far}'s subnets"
            )
            raise NestedError(message, "check", "source")

    def translation(self, chain: "Chain") -> Translation:
        backends = (backend.address for service in self.services for backend in service.backends)
        addresses = (*(service.address for service in self.services), *backends)
        return Translation("inside" if self.clients == "outside" else "outside", addresses)

    def needs(self, chain: "Chain") -> Needs:
        ports = sorted(set().union(*(s.ports for s in self.services))) if self.clients == "outside" else []
        return Needs(reassembly=True, service_ports=tuple(map(str, ports)))
