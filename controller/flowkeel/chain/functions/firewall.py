"""`type: firewall`."""

from typing import TYPE_CHECKING, Literal

from flowkeel.chain.fields import Capacity, FilePath, Location
from flowkeel.chain.functions.base import Builtin, Rows, Timeouts, keywords

if TYPE_CHECKING:
    from flowkeel.chain.bundle import Bundle


class Firewall(Builtin):
    ELEMENT = "Firewall"

    type: Literal["firewall"]
    rules: FilePath
    capacity: Capacity | None = None
    timeouts: Timeouts = Timeouts()

    def arguments(self, bundle: "Bundle") -> Rows:
        rules = f'RULES "{bundle.shipped_path(self.rules)}"'
        return [[rules, *keywords(CAPACITY=self.capacity)], self.timeouts.arguments()]

    def files(self) -> dict[Location, str]:
        return {("rules",): self.rules}
