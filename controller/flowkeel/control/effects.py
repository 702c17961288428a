"""What a failover decision asks of its caller."""

from dataclasses import dataclass

from flowkeel.control.layout import BaseLayout, Reason


@dataclass(frozen=True)
class Propose:
    """Store this layout, call `adopt`, then send it to every node that is not `held_back`."""

    layout: BaseLayout
    reasons: tuple[Reason, ...]


@dataclass(frozen=True)
class Save:
    """Store the current layout again, with what has been learned of it. Nodes need not hear of it."""

    layout: BaseLayout
    reasons: tuple[Reason, ...] = ()


@dataclass(frozen=True)
class Resend:
    """Send the current layout to a node that lacks it."""

    node: str


@dataclass(frozen=True)
class Probe:
    """Ask these nodes for a report now."""

    nodes: tuple[str, ...]


@dataclass(frozen=True)
class Wake:
    """Call `tick` at this time."""

    at: float


Effect = Propose | Save | Resend | Probe | Wake
