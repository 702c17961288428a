"""Functions with several active instances, and chains at several sites. See docs/instances.md."""

from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import AfterValidator, Field
from pydantic import model_validator as validator

from flowkeel.chain.fields import Model, Name, NestedError

if TYPE_CHECKING:
    from flowkeel.chain.functions import Function

SEATS = 16
"""For one function's instances at all sites together."""
INLET, OUTLET = "Inlet", "Outlet"
"""They answer for a side's addresses where the function next to it has several instances."""

_Count = Annotated[int, Field(ge=1, le=SEATS)]
_Wait = Annotated[float, Field(ge=0, le=86_400)]


class Instances(Model):
    min: _Count = 1
    max: _Count
    packets: Annotated[int, Field(ge=1, le=10**10)] = 200_000
    """A second, that one instance should take."""
    up_after: _Wait = 2
    down_after: _Wait = 30

    @validator(mode="before")
    @classmethod
    def _count(cls, data: Any) -> Any:
        return {"min": data, "max": data} if isinstance(data, str | int) else data

    @validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise NestedError(f"it is above 'max', {self.max}", "min")
        return self


def _group(text: str) -> str:
    address, _, port = text.partition(":")
    if not (
        IPv4Address(address).is_multicast and port.isascii() and port.isdigit() and 0 < int(port) < 65520
    ):
        raise ValueError(f"{text!r} is not a multicast group with a port, such as 239.76.0.1:7600")
    return text


class Sharing(Model):
    multicast: Annotated[str, AfterValidator(_group)] | None = None
    log_limit_mib: Annotated[int, Field(ge=1, le=1024)] = 16


class Place(Model):
    """Which of a group's sites a chain is."""

    group: Name
    number: Annotated[int, Field(ge=0, lt=SEATS)]
    count: _Count

    @validator(mode="after")
    def _among_them(self) -> Self:
        if self.number >= self.count:
            raise NestedError("sites are numbered from 0, below 'count'", "number")
        return self


@dataclass(frozen=True)
class Stage:
    """What a node's graph has as one function: an instance, or an end of the chain."""

    name: str
    function: "Function | None" = None
    index: int = 0
    """Of that function in the chain file."""


def instance_name(function: str, number: int) -> str:
    return f"{function}@{number + 1}" if number else function


def function_of(stage: str) -> str:
    return stage.partition("@")[0]
