"""What the API takes and gives for providers, tenants and their tokens."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from flowkeel.provider.messages import TunnelReport
from flowkeel.schema import ChainBundle, ChainStatus, ChangeOptions

Result = Literal["created", "updated", "unchanged"]


class ProviderRequest(ChangeOptions):
    spec: dict[str, Any]


class TenantRequest(ChainBundle, ChangeOptions):
    pass


class PopStatus(BaseModel):
    name: str
    connected: bool
    current: bool
    """It works by the latest orders."""
    free_addresses: int
    round_trips_ms: dict[str, float]
    """By client prefix."""
    problems: list[str]


class ProviderStatus(BaseModel):
    spec: dict[str, Any]
    pops: list[PopStatus]
    tenants: list[str]


class GatewayStatus(BaseModel):
    name: str
    connected: bool
    tunnels: dict[str, TunnelReport]
    nearest: list[str]
    clients: dict[str, str]
    """The best PoP for each client prefix."""
    flows: int
    bypassed: int
    drops: dict[str, int]
    problems: list[str]


class ServiceStatus(BaseModel):
    type: str
    address: str
    names: list[str]
    public: dict[str, str]
    """By PoP."""


class TenantStatus(BaseModel):
    name: str
    revision: int
    spec: dict[str, Any]
    nameservers: list[str]
    nat: dict[str, str]
    """The address that protected hosts have at each PoP."""
    services: list[ServiceStatus]
    gateways: list[GatewayStatus]
    chains: list[ChainStatus]
    drops: dict[str, dict[str, int]]
    """At each PoP's edge."""
    problems: list[str]


class Tenants(BaseModel):
    tenants: list[TenantStatus]


class Outcome(BaseModel):
    result: Result
    dry_run: bool
    warnings: list[str]


class TokenRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    access: Literal["admin", "read", "gateway"]
    gateway: str | None = Field(None, max_length=24)


class TokenInfo(BaseModel):
    id: str
    access: str
    gateway: str | None
    created: str


class NewToken(TokenInfo):
    token: str
    """It is shown only this once."""


class TokenList(BaseModel):
    tokens: list[TokenInfo]
