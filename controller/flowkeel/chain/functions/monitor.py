"""`type: monitor`."""

from typing import TYPE_CHECKING, Literal

from flowkeel.chain.fields import Capacity
from flowkeel.chain.functions.base import Builtin, Rows, keywords

if TYPE_CHECKING:
    from flowkeel.chain.bundle import Bundle


class Monitor(Builtin):
    ELEMENT = "Monitor"

    type: Literal["monitor"]
    capacity: Capacity | None = None

    def arguments(self, bundle: "Bundle") -> Rows:
        return [keywords(CAPACITY=self.capacity)]
