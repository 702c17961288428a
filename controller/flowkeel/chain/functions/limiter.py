"""`type: limiter`. docs/limiter.md is the reference."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field
from pydantic import model_validator as validator

from flowkeel.chain.fields import Burst, Capacity, NestedError, Rate
from flowkeel.chain.functions.base import Builtin, Needs, Rows, keywords

if TYPE_CHECKING:
    from flowkeel.chain.bundle import Bundle
    from flowkeel.chain.model import Chain


class Limiter(Builtin):
    ELEMENT = "RateLimiter"
    SCALES = "shared"
    LIVE = frozenset({"rate", "burst", "direction", "prefix", "prefix6"})

    type: Literal["limiter"]
    rate: Rate
    burst: Burst | None = None
    per: Literal["total", "inside", "outside", "flow"] = "total"
    prefix: Annotated[int, Field(ge=0, le=32)] | None = None
    prefix6: Annotated[int, Field(ge=0, le=128)] | None = None
    direction: Literal["each", "both", "outbound", "inbound"] = "each"
    capacity: Capacity | None = None

    @validator(mode="after")
    def _consistent(self) -> Self:
        for key in ("prefix", "prefix6"):
            if getattr(self, key) is not None and self.per not in ("inside", "outside"):
                raise NestedError("needs 'per: inside' or 'per: outside'", key)
        return self

    def arguments(self, bundle: "Bundle") -> Rows:
        return [
            keywords(
                RATE=self.rate,
                BURST=self.burst,
                DIRECTION=self.direction,
                SHARED=bundle.chain.shares(self) or None,
            ),
            keywords(PER=self.per, PREFIX=self.prefix, PREFIX6=self.prefix6, CAPACITY=self.capacity),
        ]

    def needs(self, chain: "Chain") -> Needs:
        return Needs(reassembly=self.per == "flow")
