"""The bodies of the API's flow and drop routes. Fields may be added but never changed."""

import re
from ipaddress import ip_network
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def _protocol(text: str) -> str:
    if not re.fullmatch(r"tcp|udp|icmp|icmpv6|25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9]", text.lower()):
        raise ValueError(f"{text!r} is not tcp, udp, icmp, icmpv6 or a number up to 255")
    return text.lower()


def _prefix(text: str) -> str:
    if "%" in text:
        raise ValueError(f"{text!r} has a zone")
    return str(ip_network(text))


def _ports(text: str) -> str:
    match = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", text)
    if not match or not int(match[1]) <= int(match[2] or match[1]) <= 65535:
        raise ValueError(f"{text!r} is not a port, or a range such as 1024-2047")
    return text


def _function(text: str) -> str:
    if not re.fullmatch(r"\w{1,32}(/[\w@]{1,200}){0,16}", text, re.ASCII):
        raise ValueError(f"{text!r} is neither FUNCTION nor FUNCTION/ELEMENT")
    return text


class FlowFilter(BaseModel):
    """A flow must meet every condition that is given, at any of its ends."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    function: Annotated[str, AfterValidator(_function)] | None = None
    protocol: Annotated[str, AfterValidator(_protocol)] | None = None
    address: Annotated[str, AfterValidator(_prefix)] | None = Field(default=None, description="Or a prefix.")
    port: Annotated[str, AfterValidator(_ports)] | None = Field(default=None, description="Or LOW-HIGH.")
    cursor: str | None = Field(default=None, max_length=4096, description="The `next` of the last reply.")

    def arguments(self) -> str:
        """As the flow handlers take them."""
        given = {"PROTOCOL": self.protocol, "ADDRESS": self.address, "PORT": self.port}
        return ", ".join(f"{keyword} {value}" for keyword, value in given.items() if value is not None)


class FlowQuery(FlowFilter):
    # The controller decides no failover while it reads a page, so by default they are short.
    limit: int = Field(default=256, ge=1, le=1000)


class FlowDeletion(FlowFilter):
    all: bool = Field(default=False, description="Needed if there is no protocol, address or port.")


class End(BaseModel):
    address: str
    port: int

    def __str__(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"


class Traffic(BaseModel):
    packets: int
    bytes: int
    tcp_flags: int


class Flow(BaseModel):
    function: str
    protocol: str
    inside: End | None = None
    outside: End | None = Field(default=None, description="Null for a mapping that serves any peer.")
    translated: End | None = Field(default=None, description="The inside end, as the outside knows it.")
    state: str | None = None
    vlan: int | None = None
    inner_vlan: int | None = None
    outbound: Traffic | None = None
    inbound: Traffic | None = None
    first_ms: int | None = Field(default=None, description="Of its first packet, since 1970.")
    last_ms: int | None = None
    expires_ms: int | None = Field(default=None, description="How much longer it may stay idle.")


class FlowPage(BaseModel):
    flows: list[Flow] = Field(description="May be empty although there is more.")
    visited: int = Field(description="How many slots were examined.")
    next: str | None = Field(description="Null at the end.")


class FlowsDeleted(BaseModel):
    function: str
    deleted: int
    next: str | None = Field(description="Null at the end. Otherwise repeat the request with this cursor.")


class FlowEvent(Flow):
    event: Literal["begin", "end", "delete"]
    time_ms: int


class Gap(BaseModel):
    function: str
    lost: int | None = Field(description="Events, of any flow. Null if unknown, as after a failover.")


class FlowEvents(BaseModel):
    events: list[FlowEvent]
    gaps: list[Gap]
    unreachable: list[str] = Field(default=[], description="Functions whose node did not answer.")
    more: bool = Field(description="More events wait already.")
    next: str


class Drop(BaseModel):
    node: str
    element: str = Field(description="A function, `inside`, `outside`, `node` or another part of the graph.")
    reason: str
    packets: int


class Drops(BaseModel):
    drops: list[Drop]
    problems: list[str] = Field(description="Why some nodes are left out.")
