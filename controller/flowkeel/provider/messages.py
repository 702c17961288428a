"""What gateways and points of presence report to the controller, and the orders that they get."""

from ipaddress import IPv4Address, IPv4Network
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from flowkeel.provider.model import MAX_POPS, MAX_TENANTS, Clients, Label, Pop

PublicKey = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=$")]
Millis = Annotated[float, Field(ge=0, le=60_000)]
Count = Annotated[int, Field(ge=0, lt=1 << 64)]
Drops = Annotated[dict[Annotated[str, Field(pattern=r"^[a-z_]{1,32}$")], Count], Field(max_length=64)]
Problems = Annotated[list[Annotated[str, Field(max_length=1000)]], Field(max_length=64)]


class Report(BaseModel):
    generation: str = Field("", max_length=64)
    """That of the orders which it has."""
    public_key: PublicKey
    problems: Problems = []


class Orders(BaseModel):
    version: Literal[1] = 1
    generation: str = ""


class TunnelReport(BaseModel):
    round_trip_ms: Millis | None = None
    """None while it is down."""
    plain_bytes: Count = 0
    """Both ways, before and after redundancy elimination."""
    coded_bytes: Count = 0


class GatewayReport(Report):
    tunnels: Annotated[dict[Label, TunnelReport], Field(max_length=MAX_POPS)] = {}
    flows: Count = 0
    bypassed: Count = 0
    drops: Drops = {}


class PopReport(Report):
    round_trips: Annotated[dict[str, Millis], Field(max_length=1024)] = {}
    """By client prefix."""
    drops: Annotated[dict[Label, Drops], Field(max_length=MAX_TENANTS)] = {}
    """By tenant."""


class Preferences(BaseModel):
    """Lists of PoPs for one site, the best first."""

    nearest: list[str]
    clients: dict[IPv4Network, list[str]]


class TunnelOrders(BaseModel):
    number: int
    port: int
    public_key: PublicKey | None
    """None until that end has registered."""
    endpoint: IPv4Address | None = None


class SiteOrders(BaseModel):
    address: IPv4Address
    """The source of its pings."""
    cache_mib: int
    protected: list[IPv4Network]
    bounce: list[IPv4Network]


class GatewayOrders(Orders):
    site: SiteOrders
    fail: Literal["closed", "open"]
    tunnels: dict[str, TunnelOrders]
    preferences: Preferences
    sites: dict[IPv4Network, list[str]]
    sources: dict[IPv4Network, list[str]]


class TenantOrders(BaseModel):
    number: int
    capacity: int
    nat: IPv4Address
    services: dict[IPv4Address, IPv4Address]
    sites: list[tuple[SiteOrders, TunnelOrders]]


class Answers(BaseModel):
    """For the DNS services of one site."""

    preferences: Preferences
    names: dict[str, dict[str, IPv4Address]]
    """Each one's address at each PoP."""


class PopOrders(Orders):
    name: str
    pops: dict[str, Pop]
    clients: list[Clients]
    measure_every: float
    tenants: dict[str, TenantOrders]
    ttl: int
    zones: list[str]
    answers: list[Answers]


class GatewayReply(BaseModel):
    orders: GatewayOrders | None
    """None if it is to keep those that it has."""


class PopReply(BaseModel):
    orders: PopOrders | None
