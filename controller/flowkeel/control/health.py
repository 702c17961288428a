"""Judges a chain's health from its layout and its routers' latest reports."""

from typing import Any

from flowkeel.control.failover import Failover
from flowkeel.control.layout import MAX_LAG_MS, Group, MemberStatus
from flowkeel.control.machine import Machine
from flowkeel.schema import ChainStatus, FunctionStatus, MoveStatus


def assess(machine: Failover, *, name: str, revision: int, first_epoch: int, now: float) -> ChainStatus:
    layout = machine.layout
    problems = node_problems(machine, now)
    # An instance that has no flows costs no protection.
    functions = [
        _function(machine, g, first_epoch, now, [] if g.weight == 0 else problems) for g in layout.functions
    ]
    leases = [_has_lease(machine, group, now) for group in layout.functions if group.weight != 0]
    sides = [
        _answers(machine, layout.functions[0].head, "inside", now),
        _answers(machine, layout.functions[-1].head, "outside", now),
    ]
    forwarding = all(leases) and all(sides)
    if not forwarding and not problems:
        problems.append("a head has no lease yet, or does not answer for its side")
    return ChainStatus(
        name=name,
        revision=revision,
        epoch=layout.epoch,
        mode="chain" if machine.policy.replicas else "none",
        failures=machine.policy.replicas,
        protected=machine.policy.replicas > 0 and not problems,
        forwarding=forwarding,
        paused=machine.paused,
        functions=functions,
        spares=layout.spares,
        problems=problems,
        move=MoveStatus(**layout.move.model_dump()) if layout.move else None,
    )


def node_problems(machine: Machine[Any], now: float) -> list[str]:
    problems = []
    working = [name for name in machine.layout.names if machine.layout.roles(name)]
    for name in working:
        status = machine.current_status(name, now)
        if status is None:
            problems.append(f"{name} has no recent report for epoch {machine.layout.epoch}")
        elif silent := [peer.name for peer in status.peers if peer.silent and peer.name in working]:
            problems.append(f"{name} cannot hear {', '.join(silent)}")
    return problems


def _function(
    machine: Failover, group: Group, first_epoch: int, now: float, problems: list[str]
) -> FunctionStatus:
    status = machine.current_status(group.head, now)
    role = status.role(group.name) if status else None
    seen: dict[str, MemberStatus] = {member.node: member for member in role.members} if role else {}
    replicas = [member.node for member in group.replicas]
    learners = [member.node for member in group.learners]

    if len(group.members) < machine.policy.replicas:
        problems.append(f"{group.name} has {len(group.members)} of {machine.policy.replicas} replicas")
    copies = [group.head, *replicas]
    if (crowded := machine.policy.crowded(copies)) and len(copies) - len(crowded) <= machine.policy.replicas:
        problems.append(f"{group.name} has two copies in the domain {machine.policy.domains[crowded[0]]}")
    if group.former:
        problems.append(f"{group.former} is handing {group.name} to {group.head}")
    # The extra learner of a planned move takes nothing from the protection.
    needed = replicas if len(replicas) >= machine.policy.replicas else replicas + learners
    for node in needed if status and not group.former else ():
        member = seen.get(node)
        if member and member.error:
            problems.append(f"{node} cannot replicate {group.name}: {member.error}")
        elif member is None or not member.synced:
            problems.append(f"{node} is still copying {group.name}")
        elif member.lag_ms > MAX_LAG_MS:
            problems.append(f"{node} is {member.lag_ms:.0f} ms behind on {group.name}")
    return FunctionStatus(
        name=group.name,
        active=group.head,
        replicas=replicas,
        learners=learners,
        lag_ms=max((member.lag_ms for member in seen.values()), default=None),
        state_lost=group.fresh and group.term > (group.added or first_epoch),
    )


def _has_lease(machine: Failover, group: Group, now: float) -> bool:
    status = machine.current_status(group.head, now)
    role = status.role(group.name) if status else None
    return role is not None and role.role == "head" and role.lease


def _answers(machine: Failover, node: str, side: str, now: float) -> bool:
    status = machine.current_status(node, now)
    return status is not None and side in status.sides
