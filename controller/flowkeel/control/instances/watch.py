"""What the controller has heard of one chain's instances, and what that adds to its status."""

from collections import defaultdict
from dataclasses import dataclass, field

from flowkeel.control.instances.rosters import SharingStatus
from flowkeel.control.instances.scaling import Scaler
from flowkeel.control.instances.tiers import Aims, Tier
from flowkeel.control.layout import Group, Layout
from flowkeel.control.machine import FRESH
from flowkeel.schema import ChainStatus, InstanceStatus


@dataclass
class Heard:
    head: tuple[str, int]
    """The node and the term of which this is."""
    time: float
    status: SharingStatus | None = None
    asked_at: float | None = None
    asking: bool = False


@dataclass
class Watch:
    heard: dict[str, Heard] = field(default_factory=dict)
    scalers: defaultdict[str, Scaler] = field(default_factory=lambda: defaultdict(Scaler))
    aims: Aims | None = None
    """While the chain is being taken to a plan."""
    shortfall: str | None = None
    """Why there is no plan for the nodes that it has now."""

    def of(self, group: Group, now: float) -> Heard:
        head = (group.head, group.term)
        if group.name not in self.heard or self.heard[group.name].head != head:
            self.heard[group.name] = Heard(head, now)
        return self.heard[group.name]

    def status(self, group: Group, now: float) -> SharingStatus | None:
        heard = self.of(group, now)
        return heard.status if heard.status and heard.status.active and now - heard.time <= FRESH else None

    def describe(self, status: ChainStatus, tiers: tuple[Tier, ...], layout: Layout, now: float) -> None:
        status.warnings += [self.shortfall] if self.shortfall else []
        for tier in tiers:
            weights = sum(group.weight or 0 for group in tier.groups(layout.functions))
            scaler = self.scalers[tier.function]
            if scaler.obstacle:
                status.warnings.append(f"{tier.function} needs another instance, but {scaler.obstacle}")
            for group in tier.groups(layout.functions):
                own, meter = self.status(group, now), scaler.meters.get(group.name)
                silent = [peer.seat for peer in own.peers if peer.silent] if own else []
                status.function(group.name).instance = InstanceStatus(
                    of=tier.function,
                    phase="serving" if group.weight else "leaving" if group.leaving else "joining",
                    share=(group.weight or 0) / (weights or 1),
                    packets_per_second=meter.rate if meter else None,
                    peers=len(own.peers) if own else 0,
                    silent_peers=len(silent),
                    round_trip_ms=max((peer.round_trip_ms for peer in own.peers), default=None)
                    if own
                    else None,
                )
                if silent:
                    status.warnings.append(f"{group.name} cannot hear {len(silent)} of its other instances")
                if own and own.counters.get("refused"):
                    status.warnings.append(
                        f"{group.name} had no room for some shared state; raise its capacity"
                    )
                if (
                    tier.roster
                    and (obstacle := _obstacle(tier, own))
                    and (group.weight or (own and own.fault))
                ):
                    status.problems.append(f"{group.name} {obstacle}")
                    status.protected = False


def _obstacle(tier: Tier, status: SharingStatus | None) -> str | None:
    if status and status.fault:
        return f"cannot share its state: {status.fault}"
    if not (status and status.ready):
        return "has yet to catch up with its other instances"
    return "has no ports to hand out yet" if tier.blocks and not int(status.blocks, 16) else None
