"""Judges a rollback chain from its layout and its routers' latest reports."""

from flowkeel.control.health import node_problems
from flowkeel.control.layout import MAX_LAG_MS
from flowkeel.control.machine import FRESH
from flowkeel.control.rollback.failover import RollbackFailover
from flowkeel.control.rollback.news import is_synced
from flowkeel.control.verdict import PATIENCE
from flowkeel.schema import ChainStatus, Copy, FunctionStatus, FunctionVerdict, MoveStatus, Verdict

_IN_TRANSIT = 0.1
"""Allows for a report's way here, which makes a snapshot look younger than it is."""
_DIVERGED = "so some element has state or a source of chance that is not declared"


def assess(
    machine: RollbackFailover, *, name: str, revision: int, first_epoch: int, now: float
) -> ChainStatus:
    layout = machine.layout
    master, logger = layout.master, layout.logger
    forwarding, problems, warnings = _forwarding(machine, now), node_problems(machine, now), []
    if (obstacle := machine.unsettled(now)) and obstacle not in problems:
        problems.append(obstacle)
    if not forwarding and not problems:
        problems.append(f"{logger.node} has no lease yet, or does not answer for both sides")
    if not forwarding and machine.policy.min_replicas and machine.backup(now) is None:
        problems.append("there is no backup, and the chain stalls rather than give one node both roles")
    if layout.together:
        problems.append(f"{master.node} is both the master and the logger")
    elif not machine.policy.apart(master.node, [logger.node]):
        problems.append(f"the master and the logger are in the domain {machine.policy.domains[master.node]}")
    if master.contradicted:
        problems.append(f"the replay on {master.node} diverged, {_DIVERGED}")
    elif layout.diverged:
        warnings.append(f"earlier replays diverged {layout.diverged} time(s), {_DIVERGED}")
    if passed_over := machine.passed_over(now):
        suspicion = f"; the fault may be {logger.node}'s" if len(passed_over) > 1 else ""
        warnings.append(f"passed over for now, after failing in a role: {', '.join(passed_over)}{suspicion}")
    if layout.quarantined:
        warnings.append(f"{layout.quarantined} packet(s) crashed two masters, and were quarantined")

    partner = [] if layout.together else [logger.node]
    logged = machine.logger_status(now)
    functions = [
        FunctionStatus(
            name=function,
            active=master.node,
            replicas=partner if logger.stored else [],
            learners=[] if logger.stored else partner,
            lag_ms=max(0, logged.snapshot_age_ms - layout.snapshot_ms) if logged and partner else None,
            state_lost=master.fresh and master.term > first_epoch,
        )
        for function in machine.policy.functions
    ]
    return ChainStatus(
        name=name,
        revision=revision,
        epoch=layout.epoch,
        mode="rollback",
        failures=1,
        protected=not problems,
        forwarding=forwarding,
        paused=machine.paused,
        functions=functions,
        spares=layout.spares,
        problems=problems,
        move=MoveStatus(**layout.move.model_dump()) if layout.move else None,
        master=master.node,
        logger=logger.node,
        backup=machine.backup(now),
        diverged=layout.diverged,
        quarantined=layout.quarantined,
        warnings=warnings,
    )


def judge(machine: RollbackFailover, status: ChainStatus, since: float, now: float) -> Verdict | None:
    """Safe only if the logger has stored a snapshot after `since`. None while it still may."""
    layout = machine.layout
    logger, report = machine.logger_status(now), machine.fresh_report(layout.logger.node, now)
    proven = logger and report and report.time - logger.snapshot_age_ms / 1000 >= since + _IN_TRANSIT
    problems = list(status.problems)
    if problems and now - since < PATIENCE:
        return None
    if not problems and not proven:
        if now - since < (layout.snapshot_ms + MAX_LAG_MS) / 1000 + FRESH:
            return None
        problems.append(f"{layout.logger.node} stored no new snapshot")
    if machine.paused:
        problems.append("automatic failover is paused")

    held = logger.input_bytes + logger.log_bytes if logger else None
    functions = [
        FunctionVerdict(
            name=function.name,
            equal=False if layout.master.contradicted else None,
            copies=[
                Copy(node=function.active, role="active", hash=None, lag_ms=None, lag_bytes=None),
                *(
                    Copy(node=node, role="replica", hash=None, lag_ms=function.lag_ms, lag_bytes=held)
                    for node in function.replicas
                ),
            ],
        )
        for function in status.functions
    ]
    return Verdict(
        name=status.name,
        epoch=status.epoch,
        failures=1,
        safe=not problems,
        functions=functions,
        problems=problems,
        warnings=status.warnings,
    )


def _forwarding(machine: RollbackFailover, now: float) -> bool:
    master, logger = machine.master_status(now), machine.logger_status(now)
    status = machine.current_status(machine.layout.logger.node, now)
    if not (master and logger and status):
        return False
    answering = logger.lease and {"inside", "outside"} <= set(status.sides)
    return master.phase == "live" and is_synced(machine.layout, logger) and answering
