"""A chain's two sides: their addresses and routes."""

from typing import Annotated, Self

from pydantic import Field, field_serializer
from pydantic import model_validator as validator

from flowkeel.chain.fields import (
    LINK_LOCAL,
    AnyAddress,
    AnyPrefix,
    InterfaceName,
    IpAddress,
    IpInterface,
    IpNetwork,
    Model,
    NestedError,
    SubnetAddress,
    none_is_empty,
    one_or_many,
    require_distinct,
)

LEAST_IPV6_MTU = 1280


class Route(Model):
    to: AnyPrefix
    via: AnyAddress

    @validator(mode="after")
    def _one_version(self) -> Self:
        if self.to.version != self.via.version:
            raise NestedError(f"{self.to} needs an IPv{self.to.version} next hop", "via")
        return self


class Side(Model):
    interface: InterfaceName
    address: Annotated[tuple[SubnetAddress, ...], one_or_many, Field(min_length=1, max_length=64)]
    gateway: Annotated[tuple[AnyAddress, ...], one_or_many, none_is_empty] = ()
    routes: Annotated[tuple[Route, ...], Field(max_length=1024)] = ()
    mtu: Annotated[int, Field(ge=576, le=9000)] = 1500
    vlan: Annotated[int, Field(ge=1, le=4094)] | None = None

    @property
    def versions(self) -> set[int]:
        return {own.version for own in self.address}

    def addresses_of(self, version: int) -> list[IpInterface]:
        """Those that can be reached from other links."""
        return [own for own in self.address if own.version == version and own.ip not in LINK_LOCAL]

    def gateway_of(self, version: int) -> IpAddress | None:
        return next((hop for hop in self.gateway if hop.version == version), None)

    def owns(self, address: IpAddress | IpNetwork) -> bool:
        return any(address == own.ip for own in self.address)

    def on_link(self, address: IpAddress) -> bool:
        if address in LINK_LOCAL:
            return 6 in self.versions
        return any(address in own.network for own in self.address)

    @field_serializer("gateway", when_used="json")
    def _gateway_as_written(self, hops: tuple[IpAddress, ...]) -> str | list[str] | None:
        texts = [str(hop) for hop in hops]
        return texts if len(texts) > 1 else next(iter(texts), None)

    @validator(mode="after")
    def _consistent(self) -> Self:
        require_distinct([own.ip for own in self.address], lambda i: ("address", i))
        require_distinct([route.to for route in self.routes], lambda i: ("routes", i, "to"))
        if 6 in self.versions and not self.addresses_of(6):
            raise NestedError("IPv6 needs an address that is not link-local", "address")
        if 6 in self.versions and self.mtu < LEAST_IPV6_MTU:
            raise NestedError(f"IPv6 needs at least {LEAST_IPV6_MTU}", "mtu")
        for index, hop in enumerate(self.gateway):
            location = ("gateway", index) if len(self.gateway) > 1 else ("gateway",)
            if hop.version in [other.version for other in self.gateway[:index]]:
                raise NestedError(f"there is already an IPv{hop.version} gateway", *location)
            self._require_neighbour(hop, *location)
        for index, route in enumerate(self.routes):
            self._require_neighbour(route.via, "routes", index, "via")
        return self

    def _require_neighbour(self, hop: IpAddress, *location: str | int) -> None:
        if self.owns(hop):
            raise NestedError(f"{hop} is the chain's own address", *location)
        if not self.on_link(hop):
            raise NestedError(f"{hop} is in none of this side's subnets", *location)
