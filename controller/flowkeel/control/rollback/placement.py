"""Who is the master, the logger and the backup, given what other chains do on the same nodes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from flowkeel.control.effects import Propose
from flowkeel.control.layout import BaseLayout, Move, Reason, Router
from flowkeel.control.machine import Machine
from flowkeel.control.placement import Policy, comings_and_goings, usable_nodes
from flowkeel.control.rollback.layout import Logger, Master, RollbackLayout
from flowkeel.control.rollback.news import state_lost
from flowkeel.names import natural_order


@dataclass(frozen=True)
class Neighbours:
    """The other chains. Each choice among no nodes is None."""

    layouts: Sequence[BaseLayout] = ()
    backups: Collection[str | None] = ()

    @classmethod
    def of(cls, machines: Sequence[Machine[Any]], now: float) -> Self:
        return cls([m.layout for m in machines], {m.backup(now) for m in machines})

    def backup(self, nodes: Iterable[str]) -> str | None:
        """The least loaded. Ties go by name, so that chains that have the same nodes agree."""
        return min(nodes, key=lambda n: (self._heads(n), self._roles(n), natural_order(n)), default=None)

    def master(self, nodes: Iterable[str]) -> str | None:
        """For a start or a planned move: apart from other masters, and then off their backup."""
        return min(nodes, key=lambda n: (self._heads(n), n in self.backups, self._roles(n)), default=None)

    def logger(self, nodes: Iterable[str]) -> str | None:
        """Loggers share a node rather than take the backup, or the one that would follow it."""
        candidates = list(nodes)
        free = [node for node in candidates if not self._roles(node)]
        reserved = free if len(free) <= 2 else []
        return min(
            candidates,
            key=lambda n: (n in self.backups, self._heads(n), n in reserved, self._roles(n)),
            default=None,
        )

    def _heads(self, node: str) -> int:
        return sum(layout.heads(node) for layout in self.layouts)

    def _roles(self, node: str) -> int:
        return sum(layout.roles(node) for layout in self.layouts)


def first_layout(
    policy: Policy, routers: Sequence[Router], epoch: int, drained: Collection[str], neighbours: Neighbours
) -> RollbackLayout:
    usable = usable_nodes(policy, routers, drained)
    master = neighbours.master(usable)
    assert master
    logger = neighbours.logger(node for node in usable if policy.apart(node, [master]))
    assert logger
    return RollbackLayout(
        epoch=epoch,
        nodes=tuple(routers),
        snapshot_ms=policy.snapshot_ms,
        master=Master(node=master, term=epoch, fresh=True),
        logger=Logger(node=logger, since=epoch),
    )


@dataclass
class Change:
    """The differences wanted between one layout and the next."""

    evict: Mapping[str, str] = field(default_factory=dict)
    """Nodes that leave, with the reason for each."""
    admit: Sequence[Router] = ()
    master: str | None = None
    logger: str | None = None
    """Who is appointed, if anyone. To appoint both is to give up the state."""
    why: str = ""
    """Why a node that stays loses its role."""


def amend(policy: Policy, layout: RollbackLayout, change: Change) -> Propose:
    old_master, old_logger = layout.master.node, layout.logger.node
    reasons = comings_and_goings(change.evict, change.admit)
    if change.why:
        node = old_master if change.master else old_logger
        reasons.append(Reason(kind="dropped", node=node, message=change.why))
    move = layout.move
    if move and (change.master or change.logger):
        cause = change.why or change.evict.get(old_master) or change.evict[old_logger]
        reasons.append(move.abandoned(cause).model_copy(update={"function": None}))
        move = None
    if change.master and change.logger:
        why = change.why or f"no copy was left without {', '.join(filter(layout.roles, change.evict))}"
        reasons += state_lost(policy.functions, change.master, why)
    elif change.master:
        message = f"{change.master} takes over from {old_master}, and recovers from {old_logger}"
        reasons.append(Reason(kind="promoted", node=change.master, message=message))
    if change.logger:
        message = f"{change.logger} logs in place of {old_logger}"
        reasons.append(Reason(kind="logger", node=change.logger, message=message))
    return Propose(_next(layout, change, move), tuple(reasons))


def begin_move(layout: RollbackLayout, role: str, target: str) -> Propose:
    """A planned move is one new layout. It has ended when the logger has stored the next snapshot."""
    source = layout.master.node if role == "master" else layout.logger.node
    change = Change(master=target) if role == "master" else Change(logger=target)
    reason = Reason(kind="moving", node=target, message=f"the {role} is moving from {source} to {target}")
    return Propose(_next(layout, change, Move(function=role, source=source, target=target)), (reason,))


def _next(layout: RollbackLayout, change: Change, move: Move | None) -> RollbackLayout:
    epoch = layout.epoch + 1
    nodes = (*(router for router in layout.nodes if router.name not in change.evict), *change.admit)
    update: dict[str, object] = {"epoch": epoch, "nodes": nodes, "move": move}
    if change.master:
        update["master"] = Master(node=change.master, term=epoch, fresh=change.logger is not None)
    if change.logger:
        update["logger"] = Logger(node=change.logger, since=epoch)
    return layout.model_copy(update=update)
