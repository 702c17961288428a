"""Chooses, by a chain's protection mode, how it is placed, kept running and judged."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from flowkeel.control import health, placement
from flowkeel.control.failover import Failover
from flowkeel.control.instances.tiers import Aims
from flowkeel.control.layout import BaseLayout, Layout, Router
from flowkeel.control.machine import Machine
from flowkeel.control.rollback import health as rollback_health
from flowkeel.control.rollback import placement as rollback_placement
from flowkeel.control.rollback.failover import Others, RollbackFailover
from flowkeel.control.rollback.layout import RollbackLayout
from flowkeel.control.store import Revision, StoredChain
from flowkeel.control.undeclared import with_undeclared
from flowkeel.schema import ChainStatus

__all__ = ["Others", "first_layout", "machine_for", "status_of"]


def first_layout(
    revision: Revision,
    routers: Sequence[Router],
    drained: Collection[str],
    others: Sequence[Machine[Any]],
    now: float,
    domains: Mapping[str, str] = placement.NO_DOMAINS,
    aims: Aims | None = None,
) -> BaseLayout:
    policy, epoch = placement.policy_of(revision.chain, domains), revision.first_epoch
    if aims:
        return placement.planned_layout(policy, routers, epoch, drained, aims)
    if revision.chain.protection.mode == "rollback":
        neighbours = rollback_placement.Neighbours.of(others, now)
        return rollback_placement.first_layout(policy, routers, epoch, drained, neighbours)
    # A chain that lists its nodes has them in its own order of preference.
    layouts = [] if revision.chain.nodes else [other.layout for other in others]
    return placement.first_layout(policy, routers, epoch, drained, layouts)


def machine_for(
    stored: StoredChain,
    drained: Collection[str],
    others: Others,
    domains: Mapping[str, str] = placement.NO_DOMAINS,
) -> Machine[Any]:
    policy, layout = placement.policy_of(stored.revision.chain, domains), stored.layout
    if isinstance(layout, RollbackLayout):
        return RollbackFailover(policy, layout, paused=stored.paused, drained=drained, others=others)
    assert isinstance(layout, Layout)
    return Failover(policy, layout, paused=stored.paused, drained=drained)


def status_of(machine: Machine[Any], revision: Revision, now: float) -> ChainStatus:
    reports = [report.status for name in machine.layout.names if (report := machine.fresh_report(name, now))]
    status = with_undeclared(_assess(machine, revision, now), revision.chain, reports)
    status.etag = revision.etag
    return status


def _assess(machine: Machine[Any], revision: Revision, now: float) -> ChainStatus:
    name, number, first_epoch = revision.chain.name, revision.number, revision.first_epoch
    if isinstance(machine, RollbackFailover):
        return rollback_health.assess(machine, name=name, revision=number, first_epoch=first_epoch, now=now)
    assert isinstance(machine, Failover)
    return health.assess(machine, name=name, revision=number, first_epoch=first_epoch, now=now)
