"""`type: monitor`."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from flowkeel.chain.fields import Capacity, Seconds
from flowkeel.chain.functions.base import Builtin, Rows, keywords
from flowkeel.chain.functions.export import Ipfix

if TYPE_CHECKING:
    from flowkeel.chain.bundle import Bundle

_Timeout = Annotated[Seconds, Field(le=14 * 86400)]


class Monitor(Builtin):
    ELEMENT = "Monitor"
    SCALES = "apart"
    LIVE = frozenset({"timeout", "idle_timeout", "active_timeout", "ipfix"})

    type: Literal["monitor"]
    capacity: Capacity | None = None
    capacity6: Capacity | None = None
    timeout: _Timeout | None = None
    idle_timeout: _Timeout | None = None
    active_timeout: _Timeout | None = None
    ipfix: Ipfix | None = None

    def arguments(self, bundle: "Bundle") -> Rows:
        carried = any(6 in side.versions for side in bundle.chain.sides.values())
        return [
            keywords(CAPACITY=self.capacity, CAPACITY6=self.capacity6 if carried else 0),
            keywords(
                TIMEOUT=self.timeout, IDLE_TIMEOUT=self.idle_timeout, ACTIVE_TIMEOUT=self.active_timeout
            ),
            self.ipfix.arguments(bundle.chain, self.name) if self.ipfix else [],
        ]
