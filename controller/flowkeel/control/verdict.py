"""Judges an audit from the routers' latest reports: do all the copies of each function agree?"""

from flowkeel.control.failover import Failover
from flowkeel.control.layout import MAX_LAG_MS, Group, RoleStatus
from flowkeel.schema import ChainStatus, Copy, FunctionVerdict, Verdict

PATIENCE = 0.6
"""How long nodes get to report on a new layout, and sound functions to finish beside one that cannot."""


def worth_waiting(machine: Failover, audit: int, since: float, now: float) -> bool:
    """Whether later reports may give a better verdict. The wait, or the epoch, began at `since`."""
    groups = machine.layout.functions
    unfinished = any(_function(machine, group, audit, now).equal is None for group in groups)
    return unfinished and (now - since < PATIENCE or all(_can_finish(machine, g, now) for g in groups))


def judge(machine: Failover, status: ChainStatus, audit: int, now: float) -> Verdict:
    functions = [_function(machine, group, audit, now) for group in machine.layout.functions]
    problems = list(status.problems)
    if not machine.policy.replicas:
        problems.append("the chain's protection is off")
    if machine.paused:
        problems.append("automatic failover is paused")
    for function in functions:
        if function.equal is None:
            missing = ", ".join(copy.node for copy in function.copies if copy.hash is None)
            problems.append(f"the audit of {function.name} did not finish on {missing}")
        elif not function.equal:
            hashes = ", ".join(f"{copy.hash} on {copy.node}" for copy in function.copies if copy.hash)
            problems.append(f"the copies of {function.name} differ: {hashes}")
    return Verdict(
        name=status.name,
        epoch=status.epoch,
        failures=status.failures,
        safe=not problems,
        functions=functions,
        problems=problems,
        warnings=status.warnings,
    )


def _role(machine: Failover, group: Group, node: str, now: float) -> RoleStatus | None:
    status = machine.current_status(node, now)
    role = status.role(group.name) if status else None
    return role if role and role.term == group.term else None


def _can_finish(machine: Failover, group: Group, now: float) -> bool:
    head = _role(machine, group, group.head, now)
    if head is None or not all(_role(machine, group, node, now) for node in group.holders):
        return False
    return not any(member.error or member.lag_ms > MAX_LAG_MS for member in head.members)


def _function(machine: Failover, group: Group, audit: int, now: float) -> FunctionVerdict:
    """Learners are left out: they have no valid result, and nothing relies on them."""
    head = _role(machine, group, group.head, now)
    members = {member.node: member for member in head.members} if head else {}
    copies = []
    for node in group.holders:
        role, member = _role(machine, group, node, now), members.get(node)
        copies.append(
            Copy(
                node=node,
                role="active" if node == group.head else "replica",
                hash=role.audit.hash if role and role.audit and role.audit.id == audit else None,
                lag_ms=member.lag_ms if member else None,
                lag_bytes=member.lag_bytes if member else None,
            )
        )
    hashes = {copy.hash for copy in copies}
    equal = False if len(hashes - {None}) > 1 else None if None in hashes else True
    return FunctionVerdict(name=group.name, equal=equal, copies=copies)
