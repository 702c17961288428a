"""Adds, admits and removes a function's instances, step by step. It does no I/O, and reads no clock."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from flowkeel.control.effects import Propose
from flowkeel.control.instances.rosters import SharingStatus
from flowkeel.control.instances.tiers import Aim, Tier
from flowkeel.control.layout import Group, Layout, Member, Reason, RouterStatus
from flowkeel.control.placement import Policy

HEADROOM = 0.7
"""An instance goes only if the others would then have at most this share of their load."""
LINGER = 0.3
"""How long one that is leaving waits for the packets that were on their way to it."""
_WINDOW = 0.5


@dataclass(frozen=True)
class View:
    layout: Layout
    policy: Policy
    routers: Mapping[str, RouterStatus]
    """Of the nodes that have reported in this epoch."""
    reported_at: Mapping[str, float]
    sharing: Mapping[str, SharingStatus]
    """By instance, of those that have the latest roster."""
    outcasts: Collection[str] = ()
    drained: Collection[str] = ()
    aims: Mapping[str, Aim] | None = None
    """If a plan decides in place of the load: where it wants instances. Empty while it wants no change."""


@dataclass
class _Meter:
    head: tuple[str, int]
    packets: int
    time: float
    rate: float | None = None


@dataclass
class Scaler:
    """For one function of one chain."""

    obstacle: str | None = None
    """Why it has fewer instances than its load calls for."""
    meters: dict[str, _Meter] = field(default_factory=dict)
    _trend: tuple[int, float] = (0, 0.0)
    _leaving_since: float | None = None

    def step(self, tier: Tier, view: View, now: float) -> Propose | None:
        groups = tier.groups(view.layout.functions)
        self._measure(groups, view)
        if view.layout.move or any(group.former for group in view.layout.functions):
            return None
        serving = [group for group in groups if group.weight]
        for group in groups:
            if group.name in view.outcasts:
                return _restart(tier, view, group)
            if not group.weight and not group.leaving and _can_serve(tier, view, group):
                aim = (view.aims or {}).get(group.head)
                weight = aim.weight if aim else min((each.weight or 1 for each in serving), default=1)
                return _change(
                    tier,
                    view,
                    group,
                    {"weight": weight},
                    "serving",
                    f"{group.name} takes its share of the flows",
                )
        if leaver := next((group for group in groups if group.leaving), None):
            return self._finish_leaving(tier, view, leaver, now)
        wanted = self._wanted(tier, groups, now) if view.aims is None else len(view.aims or groups)
        self.obstacle = self.obstacle if wanted > len(groups) else None
        cut_off = any(
            peer.silent for g in groups if g.name in view.sharing for peer in view.sharing[g.name].peers
        )
        if wanted > len(groups) and len(serving) == len(groups):
            self.obstacle = "it cannot hear all its instances" if cut_off else None
            return None if cut_off else self._add(tier, view, groups)
        if wanted < len(groups) and not cut_off and any(group.weight for group in groups[:-1]):
            changes = {"weight": 0, "leaving": True}
            return _change(
                tier, view, groups[-1], changes, "leaving", f"{groups[-1].name} gives up its flows"
            )
        return None

    def _measure(self, groups: list[Group], view: View) -> None:
        self.meters = {
            g.name: m for g in groups if (m := self.meters.get(g.name)) and m.head == (g.head, g.term)
        }
        for group in groups:
            role = view.routers[group.head].role(group.name) if group.head in view.routers else None
            if role is None or role.role != "head":
                continue
            time = view.reported_at[group.head]
            meter = self.meters.setdefault(group.name, _Meter((group.head, group.term), role.packets, time))
            if time - meter.time >= _WINDOW:
                meter.rate = (role.packets - meter.packets) / (time - meter.time)
                meter.packets, meter.time = role.packets, time

    def _wanted(self, tier: Tier, groups: list[Group], now: float) -> int:
        limits, count = tier.instances, len(groups)
        rates = [meter.rate for meter in self.meters.values() if meter.rate is not None]
        load = sum(rates) / limits.packets
        way = 1 if load > count else -1 if len(rates) == count and load <= HEADROOM * (count - 1) else 0
        if way != self._trend[0]:
            self._trend = (way, now)
        due = now - self._trend[1] >= (limits.up_after if way > 0 else limits.down_after)
        asked = count if not (way and due) else math.ceil(load) if way > 0 else count - 1
        return min(max(asked, limits.min), limits.max)

    def _add(self, tier: Tier, view: View, groups: list[Group]) -> Propose | None:
        layout, policy, taken = view.layout, view.policy, {group.head for group in groups}
        usable = [node for node in view.routers if node not in view.drained]
        usable.sort(key=lambda node: (node in taken, layout.heads(node), layout.roles(node)))
        if view.aims:
            node = next(node for node in view.aims if node not in taken)
            usable = [node, *view.aims[node].replicas]
            if not view.routers.keys() >= set(usable):
                return None
        if not usable or (usable[0] in taken and len(groups) >= tier.instances.min):
            self.obstacle = "every node already runs one"
            return None
        head, *members = policy.spread(usable)[: policy.replicas + 1]
        name, epoch = tier.stages[len(groups)], layout.epoch + 1
        new = Group(
            name=name,
            head=head,
            term=epoch,
            fresh=True,
            learners=tuple(Member(node=node, since=epoch) for node in members),
            stream=policy.functions.index(name),
            added=epoch,
            instance_of=tier.function,
            weight=0,
        )
        ordered = sorted((*layout.functions, new), key=lambda group: policy.functions.index(group.name))
        return _propose(tier, layout, ordered, new, "joining", f"{name} starts on {head}")

    def _finish_leaving(self, tier: Tier, view: View, leaver: Group, now: float) -> Propose | None:
        working = [node for node in view.layout.names if view.layout.heads(node)]
        if self._leaving_since is None and view.routers.keys() >= set(working):
            self._leaving_since = now
        status = view.sharing.get(leaver.name)
        lingers = self._leaving_since is None or now - self._leaving_since < LINGER
        if lingers or (tier.roster and not (status and status.drained)):
            return None
        self._leaving_since = None
        staying = [group for group in view.layout.functions if group is not leaver]
        return _propose(tier, view.layout, staying, leaver, "left", f"{leaver.name} has left {leaver.head}")


def _can_serve(tier: Tier, view: View, group: Group) -> bool:
    """Every node must know the instance before any sends it a packet."""
    if not view.routers.keys() >= {node for node in view.layout.names if view.layout.roles(node)}:
        return False
    role, status = view.routers[group.head].role(group.name), view.sharing.get(group.name)
    return bool(
        role and role.lease and not group.learners and (not tier.roster or (status and status.caught_up))
    )


def _restart(tier: Tier, view: View, group: Group) -> Propose:
    epoch = view.layout.epoch + 1
    others = any(each.weight for each in tier.groups(view.layout.functions) if each is not group)
    learners = tuple(Member(node=member.node, since=epoch) for member in group.members)
    changes = {"term": epoch, "fresh": True, "replicas": (), "learners": learners, "weight": int(not others)}
    message = f"{group.name} had lost its seat, and copies the other instances' state anew"
    return _change(tier, view, group, changes, "state_lost", message)


def _change(
    tier: Tier, view: View, group: Group, changes: Mapping[str, object], kind: str, message: str
) -> Propose:
    groups = [each.model_copy(update=changes) if each is group else each for each in view.layout.functions]
    return _propose(tier, view.layout, groups, group, kind, message)


def _propose(
    tier: Tier, layout: Layout, groups: list[Group], subject: Group, kind: str, message: str
) -> Propose:
    following = layout.model_copy(update={"epoch": layout.epoch + 1, "functions": tier.dealt(groups)})
    return Propose(following, (Reason(kind=kind, function=subject.name, node=subject.head, message=message),))
