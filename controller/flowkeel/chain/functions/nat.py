"""`type: nat`."""

from ipaddress import IPv4Address
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from flowkeel.chain.fields import Address, Capacity, NestedError, PortRange, one_or_many
from flowkeel.chain.functions.base import Builtin, Needs, Rows, Timeouts, keywords

if TYPE_CHECKING:
    from flowkeel.chain.bundle import Bundle
    from flowkeel.chain.model import Chain


class Nat(Builtin):
    ELEMENT = "NAT"

    type: Literal["nat"]
    address: Annotated[tuple[Address, ...], one_or_many, Field(max_length=64)] = ()
    ports: PortRange | None = None
    mapping: Literal["endpoint", "flow"] | None = None
    capacity: Capacity | None = None
    timeouts: Timeouts = Timeouts()

    def public_addresses(self, chain: "Chain") -> tuple[IPv4Address, ...]:
        return (
            self.address
            or tuple(own.ip for own in chain.outside.address if isinstance(own.ip, IPv4Address))[:1]
        )

    def arguments(self, bundle: "Bundle") -> Rows:
        return [
            [f"ADDRESS {address}" for address in self.public_addresses(bundle.chain)],
            keywords(PORTS=self.ports, MAPPING=self.mapping, CAPACITY=self.capacity),
            self.timeouts.arguments(),
        ]

    def needs(self, chain: "Chain") -> Needs:
        return Needs(reassembly=True, hairpin=self.address)

    def check(self, chain: "Chain") -> None:
        if 4 not in chain.outside.versions:
            raise NestedError("a NAT translates only IPv4, and the outside has no IPv4 address", "type")
        for address in self.address:
            if chain.outside.on_link(address) and not chain.outside.owns(address):
                message = f"nothing would answer ARP for {address}: add it to the outside's addresses"
                raise NestedError(message, "address")
