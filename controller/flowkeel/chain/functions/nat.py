"""`type: nat`."""

from collections.abc import Iterator
from ipaddress import ip_address, ip_network, summarize_address_range
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, Field
from pydantic import model_validator as validator

from flowkeel.chain.fields import (
    AnyAddress,
    AnyPrefix,
    Capacity,
    IpAddress,
    IpNetwork,
    Location,
    Model,
    NestedError,
    PortRange,
    Seconds,
    one_or_many,
)
from flowkeel.chain.functions.base import Builtin, Needs, Rows, Timeouts, Translation, keywords
from flowkeel.chain.functions.export import Ipfix
from flowkeel.chain.ports import Ports, span

if TYPE_CHECKING:
    from flowkeel.chain.bundle import Bundle
    from flowkeel.chain.model import Chain


def _ends(block: str) -> tuple[IpAddress, IpAddress]:
    if "/" in block:
        network = ip_network(block)
        return network[0], network[-1]
    first, dash, last = block.partition("-")
    return ip_address(first.strip()), ip_address(last.strip() if dash else first)


def networks_of(block: str) -> list[IpNetwork]:
    return list(summarize_address_range(*_ends(block)))


def _require_routable(address: IpAddress) -> None:
    special = address.is_multicast or address.is_loopback or address.is_reserved
    if special or address.packed[0] == 0 or (address.version == 6 and address.is_link_local):
        raise ValueError(f"{address} is not a unicast address that can be routed")


def _block(text: str) -> str:
    expected = "expected an address, a range such as 198.18.3.1-198.18.3.9, or a prefix"
    if "%" in text:
        raise ValueError(f"{expected}, with no '%'")
    try:
        first, last = _ends(text)
        networks_of(text)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{expected}: {error}") from None
    _require_routable(first)
    _require_routable(last)
    return str(first) if first == last else str(ip_network(text)) if "/" in text else f"{first}-{last}"


def _routable(address: IpAddress) -> IpAddress:
    _require_routable(address)
    return address


Block = Annotated[str, AfterValidator(_block)]
Routable = Annotated[AnyAddress, AfterValidator(_routable)]


def _endpoint(address: IpAddress | None, ports: str | None) -> str:
    if address is None or ports is None:
        return str(address or ports or "")
    return f"[{address}]:{ports}" if address.version == 6 else f"{address}:{ports}"


class Forward(Model):
    protocol: Literal["tcp", "udp", "icmp"]
    address: Routable | None = None
    port: Ports | None = None
    to: Routable
    to_port: Ports | None = None

    @validator(mode="after")
    def _consistent(self) -> Self:
        if self.protocol == "icmp" and (self.port or self.to_port):
            raise NestedError("a ping has no ports", "port" if self.port else "to_port")
        if self.protocol != "icmp" and not self.port:
            raise NestedError("the key 'port' is missing")
        if self.port and self.to_port and len(span(self.to_port)) not in (1, len(span(self.port))):
            raise NestedError(f"expected one port, or as many as in {self.port}", "to_port")
        if self.address and self.address.version != self.to.version:
            raise NestedError(f"expected an IPv{self.address.version} address, like the public one", "to")
        return self

    def argument(self) -> str:
        words = [self.protocol, _endpoint(self.address, self.port), _endpoint(self.to, self.to_port)]
        return f"FORWARD {' '.join(filter(None, words))}"


class NatTimeouts(Timeouts):
    tcp_closing: Seconds | None = None


class Nat(Builtin):
    ELEMENT = "NAT"
    SCALES = "shared"
    LIVE = frozenset({"forwards", "ipfix"})

    type: Literal["nat"]
    address: Annotated[tuple[Block, ...], one_or_many, Field(max_length=64)] = ()
    scope6: AnyPrefix | None = None
    hairpin: bool = True
    ports: PortRange | None = None
    port_choice: Literal["preserve", "random"] | None = None
    parity: bool | None = None
    mapping: Literal["endpoint", "flow"] | None = None
    filtering: Literal["endpoint", "address", "address-and-port"] | None = None
    inbound_refresh: bool | None = None
    forwards: Annotated[tuple[Forward, ...], Field(max_length=4096)] = ()
    host_limit: Capacity | None = None
    forward_limit: Capacity | None = None
    reject: bool | None = None
    capacity: Capacity | None = None
    capacity6: Capacity | None = None
    timeouts: NatTimeouts = NatTimeouts()
    ipfix: Ipfix | None = None

    @validator(mode="after")
    def _possible_filter(self) -> Self:
        if self.mapping == "flow" and self.filtering not in (None, "address-and-port"):
            raise NestedError("with 'mapping: flow' it is always 'address-and-port'", "filtering")
        return self

    def pool(self, chain: "Chain") -> tuple[str, ...]:
        return self.address or tuple(str(own.ip) for own in chain.outside.addresses_of(4)[:1])

    def arguments(self, bundle: "Bundle") -> Rows:
        return [
            [f"ADDRESS {block}" for block in self.pool(bundle.chain)],
            keywords(SCOPE6=self.scope6),
            keywords(
                PORTS=self.ports, MAPPING=self.mapping, CAPACITY=self.capacity, CAPACITY6=self.capacity6
            ),
            keywords(PORT_CHOICE=self.port_choice, PARITY=self.parity, FILTERING=self.filtering),
            keywords(
                INBOUND_REFRESH=self.inbound_refresh,
                REJECT=self.reject,
                SHARED=bundle.chain.shares(self) or None,
            ),
            keywords(HOST_LIMIT=self.host_limit, FORWARD_LIMIT=self.forward_limit),
            self.timeouts.arguments(),
            self.ipfix.arguments(bundle.chain, self.name) if self.ipfix else [],
            *([forward.argument()] for forward in self.forwards),
        ]

    def needs(self, chain: "Chain") -> Needs:
        ports = (ports for forward in self.forwards for ports in (forward.port, forward.to_port) if ports)
        public = (net[0] if net.num_addresses == 1 else net for _, net in self._public(chain))
        routed = (each for each in public if self.hairpin and not chain.outside.owns(each))
        return Needs(reassembly=True, service_ports=tuple(ports), hairpin=tuple(routed))

    def translation(self, chain: "Chain") -> Translation:
        public = (network for _, network in self._public(chain))
        return Translation("inside", (*public, *(forward.to for forward in self.forwards)))

    def check(self, chain: "Chain") -> None:
        if not self.pool(chain):
            raise NestedError("the outside has no IPv4 address: name the NAT's under 'address'", "type")
        for location, network in self._public(chain):
            _check_public(chain, network, location)
            if self.scope6 and network.version == 6 and not all(network[i] in self.scope6 for i in (0, -1)):
                raise NestedError(f"it must also hold the public {network}", "scope6")
        self._check_forwards(chain)
        if chain.shares(self) and self.ports and len(span(self.ports)) < 1024:
            raise NestedError("instances divide the ports, so there must be at least 1024", "ports")

    def _public(self, chain: "Chain") -> Iterator[tuple[Location, IpNetwork]]:
        """Every address that packets from outside may have, by the key that names it."""
        pool = [network for block in self.pool(chain) for network in networks_of(block)]
        yield from ((("address",), network) for network in pool)
        for index, forward in enumerate(self.forwards):
            if forward.address and not any(forward.address in network for network in pool):
                yield ("forwards", index, "address"), ip_network(forward.address)

    def _check_forwards(self, chain: "Chain") -> None:
        firsts = {first.version: first for first, _ in map(_ends, reversed(self.pool(chain)))}
        taken: dict[tuple[str, IpAddress], list[range]] = {}
        for index, forward in enumerate(self.forwards):
            here = ("forwards", index)
            if forward.to.version not in firsts:
                raise NestedError(f"the NAT has no IPv{forward.to.version} 'address'", *here, "to")
            if any(side.owns(forward.to) for side in chain.sides.values()):
                raise NestedError(f"{forward.to} is the chain's own address", *here, "to")
            address = forward.address or firsts[forward.to.version]
            if forward.protocol == "icmp" and chain.outside.owns(address):
                raise NestedError(f"the outside answers pings for {address} itself", *here, "protocol")
            ports = span(forward.port or "0")
            earlier = taken.setdefault((forward.protocol, address), [])
            if any(ports.start < other.stop and other.start < ports.stop for other in earlier):
                raise NestedError("it overlaps an earlier forward", *here)
            earlier.append(ports)


def _check_public(chain: "Chain", network: IpNetwork, location: Location) -> None:
    if network.version not in chain.outside.versions:
        raise NestedError(f"the outside has no IPv{network.version} address", *location)
    for subnet in (own.network for own in chain.outside.address):
        if network[0] not in subnet and subnet[0] not in network:
            continue
        for address in min(network, subnet, key=lambda each: each.num_addresses):
            if not chain.outside.owns(address):
                message = f"nothing would answer {'ARP' if address.version == 4 else 'NDP'} for {address}"
                raise NestedError(f"{message}: add it to the outside's addresses", *location)
