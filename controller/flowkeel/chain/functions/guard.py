"""`type: guard`. docs/guard.md is the reference."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field
from pydantic import model_validator as validator

from flowkeel.chain.fields import AnyPrefix, Capacity, Model, NestedError, Seconds, one_or_many
from flowkeel.chain.functions.base import Builtin, Needs, Rows, keywords

if TYPE_CHECKING:
    from flowkeel.chain.bundle import Bundle
    from flowkeel.chain.model import Chain


class Scan(Model):
    targets: Annotated[int, Field(ge=0, le=1 << 24)] = 100
    period: Seconds | None = None
    block: Seconds | None = None


class Flood(Model):
    packets: Annotated[int, Field(ge=1, lt=1 << 32)]
    period: Seconds | None = None
    per: Literal["service", "destination", "source"] | None = None


class Guard(Builtin):
    ELEMENT = "ScanGuard"
    SCALES = "shared"

    type: Literal["guard"]
    direction: Literal["inbound", "outbound", "both"] | None = None
    scan: Scan = Scan()
    flood: Flood | None = None
    exempt: Annotated[tuple[AnyPrefix, ...], one_or_many, Field(max_length=64)] = ()
    capacity: Capacity = 1 << 16

    @validator(mode="after")
    def _reachable(self) -> Self:
        if self.scan.targets >= self.capacity:
            raise NestedError("it must be below 'capacity'", "scan", "targets")
        return self

    def arguments(self, bundle: "Bundle") -> Rows:
        scan, flood = self.scan, self.flood
        return [
            keywords(DIRECTION=self.direction, CAPACITY=self.capacity),
            keywords(SCAN_TARGETS=scan.targets, SCAN_PERIOD=scan.period, BLOCK=scan.block),
            keywords(FLOOD_PACKETS=flood.packets, FLOOD_PERIOD=flood.period, FLOOD_PER=flood.per)
            if flood
            else [],
            *([f"EXEMPT {prefix}"] for prefix in self.exempt),
        ]

    def needs(self, chain: "Chain") -> Needs:
        return Needs(reassembly=True)
