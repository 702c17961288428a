"""Takes what the master and the logger say of their copies into the layout, with entries for the history."""

from collections.abc import Sequence

from flowkeel.control.layout import LoggerStatus, MasterStatus, Reason, RouterStatus
from flowkeel.control.rollback.layout import RollbackLayout

News = tuple[RollbackLayout, list[Reason]]


def master_status(layout: RollbackLayout, status: RouterStatus | None) -> MasterStatus | None:
    """None unless the status is of the layout's term. Only one router is ever given that."""
    return status.master if status and status.master and status.master.term == layout.master.term else None


def logger_status(layout: RollbackLayout, status: RouterStatus | None) -> LoggerStatus | None:
    return status.logger if status and status.logger and status.logger.since == layout.logger.since else None


def is_synced(layout: RollbackLayout, logger: LoggerStatus | None) -> bool:
    return logger is not None and logger.synced and logger.term == layout.master.term


def synced(layout: RollbackLayout) -> RollbackLayout:
    """The logger has stored a snapshot from this master, so both have a copy."""
    return layout.with_master(recovered=True).with_logger(stored=True)


def state_lost(functions: Sequence[str], node: str, why: str) -> list[Reason]:
    return [
        Reason(kind="state_lost", function=f, node=node, message=f"{f} starts empty on {node}: {why}")
        for f in functions
    ]


def learn(layout: RollbackLayout, status: RouterStatus, functions: Sequence[str]) -> News:
    reasons: list[Reason] = []
    diverged = quarantined = 0
    if master := master_status(layout, status):
        if master.origin == "empty" and not layout.master.fresh:
            layout = layout.with_master(fresh=True)
            reasons += state_lost(functions, layout.master.node, f"{layout.logger.node} had no snapshot")
        if master.phase in ("snapshotting", "live") and not layout.master.recovered:
            layout = layout.with_master(recovered=True)
        if master.diverged > layout.master.diverged:
            diverged += master.diverged - layout.master.diverged
            layout = layout.with_master(diverged=master.diverged)
    if logger := logger_status(layout, status):
        if is_synced(layout, logger) and not layout.master.recovered:
            layout = synced(layout)
        if logger.stored and not layout.logger.stored:
            layout = layout.with_logger(stored=True)
        if logger.diverged > layout.logger.diverged:
            diverged += logger.diverged - layout.logger.diverged
            layout = layout.with_logger(diverged=logger.diverged)
        if logger.quarantined > layout.logger.quarantined:
            quarantined = logger.quarantined - layout.logger.quarantined
            layout = layout.with_logger(quarantined=logger.quarantined)
    if diverged:
        layout = layout.with_master(contradicted=True)
        layout = layout.model_copy(update={"diverged": layout.diverged + diverged})
        message = f"the replay on {layout.master.node} differed from the first run {diverged} time(s)"
        reasons.append(Reason(kind="diverged", node=layout.master.node, message=message))
    if quarantined:
        layout = layout.model_copy(update={"quarantined": layout.quarantined + quarantined})
        message = f"{layout.logger.node} set aside {quarantined} packet(s) that had crashed two masters"
        reasons.append(Reason(kind="quarantined", node=layout.logger.node, message=message))
    return layout, reasons
