"""A chain's two sides: their addresses and routes."""

from ipaddress import IPv4Address
from typing import Annotated, Self

from pydantic import Field
from pydantic import model_validator as validator

from flowkeel.chain.fields import (
    Address,
    InterfaceName,
    Model,
    NestedError,
    Prefix,
    SubnetAddress,
    one_or_many,
    require_distinct,
)


class Route(Model):
    to: Prefix
    via: Address


class Side(Model):
    interface: InterfaceName
    address: Annotated[tuple[SubnetAddress, ...], one_or_many, Field(min_length=1, max_length=64)]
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
        require_distinct([own.ip for own in self.address], lambda i: ("address", i))
        require_distinct([route.to for route in self.routes], lambda i: ("routes", i, "to"))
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
